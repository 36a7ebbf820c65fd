"""Elementwise functions of the array API standard that are short formulas of the others."""

from __future__ import annotations

import math
from typing import cast

from tilekit.frontend.staging import builtin
from tilekit.ir.types import bool_, float32
from tilekit.language.methods import method_of
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.compute import arithmetic
from tilekit.tiles.compute.casts import astype
from tilekit.tiles.compute.comparisons import equal, greater, less, where


@method_of(Tile)
@builtin
def clip(x: TileLike, /, min: TileLike | None = None, max: TileLike | None = None) -> Tile:
    """`x`, raised to `min` and then lowered to `max`. Either may be None. A NaN stays one."""
    raised = x if min is None else arithmetic.maximum(x, min, propagate_nan=True)
    return (
        cast(Tile, raised) if max is None else arithmetic.minimum(raised, max, propagate_nan=True)
    )


@builtin
def sign(x: TileLike, /) -> Tile:
    """-1, 0 or 1, in the dtype of `x`. A NaN stays one."""
    given = arithmetic.positive(x)
    if not isinstance(given, Tile):
        return given if given != given else type(given)((given > 0) - (given < 0))
    return where(greater(given, 0), 1, where(less(given, 0), -astype(1, given.dtype), given))


@builtin
def square(x: TileLike, /) -> Tile:
    """`x * x`."""
    return arithmetic.mul(x, x)


@builtin
def reciprocal(x: TileLike, /) -> Tile:
    """`1 / x`."""
    return arithmetic.truediv(1, x)


def _magnitude(x: TileLike) -> Tile:
    """`abs(x)`, in a dtype that has an infinity."""
    is_exact = not isinstance(x, Tile) or x.dtype.is_float and x.dtype.arithmetic
    return arithmetic.abs(x if is_exact else astype(x, float32))


@builtin
def isinf(x: TileLike, /) -> Tile:
    """Whether each element is positive or negative infinity."""
    return equal(_magnitude(x), math.inf)


@builtin
def isfinite(x: TileLike, /) -> Tile:
    """Whether each element is neither infinite nor a NaN."""
    return less(_magnitude(x), math.inf)


@builtin
def logical_and(x: TileLike, y: TileLike, /) -> Tile:
    """Whether both are true or non-zero."""
    return astype(x, bool_) & astype(y, bool_)


@builtin
def logical_or(x: TileLike, y: TileLike, /) -> Tile:
    """Whether either is true or non-zero."""
    return astype(x, bool_) | astype(y, bool_)


@builtin
def logical_xor(x: TileLike, y: TileLike, /) -> Tile:
    """Whether exactly one is true or non-zero."""
    return astype(x, bool_) ^ astype(y, bool_)


@builtin
def logical_not(x: TileLike, /) -> Tile:
    """Whether each element is false or zero."""
    return ~astype(x, bool_)
