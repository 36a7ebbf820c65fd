"""Ops of the thread language that make arrays and reach their elements, in any address space."""

from __future__ import annotations

from tilekit.ir.core import Access, Op, Value, op
from tilekit.ir.modes import ReadHint, UpdateFunction, WriteHint
from tilekit.ir.ops.memory import Advance
from tilekit.ir.types import (
    DType,
    TileType,
    constant_pointer,
    generic_pointer,
    int32,
    int64,
    shared_pointer,
)

ARRAY_ALIGNMENT = 16  # In bytes, for the arrays made here: enough for any dtype or vector.

# An array argument gets int32 extents and strides only if its extents, strides and span in bytes
# are at most this. It is half of int32's range, so an offset plus a small constant still fits.
SMALL_ARRAY = 2**30


@op("shared_array", removable=True)
class SharedArray(Op):
    """`size` bytes of shared memory. Size 0 means the launch's dynamic part, which comes last."""

    size: int
    offset: int | None = None  # A pass chooses it.
    alignment: int = ARRAY_ALIGNMENT

    def result_types(self) -> list[TileType]:
        return [TileType(shared_pointer)]


@op("dynamic_shared_bytes", pure=True)
class DynamicSharedBytes(Op):
    """The bytes of shared memory that the launch asked for."""

    def result_types(self) -> list[TileType]:
        return [TileType(int32)]


@op("local_array", removable=True)
class LocalArray(Op):
    """`size` bytes of local memory, which is private to the thread."""

    size: int
    alignment: int = ARRAY_ALIGNMENT

    def result_types(self) -> list[TileType]:
        return [TileType(generic_pointer)]


def is_local(pointer: Value) -> bool:
    """Whether `pointer` is known to lead into a `LocalArray`."""
    while isinstance(pointer.producer, Advance):
        pointer = pointer.producer.pointer
    return isinstance(pointer.producer, LocalArray)


@op("constant_array", pure=True)
class ConstantArray(Op):
    """Bytes that are compiled into the kernel."""

    data: bytes

    def result_types(self) -> list[TileType]:
        return [TileType(constant_pointer)]


@op("promise")
class Promise(Op):
    """Tell LLVM that an integer or a pointer is a multiple of `divisor`, and `minimum` or more."""

    x: Value
    divisor: int = 1
    minimum: int | None = None


@op("check_index")
class CheckIndex(Op):
    """On the CPU target, end the launch with an error unless `in_bounds`. A GPU does nothing."""

    in_bounds: Value
    indices: tuple[Value, ...]
    extents: tuple[Value, ...]
    array: str


class ElementAccess(Op):
    """An op on the element at `indices` of an array. Indices and strides are int64.

    The element must be inside the array, so that its offset cannot overflow.
    """

    base: Value
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]

    def require_int64_axes(self) -> None:
        self.require(len(self.indices) == len(self.strides), "a stride for each index")
        self.require(all(x.dtype is int64 for x in self.indices + self.strides), "int64 axes")


@op("read_element", removable=True)
class ReadElement(ElementAccess):
    """Read an element. A pass sets `invariant` if nothing in the kernel can write it."""

    base: Value
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]
    dtype: DType
    invariant: bool = False

    def result_types(self) -> list[TileType]:
        self.require_int64_axes()
        return [TileType(self.dtype)]

    def accesses(self) -> list[Access]:
        return [Access(self.base, reads=True)]


@op("write_element")
class WriteElement(ElementAccess):
    """Write an element."""

    base: Value
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]
    value: Value

    def result_types(self) -> list[TileType]:
        self.require_int64_axes()
        return []

    def accesses(self) -> list[Access]:
        return [Access(self.base, writes=True)]


@op("hinted_read")
class HintedRead(ElementAccess):
    """Read a number, with a hint for the caches. It is never merged with another read."""

    base: Value
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]
    dtype: DType
    hint: ReadHint

    def result_types(self) -> list[TileType]:
        self.require_int64_axes()
        return [TileType(self.dtype)]

    def accesses(self) -> list[Access]:
        return [Access(self.base, reads=True)]


@op("hinted_write")
class HintedWrite(WriteElement):
    """Write a number, with a hint for the caches."""

    hint: WriteHint


@op("update_element")
class UpdateElement(ElementAccess):
    """Update an element atomically, in no particular order, and give its old value.

    As in PTX, `inc` and `dec` count within the range from zero to the unsigned `value`, and wrap
    around at its ends.
    """

    function: UpdateFunction
    base: Value
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]
    value: Value
    expected: Value | None = None

    def result_types(self) -> list[TileType]:
        self.require_int64_axes()
        return [self.value.type]

    def accesses(self) -> list[Access]:
        return [Access(self.base, reads=True, writes=True, order="relaxed")]
