"""Reads arrays for kernels that take each as a bare pointer.

Such a kernel knows nothing of an array's shape, and may reach any byte of the allocation that the
array is a view of. So it is allocations that overlap, are copied, and bound the accesses.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tilekit.ir.types import DType, uint8
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.arguments.arrays import is_instance_of, read_array
from tilekit.usage_errors import UsageValueError


@dataclasses.dataclass(eq=False, slots=True)
class PointerView(ArrayView):
    """All the bytes of an allocation, and a pointer to `element`s that is `offset` into them."""

    offset: int = 0
    element: DType = uint8

    @property
    def address(self) -> int:
        return self.pointer + self.offset

    def parameters(self, path: str, address: int) -> dict[str, int]:
        return {path: address + self.offset}


def read_pointer(array: Any, stream: int | None = None) -> PointerView | None:
    """View an array as a pointer, or give None if it is not an array."""
    if (view := read_array(array, stream)) is None:
        return None
    if view.original is not None:
        message = "its elements are not aligned, or not in the machine's byte order"
        raise UsageValueError(message, hint="make a contiguous copy")
    low, high = _allocation(array, view)
    fields = {field.name: getattr(view, field.name) for field in dataclasses.fields(ArrayView)}
    # Autograd is not told of writes: libraries overwrite tensors that they have saved for it.
    fields |= {"pointer": low, "dtype": uint8, "shape": (high - low,), "strides": (1,)}
    fields["tensor"] = None
    return PointerView(**fields, offset=view.pointer - low, element=view.dtype)


def _allocation(array: Any, view: ArrayView) -> tuple[int, int]:
    """The first address of the memory that `array` is a view of, and the address after it."""
    if view.is_empty and not view.pointer:
        return 0, 0
    if is_instance_of(type(array), "torch", "Tensor"):
        storage = array.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    if is_instance_of(type(array), "cupy", "ndarray") and array.data.mem.size:
        return array.data.mem.ptr, array.data.mem.ptr + array.data.mem.size
    low, high = view.byte_range
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
        start, stop = np.lib.array_utils.byte_bounds(array)
        low, high = min(low, start), max(high, stop)
    return low, high


def summarize_pointer(value: Any) -> tuple[Any, ...]:
    """For native code: the address, the bounds of the allocation, and all that is compiled in."""
    view = read_pointer(value)
    assert view is not None
    stream = view.current_stream
    return view.address, *view.byte_range, view.element, view.device, view.read_only, stream
