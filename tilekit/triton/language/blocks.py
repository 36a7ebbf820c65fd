"""Block pointers: a block at some place in a strided array."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Self

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import Staged, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import Order
from tilekit.ir.ops.memory import Load, Store, View
from tilekit.ir.types import Shape, int32, int64
from tilekit.language.arguments import checked_axis, checked_permutation, power_of_two_shape
from tilekit.language.broadcasting import broadcast, broadcast_together
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, one_for_each_axis
from tilekit.tiles.memory.elements import is_index_of, run_from
from tilekit.triton.language.addressing import check_option, checked_pointer, watch_bounds
from tilekit.triton.language.casts import loaded_as, stored_as
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.dtypes import block_type, pointer_type
from tilekit.triton.language.tensors import Pointer, integer_scalar, tensor


def indices(given: object, rank: int, name: str) -> tuple[Value, ...]:
    """An int32 or int64 scalar for each axis."""
    items = one_for_each_axis(unwrapped(given), rank, name)
    values = [integer_scalar(item, f"each item of {name}") for item in items]
    return tuple(
        converted(x, int32 if x.dtype is int32 or x.dtype.bitwidth < 32 else int64) for x in values
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Strided:
    """An array in global memory, whose strides count elements."""

    start: Pointer
    extents: tuple[Value, ...]
    strides: tuple[Value, ...]

    @staticmethod
    def of(base: object, shape: object, strides: object, rank: int) -> Strided:
        start = checked_pointer(base)
        if start.shape:
            raise TileTypeError(f"`base` must be a single pointer, not a {start!r}")
        return Strided(start, indices(shape, rank, "`shape`"), indices(strides, rank, "`strides`"))

    def flatten(self) -> Sequence[Value]:
        return (*self.extents, *self.strides, *self.start.flatten())

    def rebuild(self, values: Sequence[Value]) -> Strided:
        rank = len(self.extents)
        extents, strides = tuple(values[:rank]), tuple(values[rank : 2 * rank])
        return Strided(self.start.rebuild(values[2 * rank :]), extents, strides)

    def pointers(
        self, coordinates: Sequence[Value], checked: Collection[int]
    ) -> tuple[Pointer, Value | None]:
        """Pointers to some elements, and whether each lies inside along the `checked` axes."""
        trace, pointer = current(), self.start
        coordinates = broadcast_together(*coordinates)
        for index, stride in zip(coordinates, self.strides):
            factors = broadcast_together(converted(index, int64), converted(stride, int64))
            pointer = pointer.advanced(trace.binary("mul", *factors))
        inside = [is_index_of(coordinates[axis], self.extents[axis]) for axis in checked]
        both = functools.partial(trace.binary, "and")
        return pointer, functools.reduce(both, inside) if inside else None

    def load(
        self,
        origin: tuple[Value, ...],
        shape: Shape,
        checked: Collection[int],
        padding: str,
        order: Order = "weak",
    ) -> tensor:
        check_padding(padding, self.start)
        view, origin = self._place(origin, shape, checked)
        fill = math.nan if padding == "nan" else 0
        block = current().emit(Load(view, origin, shape, fill, bool(checked), order=order))
        return loaded_as(block, self.start.dtype.element_ty)

    def store(
        self, origin: tuple[Value, ...], shape: Shape, checked: Collection[int], value: object
    ) -> None:
        element = checked_pointer(self.start, writes=True).dtype.element_ty
        block = broadcast(stored_as(value, element), shape, "the stored value")
        current().add(Store(*self._place(origin, shape, checked), block, bool(checked)))

    def _place(
        self, origin: tuple[Value, ...], shape: Shape, checked: Collection[int]
    ) -> tuple[Value, tuple[Value, ...]]:
        """A view, and the block's origin in it."""
        if self.start.bounds:
            watch_bounds(*self.pointers(block_coordinates(origin, shape), checked))
        trace, start, starts, extents = current(), self.start, list(origin), []
        for axis, (at, extent, stride) in enumerate(zip(origin, self.extents, self.strides)):
            if axis in checked:
                extents.append(trace.binary("max", extent, 0))
                continue
            # Along an axis that is not checked, a block may leave its array at either end.
            start = start.advanced(
                trace.binary("mul", converted(at, int64), converted(stride, int64))
            )
            starts[axis] = literal(0, int32)
            extents.append(literal(shape[axis], int32))
        view = trace.emit(View(start.base, tuple(extents), self.strides, start.element))
        return view, tuple(starts)


def block_coordinates(origin: Sequence[Value], shape: Shape) -> list[Value]:
    """For each axis, the index of every element of the block at `origin`."""
    return [run_from(at, shape[axis], axis, len(shape)) for axis, at in enumerate(origin)]


def check_padding(padding: str, pointer: Pointer) -> None:
    check_option("padding_option", padding, ("zero", "nan"))
    if padding == "nan" and not pointer.element.is_float:
        raise TileValueError(f"a block of {pointer.dtype.element_ty} cannot be padded with NaN")


class BlockPointer(Staged):
    """What `make_block_ptr` gives."""

    def __init__(self, array: Strided, origin: tuple[Value, ...], block_shape: Shape):
        self.array, self.origin, self.block_shape = array, origin, block_shape

    def flatten(self) -> Sequence[Value]:
        return (*self.origin, *self.array.flatten())

    def rebuild(self, values: Sequence[Value]) -> Self:
        rank = len(self.origin)
        return type(self)(self.array.rebuild(values[rank:]), tuple(values[:rank]), self.block_shape)

    def structure(self) -> Hashable:
        return self.type

    def __repr__(self) -> str:
        return f"a block pointer to {self.dtype.element_ty}{list(self.block_shape)}"

    @property
    def type(self) -> pointer_type:
        return pointer_type(block_type(self.dtype.element_ty, self.block_shape))

    @property
    def dtype(self) -> pointer_type:
        return self.array.start.dtype

    def read(self, boundary_check: object, padding: str, order: Order) -> tensor:
        checked = self._axes(boundary_check)
        return self.array.load(self.origin, self.block_shape, checked, padding, order)

    def write(self, value: object, boundary_check: object) -> None:
        self.array.store(self.origin, self.block_shape, self._axes(boundary_check), value)

    def _axes(self, given: Any) -> list[int]:
        items = given if isinstance(given, tuple | list) else [given] if given else []
        return [checked_axis(each, len(self.origin), "`boundary_check`") for each in items]


@builtin
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
) -> BlockPointer:
    """A pointer to the block at `offsets`, in the array of `shape` and `strides` at `base`.

    `order` is checked, but it is the strides that say which axis is contiguous.
    """
    extents = power_of_two_shape(unwrapped(block_shape), "`block_shape`")
    checked_permutation(unwrapped(order), len(extents), "`order`")
    array = Strided.of(base, shape, strides, len(extents))
    return BlockPointer(array, indices(offsets, len(extents), "`offsets`"), extents)


@method_of(BlockPointer)
@builtin
def advance(base: BlockPointer, offsets: Any) -> BlockPointer:
    """A block pointer that is `offsets` elements further along each axis."""
    if not isinstance(base, BlockPointer):
        raise TileTypeError(f"advance() takes a block pointer, not {base!r}")
    pairs = zip(base.origin, indices(offsets, len(base.origin), "`offsets`"))
    origin = tuple(current().binary("add", at, converted(step, at.dtype)) for at, step in pairs)
    return BlockPointer(base.array, origin, base.block_shape)
