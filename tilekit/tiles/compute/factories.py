"""Functions that make tiles from scalars."""

from __future__ import annotations

from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.arithmetic import Iota, constant_of
from tilekit.ir.types import Shape
from tilekit.language.arguments import checked_shape, constant_int
from tilekit.language.broadcasting import broadcast, reshaped
from tilekit.language.elementwise import select
from tilekit.language.operands import converted, loose_operand, scalar
from tilekit.language.tile import Scalar, Tile
from tilekit.signature.dtypes import as_dtype
from tilekit.tiles.compute.arithmetic import add, mul


@builtin
def full(shape: int | Shape, fill_value: Scalar, dtype: Any) -> Tile:
    """A tile with `fill_value`, converted to `dtype`, in every element."""
    element = converted(scalar(fill_value, "`fill_value`"), as_dtype(dtype))
    return Tile(broadcast(element, checked_shape(shape)))


@builtin
def zeros(shape: int | Shape, dtype: Any) -> Tile:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@builtin
def ones(shape: int | Shape, dtype: Any) -> Tile:
    """A tile of ones."""
    return full(shape, 1, dtype)


@builtin
def arange(size: int, /, *, dtype: Any, start: Scalar = 0, step: Scalar = 1) -> Tile:
    """The vector `start`, `start + step`, ... of `size` elements, computed in `dtype`."""
    (length,) = checked_shape(constant_int(size, "the size"), "the size")
    target = as_dtype(dtype)
    first = converted(loose_operand(start, "`start`"), target)
    stride = converted(loose_operand(step, "`step`"), target)
    result = Tile(converted(current().emit(Iota(length)), target))
    if constant_of(stride) != 1:
        result = mul(result, Tile(stride))
    if constant_of(first) != 0:
        result = add(result, Tile(first))
    return result


def _nested(value: object) -> tuple[Shape, list[object]]:
    """The shape of nested tuples, and their leaves in row-major order."""
    if not isinstance(value, tuple | list):
        return (), [value]
    rows = [_nested(item) for item in value]
    if len({shape for shape, _ in rows}) > 1:
        raise TileTypeError("the nested tuples differ in length or depth")
    inner = rows[0][0] if rows else ()
    return (len(rows), *inner), [leaf for _, leaves in rows for leaf in leaves]


@builtin
def astile(value: Any, /, *, dtype: Any) -> Tile:
    """A tile from a scalar, or from nested tuples of scalars that give its rows."""
    trace, target = current(), as_dtype(dtype)
    shape, leaves = _nested(value)
    checked_shape(shape, "the shape of the nested tuples")
    choices = [converted(scalar(leaf, "each element"), target) for leaf in leaves]
    position = trace.emit(Iota(len(leaves)))
    # Select between pairs of leaves by each bit of an element's index, from the lowest bit up.
    for bit in range(len(leaves).bit_length() - 1):
        is_set = trace.compare("ne", trace.binary("and", position, 1 << bit), 0)
        choices = [select(is_set, odd, even) for even, odd in zip(choices[::2], choices[1::2])]
    return Tile(reshaped(choices[0], shape))
