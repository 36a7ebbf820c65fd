"""NumPy arrays in memory that a GPU copies quickly, or reaches directly.

On the CPU target they are in ordinary memory, which kernels there reach too.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.gpu.streams import stream_handle
from tilekit.simt.host.devices import Context
from tilekit.simt.host.layouts import Layout, array_layout, order_of
from tilekit.simt.host.ndarray import as_cuda_array
from tilekit.simt.host.streams import call_on, current_device, interface_stream, release_with
from tilekit.usage_errors import OutOfMemoryError, UsageTypeError

# Flags of `cuMemHostAlloc`. `cuMemHostRegister` has the first two.
_PORTABLE, _MAPPED, _WRITE_COMBINED = 1, 2, 4
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2

_managed = weakref.WeakValueDictionary[int, Any]()  # Each managed allocation, by its address.


class _Mapping(NamedTuple):
    """Host addresses whose memory `device` finds `shift` bytes further on."""

    addresses: range
    device: Device
    shift: int
    stream: Any


class MappedNDArray(np.ndarray):
    """A NumPy array that kernels use in place. Synchronize before reading what they write."""

    _mapping: _Mapping | None = None

    def __array_finalize__(self, source: Any) -> None:
        self._mapping = getattr(source, "_mapping", None)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface = self.__array_interface__
        mapping, (address, read_only) = self._mapping, interface["data"]
        # A copy, or the result of arithmetic, has this class too.
        if mapping is None or address not in mapping.addresses:
            raise AttributeError("the array is in memory that no GPU can reach")
        stream = interface_stream(mapping.device, stream_handle(mapping.stream) or 0)
        return interface | {"data": (address + mapping.shift, read_only), "stream": stream}

    def copy_to_host(self, ary: Any = None, stream: Any = None) -> np.ndarray:
        """The elements in ordinary memory, or in `ary`, once kernels have written them."""
        return as_cuda_array(self).copy_to_host(ary, stream)

    def copy_to_device(self, ary: Any, stream: Any = None) -> None:
        """Overwrite the elements, once kernels have read them."""
        as_cuda_array(self).copy_to_device(ary, stream)


def pinned_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C"
) -> np.ndarray:
    """An uninitialized NumPy array in page-locked memory. Its copies can be asynchronous."""
    return _page_locked(array_layout(shape, dtype, strides, order), current_device(), flags=0)


def pinned_array_like(ary: Any) -> np.ndarray:
    """A `pinned_array` with the shape, dtype and order of `ary`."""
    return pinned_array(tuple(ary.shape), ary.dtype, order=order_of(ary))


def mapped_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = None,
    portable: bool = False,
    wc: bool = False,
) -> MappedNDArray:
    """A `pinned_array` that kernels reach over the bus. `wc` makes it write-combined."""
    device, flags = current_device(), _MAPPED | _PORTABLE * portable | _WRITE_COMBINED * wc
    array = _page_locked(array_layout(shape, dtype, strides, order), device, flags)
    return _mapped(array, device, stream)


def mapped_array_like(
    ary: Any, stream: Any = None, portable: bool = False, wc: bool = False
) -> MappedNDArray:
    """A `mapped_array` with the shape, dtype and order of `ary`."""
    return mapped_array(tuple(ary.shape), ary.dtype, None, order_of(ary), stream, portable, wc)


def managed_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = None,
    attach_global: bool = True,
) -> MappedNDArray:
    """An uninitialized NumPy array whose pages move to whichever side touches them.

    All managed arrays together must fit in the memory that the GPU has free.
    """
    layout, device = array_layout(shape, dtype, strides, order), current_device()
    if device is None:
        return _page_locked(layout, None, flags=0).view(MappedNDArray)
    size = _size_of(layout)
    # Untouched pages do not count as used, so the driver's figure may leave out earlier arrays.
    promised = sum(each.nbytes for each in _managed.values())
    room = max(Context(device).get_memory_info().free - promised, 0)
    if size > room:
        raise OutOfMemoryError(f"a managed array of {size:,} bytes exceeds the {room:,} left")
    flags = _ATTACH_GLOBAL if attach_global else _ATTACH_HOST
    address = int(call_on(device, "cuMemAllocManaged", size, flags))
    # NumPy makes this array the `base` of every view, so it lasts as long as the memory.
    owner = _managed[address] = _array_at(address, layout, device, "cuMemFree")
    array = owner.view(MappedNDArray)
    array._mapping = _Mapping(range(address, address + size), device, 0, stream)
    return array


@contextmanager
def pinned(*arylist: np.ndarray) -> Iterator[None]:
    """Page-lock the memory of NumPy arrays for a `with` block."""
    with _registered(arylist, flags=0):
        yield


@contextmanager
def mapped(*arylist: np.ndarray, stream: Any = None) -> Iterator[Any]:
    """Give a device array over the memory of each NumPy array, for a `with` block."""
    with _registered(arylist, _MAPPED) as device:
        views = [as_cuda_array(_mapped(array, device, stream)).bind(stream) for array in arylist]
        yield views[0] if len(views) == 1 else views


@contextmanager
def _registered(arrays: tuple[np.ndarray, ...], flags: int) -> Iterator[Device | None]:
    device = current_device()
    with ExitStack() as cleanup:
        for array in arrays:
            if not isinstance(array, np.ndarray):
                raise UsageTypeError(f"only a NumPy array can be page-locked, not {array!r}")
            if addresses := _addresses(array):
                call_on(device, "cuMemHostRegister", addresses.start, len(addresses), flags)
                cleanup.callback(call_on, device, "cuMemHostUnregister", addresses.start)
        cleanup.callback(call_on, device, "cuCtxSynchronize")
        yield device


def _addresses(array: np.ndarray) -> range:
    return range(*np.lib.array_utils.byte_bounds(array)) if array.size else range(0)


def _size_of(layout: Layout) -> int:
    return max(layout.span, 1) * layout.dtype.itemsize


def _page_locked(layout: Layout, device: Device | None, flags: int) -> np.ndarray:
    if device is None:
        memory = np.empty(_size_of(layout), np.uint8)
        return np.ndarray(layout.shape, layout.dtype, memory, strides=layout.byte_strides)
    address = int(call_on(device, "cuMemHostAlloc", _size_of(layout), flags))
    return _array_at(address, layout, device, "cuMemFreeHost")


def _array_at(address: int, layout: Layout, device: Device, free: str) -> np.ndarray:
    """An array over memory from the driver, which the function `free` later takes back."""
    memory: Any = (ctypes.c_char * _size_of(layout)).from_address(address)
    release_with(memory, device, free, address)
    return np.ndarray(layout.shape, layout.dtype, memory, strides=layout.byte_strides)


def _mapped(array: np.ndarray, device: Device | None, stream: Any) -> MappedNDArray:
    view = array.view(MappedNDArray)
    if device is not None and (addresses := _addresses(array)):
        on_device = int(call_on(device, "cuMemHostGetDevicePointer", addresses.start, 0))
        view._mapping = _Mapping(addresses, device, on_device - addresses.start, stream)
    return view
