"""Reductions that are built on sums and extremes."""

from __future__ import annotations

import math

from tilekit.errors import TileValueError
from tilekit.frontend.staging import builtin
from tilekit.ir.types import DType, bool_, float32, float64
from tilekit.language.arguments import constant_number
from tilekit.language.combining import numbers
from tilekit.language.methods import method_of
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.compute import reductions
from tilekit.tiles.compute.casts import astype
from tilekit.tiles.compute.math_functions import sqrt
from tilekit.tiles.compute.reductions import Axes, checked_axes


@method_of(Tile)
@builtin
def any(x: TileLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """Whether some element is true or non-zero, along axes chosen as in `sum`."""
    return astype(reductions.max(astype(x, bool_), axis, keepdims=keepdims), bool_)


@method_of(Tile)
@builtin
def all(x: TileLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """Whether every element is true or non-zero, along axes chosen as in `sum`."""
    return astype(reductions.min(astype(x, bool_), axis, keepdims=keepdims), bool_)


@builtin
def count_nonzero(x: TileLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """How many elements are true or non-zero, as int32, along axes chosen as in `sum`."""
    return reductions.sum(astype(x, bool_), axis, keepdims=keepdims)


def _widened(x: object) -> tuple[Tile, DType]:
    """`x` in the dtype in which it is averaged, and the dtype of the result."""
    given = Tile(numbers(x))
    wide = astype(given, float64 if given.dtype is float64 else float32)
    return wide, given.dtype if given.dtype.is_float else float32


def _count(x: Tile, axis: Axes) -> int:
    return math.prod(x.shape[each] for each in checked_axes(axis, x.ndim))


@method_of(Tile)
@builtin
def mean(x: TileLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """The average along axes chosen as in `sum`. Integers and bools give float32."""
    wide, dtype = _widened(x)
    return astype(reductions.sum(wide, axis, keepdims=keepdims) / _count(wide, axis), dtype)


def _variance(x: Tile, axis: Axes, correction: object, keepdims: bool) -> Tile:
    freedom = _count(x, axis) - constant_number(correction, "`correction`")
    if freedom <= 0:
        raise TileValueError(f"`correction` must be less than the {_count(x, axis)} elements")
    centred = x - mean(x, axis, keepdims=True)
    return reductions.sum(centred * centred, axis, keepdims=keepdims) / freedom


@method_of(Tile)
@builtin
def var(
    x: TileLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Tile:
    """The variance, with the arguments of `mean`. It divides by the count less `correction`."""
    wide, dtype = _widened(x)
    return astype(_variance(wide, axis, correction, keepdims), dtype)


@method_of(Tile)
@builtin
def std(
    x: TileLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Tile:
    """The square root of `var`."""
    wide, dtype = _widened(x)
    return astype(sqrt(_variance(wide, axis, correction, keepdims)), dtype)
