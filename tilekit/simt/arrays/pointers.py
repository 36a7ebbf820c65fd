"""C pointers: `CPointer` arguments, `array.ctypes`, `ffi.from_buffer`, `carray` and `farray`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Bitcast
from tilekit.ir.ops.memory import FromAddress
from tilekit.ir.types import DType, int64, uint8, uint64
from tilekit.language.arguments import as_items, describe
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal
from tilekit.simt.arrays.array import Array, Indexable
from tilekit.simt.arrays.views import extents_of, require_contiguous_rows
from tilekit.simt.numbers.scalars import Scalar, element_dtype, integer, thread_builtin


class Pointer(Indexable):
    """The address of an element. As in C, an index has no bounds and may lead backwards."""

    def __init__(self, base: Value, dtype: DType):
        self.base, self.dtype = base, dtype

    def __repr__(self) -> str:
        return f"<pointer to {self.dtype}>"

    def flatten(self) -> Sequence[Value]:
        return (self.base,)

    def rebuild(self, values: Sequence[Value]) -> Self:
        return type(self)(values[0], self.dtype)

    def structure(self) -> Hashable:
        return self.dtype

    @property
    def data(self) -> Scalar:
        """The address as a number."""
        return Scalar(converted(current().emit(Bitcast(self.base, int64)), uint64))

    def element(self, index: object) -> Array:
        row = Array.row_major(self.base, [literal(1, int64)], self.dtype, "(a pointer)")
        return row.at([converted(integer(index, "the index into a pointer"), int64)])


def pointer_into(array: Array) -> Pointer:
    subject = f"`{array.name}` cannot be passed as a pointer"
    if array.alignment < array.dtype.alignment:
        raise TileTypeError(f"{subject}: it is misaligned")
    require_contiguous_rows(array, subject)
    return Pointer(array.base, array.dtype)


method_of(Array, "ctypes")(property(lambda x: Pointer(x.base, x.dtype)))  # type: ignore[type-var]


def as_pointer(x: object, dtype: DType | None, name: str) -> Pointer:
    """A pointer, an array or an address in global memory, as a pointer to `dtype` if given."""
    if isinstance(x, Array | Pointer):
        if dtype not in (None, x.dtype):
            raise TileTypeError(f"{name} must point to {dtype}, unlike {describe(x)}")
        return pointer_into(x) if isinstance(x, Array) else x
    address = current().emit(FromAddress(converted(integer(x, name), int64)))
    return Pointer(address, dtype or uint8)


@thread_builtin
def carray(ptr: Any, shape: Any, dtype: Any = None) -> Array:
    """The memory at a pointer as a row-major array, by default of the pointer's dtype."""
    if not isinstance(ptr, Pointer):
        raise TileTypeError(f"an array is made from a pointer, not from {describe(ptr)}")
    element = ptr.dtype if dtype is None else element_dtype(dtype)
    return Array.row_major(ptr.base, extents_of(shape), element, "(at a pointer)")


@thread_builtin
def farray(ptr: Any, shape: Any, dtype: Any = None) -> Array:
    """The memory at a pointer as a column-major array, by default of the pointer's dtype."""
    return carray(ptr, tuple(as_items(shape))[::-1], dtype).T
