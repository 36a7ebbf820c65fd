"""Elementwise operations on the bits of integers and bools."""

from __future__ import annotations

import operator

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import allowed_in_static_eval, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import BinaryFunction
from tilekit.ir.ops.arithmetic import Unary
from tilekit.language.elementwise import aligned, evaluate, loose
from tilekit.language.operands import operand
from tilekit.language.promotion import Operand, dtype_of, promote
from tilekit.language.tile import Tile, TileLike

_ON_NUMBERS = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
}


def _bits(x: object) -> Operand:
    given = operand(x)
    if isinstance(given, float) or (isinstance(given, Value) and given.dtype.is_float):
        raise TileTypeError(
            f"bitwise operations take integers and bools, not {dtype_of(given)}",
            hint="bitcast() gives the bits of a float as an integer",
        )
    return given


def _combine(function: BinaryFunction, x: Operand, y: Operand) -> Tile:
    if loose(x, y):
        return evaluate(_ON_NUMBERS[function], x, y)
    return Tile(current().binary(function, *aligned(promote(x, y), x, y)))


def _logical(function: BinaryFunction, x: object, y: object) -> Tile:
    left, right = _bits(x), _bits(y)
    if isinstance(left, Value) and isinstance(right, Value) and left.dtype is not right.dtype:
        raise TileTypeError(
            f"a bitwise operation needs operands of one dtype, not {left.dtype} and {right.dtype}",
            hint="convert one of them, with astype()",
        )
    return _combine(function, left, right)


def _shift(function: BinaryFunction, x: object, y: object) -> Tile:
    left, right = _bits(x), _bits(y)
    if not loose(left, right) and (dtype_of(left).is_bool or dtype_of(right).is_bool):
        raise TileTypeError("a shift takes integers, not bools")
    return _combine(function, left, right)


@allowed_in_static_eval
@builtin
def bitwise_and(x: TileLike, y: TileLike, /) -> Tile:
    """`x & y`, on integers or bools of one dtype."""
    return _logical("and", x, y)


@allowed_in_static_eval
@builtin
def bitwise_or(x: TileLike, y: TileLike, /) -> Tile:
    """`x | y`, on integers or bools of one dtype."""
    return _logical("or", x, y)


@allowed_in_static_eval
@builtin
def bitwise_xor(x: TileLike, y: TileLike, /) -> Tile:
    """`x ^ y`, on integers or bools of one dtype."""
    return _logical("xor", x, y)


@allowed_in_static_eval
@builtin
def bitwise_lshift(x: TileLike, y: TileLike, /) -> Tile:
    """`x << y`, on integers."""
    return _shift("shl", x, y)


@allowed_in_static_eval
@builtin
def bitwise_rshift(x: TileLike, y: TileLike, /) -> Tile:
    """`x >> y`, on integers. A signed `x` keeps its sign."""
    return _shift("shr", x, y)


@allowed_in_static_eval
@builtin
def bitwise_not(x: TileLike, /) -> Tile:
    """`~x`: every bit flipped, or the opposite of a bool."""
    given = _bits(x)
    if isinstance(given, Value):
        return Tile(current().emit(Unary("not", given)))
    return evaluate(operator.not_ if isinstance(given, bool) else operator.invert, given)
