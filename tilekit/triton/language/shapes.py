"""Makes tensors, and rearranges their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.arithmetic import Iota
from tilekit.ir.ops.tiles import Permute
from tilekit.ir.types import Shape, int32
from tilekit.language import broadcasting
from tilekit.language.arguments import (
    as_items,
    checked_axis,
    checked_permutation,
    constant_int,
    describe,
    power_of_two_shape,
)
from tilekit.language.methods import method_of
from tilekit.language.operands import literal
from tilekit.language.promotion import fits
from tilekit.language.tile import MAX_ELEMENTS
from tilekit.tiles.compute.subtiles import extract
from tilekit.triton.language import dtypes
from tilekit.triton.language.arithmetic import where
from tilekit.triton.language.casts import cast
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.tensors import Pointer, tensor, to_tensor

TRITON_MAX_TENSOR_NUMEL = MAX_ELEMENTS


def _listed(arguments: Sequence[Any]) -> Any:
    """The items of `f(x, 1, 2)` or of `f(x, (1, 2))`."""
    return unwrapped(arguments[0] if len(arguments) == 1 else arguments)


@builtin
def arange(start: int, end: int) -> tensor:
    """The int32 values from `start` up to `end`, whose number must be a power of two."""
    first, last = constant_int(start, "`start`"), constant_int(end, "`end`")
    (size,) = power_of_two_shape(last - first, "the shape of arange()")
    if not (fits(first, int32) and fits(last - 1, int32)):
        raise TileValueError(f"arange({first}, {last}) does not fit in int32")
    return tensor(current().binary("add", current().emit(Iota(size)), first))


@builtin
def full(shape: Sequence[int], value: Any, dtype: dtypes.dtype) -> tensor:
    """A tensor with `value`, a number or a scalar, in each element."""
    extents, value = power_of_two_shape(unwrapped(shape)), unwrapped(value)
    if isinstance(value, int | float) and dtype in dtypes.FROM_IR.values():
        return tensor(literal(value, dtype.ir, extents))
    if to_tensor(value).numel != 1:
        raise TileTypeError(f"`value` must be a single element, not {describe(value)}")
    return broadcast_to(cast(item(value), dtype), extents)


@builtin
def zeros(shape: Sequence[int], dtype: dtypes.dtype) -> tensor:
    """A tensor of zeros."""
    return full(shape, 0, dtype)


@builtin
def zeros_like(input: tensor) -> tensor:
    """Zeros of the shape and dtype of `input`."""
    model = to_tensor(input)
    return zeros(model.shape, model.dtype)


@method_of(tensor)
@builtin
def broadcast_to(input: Any, *shape: Any) -> tensor:
    """`input`, repeated along its axes of extent 1 to fill `shape`."""
    extents = power_of_two_shape(_listed(shape))
    return to_tensor(input).rearranged(lambda x: broadcasting.broadcast(x, extents, "the tensor"))


@builtin
def broadcast(input: Any, other: Any) -> tuple[tensor, tensor]:
    """Both tensors in the shape that they broadcast to."""
    shape = broadcasting.common_shape(to_tensor(input).shape, to_tensor(other).shape)
    return broadcast_to(input, shape), broadcast_to(other, shape)


@method_of(tensor, "view")
@method_of(tensor)
@builtin
def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> tensor:
    """The same elements, in row-major order, under another shape."""
    source, extents = to_tensor(input), power_of_two_shape(_listed(shape))
    if math.prod(extents) != source.numel:
        raise TileTypeError(f"a tensor of shape {source.shape} cannot take the shape {extents}")
    return source.rearranged(lambda x: broadcasting.reshaped(x, extents))


view = reshape


@method_of(tensor)
@builtin
def item(input: Any) -> tensor:
    """The only element of `input`, as a scalar."""
    return reshape(input, ())


@method_of(tensor)
@builtin
def ravel(x: Any, can_reorder: bool = False) -> tensor:
    """The elements of `x` along one axis."""
    return reshape(x, to_tensor(x).numel)


@method_of(tensor)
@builtin
def expand_dims(input: Any, axis: int | Sequence[int]) -> tensor:
    """`input` with a new axis of extent 1 at each position in `axis`."""
    source, given = to_tensor(input), as_items(unwrapped(axis))
    rank = source.ndim + len(given)
    axes = {checked_axis(each, rank) for each in given}
    if len(axes) < len(given):
        raise TileValueError(f"`axis` is {describe(given)}, which names an axis twice")
    extents = iter(source.shape)
    return reshape(source, [1 if each in axes else next(extents) for each in range(rank)])


@method_of(tensor, "__getitem__")
def _subscript(x: tensor, index: object) -> tensor:
    items = as_items(index)
    if not all(each is None or type(each) is slice and each == slice(None) for each in items):
        raise TileTypeError(
            "a tensor can be indexed only with `:` and `None`",
            hint="pick elements with tl.where() and a reduction, or with tl.gather()",
        )
    return expand_dims(x, [axis for axis, each in enumerate(items) if each is None])


@method_of(tensor)
@builtin
def permute(input: Any, *dims: Any) -> tensor:
    """Reorder the axes: axis `i` of the result is axis `dims[i]` of `input`."""
    source = to_tensor(input)
    axes = checked_permutation(_listed(dims), source.ndim, "`dims`")
    return source.rearranged(lambda x: current().emit(Permute(x, axes)))


@method_of(tensor)
@builtin
def trans(input: Any, *dims: Any) -> tensor:
    """`permute`, which by default swaps the last two axes."""
    rank = to_tensor(input).ndim
    if not dims and rank < 2:
        raise TileTypeError(f"trans() needs two axes or more, unlike {describe(input)}")
    return permute(input, *dims or (*range(rank - 2), rank - 1, rank - 2))


tensor.T = property(trans)  # type: ignore[assignment]


def _stacked(first: tensor, second: tensor, axis: int) -> tensor:
    """Two tensors of one type, side by side along a new axis."""
    if first.type != second.type:
        raise TileTypeError(f"the tensors must have one type, unlike {first!r} and {second!r}")
    shape: Shape = (*first.shape[:axis], 2, *first.shape[axis:])
    is_first = tensor(current().compare("eq", broadcasting.positions(shape, axis), 0))
    return where(is_first, expand_dims(first, axis), expand_dims(second, axis))


@builtin
def join(a: Any, b: Any) -> tensor:
    """`a` and `b` side by side along a new last axis, of extent 2."""
    first, second = broadcast(a, b)
    return _stacked(first, second, first.ndim)


@builtin
def interleave(a: Any, b: Any) -> tensor:
    """The elements of `a` and `b` in turn, along the last axis."""
    pairs = join(a, b)
    return reshape(pairs, *pairs.shape[:-2], math.prod(pairs.shape[-2:]))


@builtin
def cat(input: tensor, other: tensor, can_reorder: bool = False) -> tensor:
    """`input` and then `other`, along the first axis."""
    halves = _stacked(to_tensor(input), to_tensor(other), 0)
    return reshape(halves, math.prod(halves.shape[:2]), *halves.shape[2:])


@method_of(tensor)
@builtin
def split(a: tensor) -> tuple[tensor, tensor]:
    """The reverse of `join`."""
    pairs = to_tensor(a)
    if pairs.shape[-1:] != (2,):
        raise TileTypeError(f"split() needs a last axis of extent 2, unlike {describe(a)}")
    shape = pairs.shape[:-1]
    data = tensor(pairs.offsets_or_zero()) if isinstance(pairs, Pointer) else pairs

    def half(side: int) -> tensor:
        part = extract(data, (*[0] * len(shape), side), (*shape, 1)).value
        return pairs.rearranged(lambda _: broadcasting.reshaped(part, shape))

    return half(0), half(1)
