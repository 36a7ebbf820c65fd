"""Elementwise comparison, and selection by its result."""

from __future__ import annotations

import operator

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import allowed_in_static_eval, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import Predicate
from tilekit.ir.types import bool_, float32, float64
from tilekit.language.elementwise import aligned, in_double, loose, select
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.operands import converted, loose_operand, operand
from tilekit.language.promotion import promote
from tilekit.language.tile import Tile, TileLike


def _compare(predicate: Predicate, x: object, y: object) -> Tile:
    left, right = loose_operand(x), loose_operand(y)
    if loose(left, right):
        return getattr(operator, predicate)(left, right)
    dtype = float64 if in_double(left, right) else promote(left, right)
    left, right = aligned(dtype, left, right)
    if not dtype.arithmetic:
        left, right = aligned(float32, left, right)
    return Tile(current().compare(predicate, left, right))


@allowed_in_static_eval
@builtin
def equal(x: TileLike, y: TileLike, /) -> Tile:
    """`x == y`, as bools."""
    return _compare("eq", x, y)


@allowed_in_static_eval
@builtin
def not_equal(x: TileLike, y: TileLike, /) -> Tile:
    """`x != y`, as bools. This is the only comparison that holds for a NaN."""
    return _compare("ne", x, y)


@allowed_in_static_eval
@builtin
def less(x: TileLike, y: TileLike, /) -> Tile:
    """`x < y`, as bools."""
    return _compare("lt", x, y)


@allowed_in_static_eval
@builtin
def less_equal(x: TileLike, y: TileLike, /) -> Tile:
    """`x <= y`, as bools."""
    return _compare("le", x, y)


@allowed_in_static_eval
@builtin
def greater(x: TileLike, y: TileLike, /) -> Tile:
    """`x > y`, as bools."""
    return _compare("gt", x, y)


@allowed_in_static_eval
@builtin
def greater_equal(x: TileLike, y: TileLike, /) -> Tile:
    """`x >= y`, as bools."""
    return _compare("ge", x, y)


@builtin
def isnan(x: TileLike, /) -> Tile:
    """Whether each element of a float tile is a NaN."""
    given = operand(x)
    if isinstance(given, Value) and not given.dtype.is_float:
        raise TileTypeError(f"isnan() takes floats, not {given.dtype}")
    return _compare("ne", x, x)


@builtin
def where(cond: TileLike, x: TileLike, y: TileLike, /) -> Tile:
    """`x` where `cond` is true or non-zero, and `y` elsewhere. All three broadcast together."""
    condition = converted(loose_operand(cond, "the condition"), bool_)
    chosen, other = loose_operand(x), loose_operand(y)
    dtype = promote(chosen, other)
    result = select(condition, converted(chosen, dtype), converted(other, dtype))
    if dtype.is_float and not result.shape and in_double(chosen, other):  # As a branch would.
        return LooseFloat(result, select(condition, *aligned(float64, chosen, other)))
    return Tile(result)
