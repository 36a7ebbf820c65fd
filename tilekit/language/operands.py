"""Turns what a kernel passes to an operation into IR values."""

from __future__ import annotations

import numpy as np

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Bitcast, Number
from tilekit.ir.types import DType, Shape, float32, float64
from tilekit.language.arguments import as_items, describe
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.promotion import LooseOperand, Operand, check_assignable, default_dtype
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import as_dtype


def operand(x: object, name: str = "an operand") -> Operand:
    """A tile's IR value, or a Python number, which stays loosely typed."""
    if isinstance(x, Tile):
        return x.value
    if isinstance(x, np.generic):
        return literal(x.item(), as_dtype(x.dtype))  # type: ignore[arg-type]
    if isinstance(x, int | float):
        return x
    raise TileTypeError(f"{name} must be a tile or a number, not {describe(x)}")


def loose_operand(x: object, name: str = "an operand") -> LooseOperand:
    """Like `operand`, but a `LooseFloat` stays as it is, where `operand` gives its float32."""
    return x if isinstance(x, LooseFloat) else operand(x, name)


def typed(x: object, name: str = "the argument") -> Value:
    """A tile's IR value. A Python number gets its default dtype."""
    given = operand(x, name)
    return given if isinstance(given, Value) else literal(given, default_dtype(given))


def shape_of(x: LooseOperand) -> Shape:
    return x.shape if isinstance(x, Value) else ()


def literal(number: Number, dtype: DType, shape: Shape = ()) -> Value:
    """A constant of `dtype`: an integer wraps, and a float is rounded."""
    if dtype.is_integer and isinstance(number, float):
        least, greatest = dtype.bounds
        if not least - 1 < number < greatest + 1:
            raise TileValueError(f"the constant {number} is out of range for {dtype}")
    return current().constant(represent(number, dtype), dtype, shape)


def converted(x: LooseOperand, dtype: DType) -> Value:
    if isinstance(x, LooseFloat):
        x = x.value if dtype is float32 else x.exact
    if not isinstance(x, Value):
        return literal(x, dtype)
    return x if x.dtype is dtype else current().cast(x, dtype)


def reinterpreted(x: Value, dtype: DType) -> Value:
    """The bits of `x` as a `dtype` of the same width."""
    return x if x.dtype is dtype else current().emit(Bitcast(x, dtype))


def loosened(x: LooseOperand) -> LooseFloat:
    return x if isinstance(x, LooseFloat) else LooseFloat.of(converted(x, float64))


def assigned(x: object, dtype: DType, name: str) -> Value:
    """Convert `x` to `dtype`, or raise if the conversion needs an explicit cast."""
    given = loose_operand(x, name)
    check_assignable(given, dtype, name)
    return converted(given, dtype)


def scalar(x: object, name: str) -> LooseOperand:
    given = loose_operand(x, name)
    if shape_of(given):
        raise TileTypeError(f"{name} must be a scalar, not {describe(x)}")
    return given


def signed_scalar(x: object, name: str) -> Value:
    value = typed(x, name)
    if value.shape or not value.dtype.is_signed:
        raise TileTypeError(f"{name} must be a signed integer scalar, not {describe(x)}")
    return value


def one_for_each_axis(index: object, rank: int, name: str) -> tuple[object, ...]:
    """The items of an index. With a single axis, its item need not be in a tuple."""
    items = as_items(index)
    if len(items) != rank:
        raise TileTypeError(f"{name} needs one item for each of {rank} axes, not {len(items)}")
    return items


def tile_index(index: object, rank: int) -> list[Value]:
    """The position of a tile among the tiles that partition something."""
    items = one_for_each_axis(index, rank, "`index`")
    return [signed_scalar(item, "each item of `index`") for item in items]
