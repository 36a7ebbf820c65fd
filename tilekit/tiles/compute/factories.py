"""Functions that make tiles from scalars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.arithmetic import Iota, constant_of
from tilekit.ir.shapes import padded_extent, padded_shape
from tilekit.ir.types import Shape, float32, int32
from tilekit.language.arguments import checked_shape, constant_int, describe
from tilekit.language.broadcasting import broadcast, positions, reshaped
from tilekit.language.elementwise import select
from tilekit.language.operands import converted, loose_operand, scalar, signed_scalar, typed
from tilekit.language.padding import refitted
from tilekit.language.promotion import dtype_of
from tilekit.language.tile import Scalar, Tile, TileLike
from tilekit.signature.dtypes import as_dtype
from tilekit.tiles.compute.arithmetic import add, mul
from tilekit.tiles.compute.comparisons import greater_equal, less_equal


@builtin
def full(shape: int | Shape, fill_value: Scalar, dtype: Any = None) -> Tile:
    """A tile with `fill_value` in every element, converted to `dtype` if one is given."""
    given = scalar(fill_value, "`fill_value`")
    element = converted(given, dtype_of(given) if dtype is None else as_dtype(dtype))
    return Tile(broadcast(element, checked_shape(shape)))


@builtin
def zeros(shape: int | Shape, dtype: Any = float32) -> Tile:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@builtin
def ones(shape: int | Shape, dtype: Any = float32) -> Tile:
    """A tile of ones."""
    return full(shape, 1, dtype)


@builtin
def full_like(x: TileLike, /, fill_value: Scalar, dtype: Any = None) -> Tile:
    """`full`, with the shape of `x` and, by default, its dtype."""
    model = typed(x)
    return full(model.shape, fill_value, model.dtype if dtype is None else dtype)


@builtin
def zeros_like(x: TileLike, /, dtype: Any = None) -> Tile:
    """Zeros, with the shape of `x` and, by default, its dtype."""
    return full_like(x, 0, dtype)


@builtin
def ones_like(x: TileLike, /, dtype: Any = None) -> Tile:
    """Ones, with the shape of `x` and, by default, its dtype."""
    return full_like(x, 1, dtype)


def _triangle(x: object, k: object, keeps: Callable[[Tile, Tile], Tile]) -> Tile:
    value = typed(x)
    if (rank := value.type.rank) < 2:
        raise TileTypeError(f"a triangle needs two axes or more, unlike {describe(x)}")
    rows, columns = (Tile(positions(value.shape, axis)) for axis in (rank - 2, rank - 1))
    is_kept = keeps(columns - rows, Tile(signed_scalar(k, "`k`")))
    return Tile(select(is_kept.value, value, converted(0, value.dtype)))


@builtin
def tril(x: Tile, /, k: Scalar = 0) -> Tile:
    """`x` with zeros above a diagonal of its last two axes, `k` places right of the main one."""
    return _triangle(x, k, less_equal)


@builtin
def triu(x: Tile, /, k: Scalar = 0) -> Tile:
    """`x` with zeros below the diagonal that `tril` takes."""
    return _triangle(x, k, greater_equal)


@builtin
def arange(
    size: int,
    stop: int | None = None,
    /,
    step: Scalar = 1,
    *,
    dtype: Any = int32,
    start: Scalar = 0,
) -> Tile:
    """The vector `start`, `start + step`, ... of `size` elements, computed in `dtype`.

    NumPy's `arange(start, stop, step)` works too, with constant integers.
    """
    if stop is not None:
        if isinstance(start, Tile) or start != 0:
            raise TileTypeError("arange() takes either `start=` and a size, or two bounds")
        start, end, by = (constant_int(x, "each of the bounds") for x in (size, stop, step))
        if by == 0 or (size := -((start - end) // by)) < 1:
            raise TileTypeError(f"arange({start}, {end}, {by}) has no elements")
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
    """The shape of nested tuples, and their leaves in row-major order, padded with repeats."""
    if not isinstance(value, tuple | list):
        return (), [value]
    rows = [_nested(item) for item in value]
    if len({shape for shape, _ in rows}) > 1:
        raise TileTypeError("the nested tuples differ in length or depth")
    inner = rows[0][0] if rows else ()
    repeats = rows[-1:] * (padded_extent(len(rows)) - len(rows))
    return (len(rows), *inner), [leaf for _, leaves in rows + repeats for leaf in leaves]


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
    return Tile(refitted(reshaped(choices[0], padded_shape(shape)), shape))
