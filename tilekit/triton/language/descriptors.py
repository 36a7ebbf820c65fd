"""Tensor descriptors: an array that is read and written in blocks, with every axis checked."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import Staged, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import AtomicFunction
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.memory import Atomic
from tilekit.ir.types import TENSOR_MAP_AXES, Shape, int64
from tilekit.language.arguments import describe, power_of_two_shape
from tilekit.language.broadcasting import along_axis
from tilekit.language.operands import converted
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.tiles.memory.elements import run_from
from tilekit.triton.language import dtypes, memory
from tilekit.triton.language.addressing import checked_pointer, elements_at, one_each
from tilekit.triton.language.blocks import Strided, block_coordinates, check_padding, indices
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.tensors import Pointer, numbers_of, tensor

_WORDS = ("int32", "uint32", "int64", "uint64")
_REDUCIBLE = {
    "add": ("int32", "uint32", "uint64", "fp16", "bf16", "fp32"),
    **dict.fromkeys(("min", "max"), (*_WORDS, "fp16", "bf16")),
    **dict.fromkeys(("and", "or", "xor"), _WORDS),
}


def _reduction(function: AtomicFunction) -> Callable[..., None]:
    def method(self: tensor_descriptor, offsets: Any, value: Any) -> None:
        if self.dtype.name not in _REDUCIBLE[function]:
            raise TileTypeError(f"a descriptor of {self.dtype} has no atomic_{function}()")
        coordinates = block_coordinates(self.origin(offsets), self.block_shape)
        pointer, inside = self.array.pointers(coordinates, self.axes)
        elements = elements_at(checked_pointer(pointer, writes=True), inside and tensor(inside))
        values = one_each(value, pointer, elements, "`value`")
        base, _, positions, mask, _ = elements
        current().add(Atomic(function, base, positions, mask, values, order="relaxed"))

    method.__name__ = method.__qualname__ = f"atomic_{function}"
    method.__doc__ = f"Atomically apply `{function}` to the block at `offsets`."
    return method


class tensor_descriptor(Staged):
    """An array that a kernel reads and writes in blocks. What lies outside it is skipped."""

    def __init__(self, array: Strided, block_shape: Shape, padding: str):
        check_padding(padding, array.start)
        if not 1 <= len(block_shape) <= TENSOR_MAP_AXES:
            raise TileValueError(f"a tensor descriptor has 1 to {TENSOR_MAP_AXES} axes")
        if (row_bytes := block_shape[-1] * array.start.element.itemsize) < VECTOR_BYTES:
            raise TileValueError(
                f"a row of a descriptor's block must have {VECTOR_BYTES} bytes, not {row_bytes}"
            )
        self.array, self.block_shape, self.padding = array, block_shape, padding
        self.dtype, self.axes = array.start.dtype.element_ty, range(len(block_shape))
        self.type = self.block_type = dtypes.block_type(self.dtype, block_shape)
        self.shape = tuple(map(tensor, array.extents))

    def flatten(self) -> Sequence[Value]:
        return self.array.flatten()

    def rebuild(self, values: Sequence[Value]) -> Self:
        return type(self)(self.array.rebuild(values), self.block_shape, self.padding)

    def structure(self) -> Hashable:
        return self.block_type, self.padding

    def __repr__(self) -> str:
        return f"tensor_descriptor<{self.dtype}{list(self.block_shape)}>"

    @property
    def strides(self) -> tuple[tensor, ...]:
        return tuple(tensor(converted(stride, int64)) for stride in self.array.strides)

    def origin(self, offsets: object) -> tuple[Value, ...]:
        return indices(offsets, len(self.axes), "`offsets`")

    def load(self, offsets: Any) -> tensor:
        """Read the block whose first element is at `offsets`."""
        return self.array.load(self.origin(offsets), self.block_shape, self.axes, self.padding)

    def store(self, offsets: Any, value: Any) -> None:
        """Write the block whose first element is at `offsets`."""
        self.array.store(self.origin(offsets), self.block_shape, self.axes, value)

    def gather(self, x_offsets: tensor, y_offset: Any) -> tensor:
        """Read a block of one row at each of the rows `x_offsets`, from the column `y_offset`."""
        pointers, inside = self._rows(x_offsets, y_offset)
        return memory.load(pointers, inside, float("nan") if self.padding == "nan" else 0)

    def scatter(self, value: tensor, x_offsets: tensor, y_offset: Any) -> None:
        """Write what `gather` would read."""
        pointers, inside = self._rows(x_offsets, y_offset)
        memory.store(pointers, value, inside)

    def _rows(self, x_offsets: object, y_offset: object) -> tuple[Pointer, tensor | None]:
        rows = numbers_of(x_offsets, "`x_offsets`")
        if self.block_shape[:-1] != (1,):
            raise TileTypeError(f"rows are gathered by blocks of shape (1, n), unlike in {self!r}")
        if rows.type.rank != 1 or not rows.dtype.is_integer:
            raise TileTypeError(f"`x_offsets` must be integers on one axis, not {x_offsets!r}")
        columns = run_from(indices(y_offset, 1, "`y_offset`")[0], self.block_shape[1], 1, 2)
        pointers, inside = self.array.pointers([along_axis(rows, 0, 2), columns], self.axes)
        return pointers, tensor(inside) if inside else None

    atomic_add, atomic_min, atomic_max = _reduction("add"), _reduction("min"), _reduction("max")
    atomic_and, atomic_or, atomic_xor = _reduction("and"), _reduction("or"), _reduction("xor")


@builtin
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describe the array of `shape` and `strides` at `base`.

    The last stride must be 1. The address and the other strides must be multiples of 16 bytes.
    """
    extents = power_of_two_shape(unwrapped(block_shape), "`block_shape`")
    array = Strided.of(base, shape, strides, len(extents))
    if not extents or constant_of(array.strides[-1]) != 1:
        raise TileValueError("the last stride of a tensor descriptor must be the constant 1")
    return tensor_descriptor(array, extents, padding_option)


def _checked_descriptor(desc: object) -> tensor_descriptor:
    if not isinstance(desc, tensor_descriptor):
        raise TileTypeError(f"expected a tensor descriptor, not {describe(desc)}")
    return desc


@builtin
def load_tensor_descriptor(desc: tensor_descriptor, offsets: Any) -> tensor:
    """`desc.load(offsets)`."""
    return _checked_descriptor(desc).load(offsets)


@builtin
def store_tensor_descriptor(desc: tensor_descriptor, offsets: Any, value: Any) -> None:
    """`desc.store(offsets, value)`."""
    _checked_descriptor(desc).store(offsets, value)
