"""The device array of the thread language, with Numba's methods."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilekit.runtime.arguments.array_view import ArrayView, row_major_strides
from tilekit.runtime.arguments.masks import refuse_masked, unmasked_array
from tilekit.runtime.arguments.tensors import write_notifier
from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device
from tilekit.simt.host import copies
from tilekit.simt.host.allocations import allocator_of
from tilekit.simt.host.layouts import array_layout, is_dense, order_of, span_of, view_of
from tilekit.simt.host.streams import Stream, interface_stream, is_available
from tilekit.simt.numbers.scalars import numpy_dtype
from tilekit.simt.unsupported import open_ipc_array
from tilekit.usage_errors import UsageNotImplementedError, UsageTypeError, UsageValueError


@dataclass(frozen=True)
class MemoryPointer:
    """The memory of an array, which lasts as long as this does."""

    device_pointer: int
    size: int
    owner: object = field(compare=False)

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.device_pointer)


class DeviceNDArray(DeviceArray):
    """A device array that can be sliced and reshaped.

    A copy that is given a `stream` is queued on it. Any other is complete on return.
    """

    def __init__(self, shape: Any, strides: Any, dtype: Any, stream: Any = None):
        """Allocate uninitialized memory. `strides` count bytes, and None means row-major."""
        layout = array_layout(shape, dtype, strides)
        super().__init__(layout.span, layout.dtype, stream)
        self.shape, self.element_strides = layout.shape, layout.strides

    get_ipc_handle = open_ipc_array  # Both raise.

    def _allocate(self, device: Device, size: int) -> int:
        return allocator_of(device).allocate(self, size)

    def __reduce__(self) -> tuple[Any, tuple[np.ndarray]]:
        return uploaded, (self.copy_to_host(),)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride * self.dtype.itemsize for stride in self.element_strides)

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    @property
    def T(self) -> DeviceNDArray:  # noqa: N802
        return self.transpose()

    @property
    def owns_memory(self) -> bool:
        """Whether the array is no view of another."""
        return not hasattr(self, "_owner")

    @property
    def alloc_size(self) -> int:
        """The bytes from the first element to the end of the last."""
        return span_of(self.shape, self.element_strides) * self.dtype.itemsize

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.pointer)

    @property
    def gpu_data(self) -> MemoryPointer:
        return MemoryPointer(self.pointer, self.alloc_size, self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface = super().__cuda_array_interface__
        assert self.device is not None
        strides = None if self.is_c_contiguous() else self.strides
        stream = interface_stream(self.device, self.stream_handle)
        return interface | {"strides": strides, "stream": stream}

    def __getitem__(self, index: Any) -> Any:
        return self.getitem(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.setitem(index, value)

    def getitem(self, item: Any, stream: Any = None) -> Any:
        """A view, or the value of a single element. A record is a view."""
        part = self._part(item)
        is_view = part.ndim or part.dtype.names
        return part if is_view else part.copy_to_host(stream=stream)[()]

    def setitem(self, key: Any, value: Any, stream: Any = None) -> None:
        """Assign a number, or a host or device array that broadcasts, to `self[key]`."""
        part = self._part(key)
        part._assign(part._source(value), stream)

    def bind(self, stream: Any = None) -> DeviceNDArray:
        """A view whose launches go to `stream` unless they are given another."""
        view = self.restrided(self.shape, self.element_strides)
        view._use_stream(stream)
        return view

    def is_c_contiguous(self) -> bool:
        return is_dense(self.shape, self.element_strides, "C")

    def is_f_contiguous(self) -> bool:
        return is_dense(self.shape, self.element_strides, "F")

    def reshape(self, *shape: Any, order: Any = "C") -> DeviceNDArray:
        """A view under another shape of an array that is contiguous in `order`."""
        if order == "A":
            order = order_of(self)
        if order not in ("C", "F") or not self.flags[f"{order}_CONTIGUOUS"]:
            message = f"only a device array that is contiguous in order {order!r} can be reshaped"
            raise UsageNotImplementedError(message)
        return self._with_layout(self._layout().reshape(*shape, order=order))

    def ravel(self, order: str = "C", stream: Any = None) -> DeviceNDArray:
        """A view along one axis of an array that is contiguous in `order`."""
        return self.reshape(-1, order=order)

    def transpose(self, axes: Any = None) -> DeviceNDArray:
        """A view with the axes in the order `axes`, by default reversed."""
        return self._with_layout(self._layout().transpose(axes))

    def squeeze(self, axis: Any = None, stream: Any = None) -> DeviceNDArray:
        """A view without the axes of extent 1, or without those in `axis`."""
        return self._with_layout(self._layout().squeeze(axis))

    def split(self, section: int, stream: Any = None) -> list[DeviceNDArray]:
        """Views of `section` rows each. The last may be shorter."""
        return [self[start : start + section] for start in range(0, len(self), section)]

    def view(self, dtype: Any) -> DeviceNDArray:
        """The same bytes as another dtype, as in NumPy."""
        layout = self._layout().view(numpy_dtype(dtype))
        if not layout.flags.aligned:
            raise UsageValueError(f"the array is misaligned for a view as {layout.dtype}")
        return self._with_layout(layout)

    def restrided(self, shape: tuple[int, ...], element_strides: tuple[int, ...]) -> DeviceNDArray:
        """A view from the same address. Nothing checks that it stays inside the array."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), _owner=self, shape=shape, element_strides=element_strides)
        return view

    def allocate_beside(self, shape: Any, dtype: Any, stream: Any = None) -> DeviceNDArray:
        """An uninitialized row-major array on this device, by default with this stream."""
        array = object.__new__(DeviceNDArray)
        array.shape, array.element_strides, array.dtype = shape, row_major_strides(shape), dtype
        array._use_stream(stream or self.stream)
        array._place_on(self.device)
        return array

    def copy_to_device(self, ary: Any, stream: Any = None) -> None:
        """Overwrite the elements with a host or device array's. Extents of 1 may differ."""
        source = self._source(ary)
        self._assign(self._with_own_shape(source), stream)

    def copy_to_host(self, ary: Any = None, stream: Any = None) -> Any:
        """The elements as a new NumPy array, or in `ary`. Only pinned memory is filled later."""
        if ary is None:
            ary = np.empty(self.shape, self.dtype, order_of(self))
        if not isinstance(ary, np.ndarray | np.void):
            raise UsageTypeError(f"copy_to_host() writes to a NumPy array, not to {ary!r}")
        refuse_masked(ary)
        target = self._with_own_shape(np.asarray(ary))
        if self.device is None:
            np.copyto(target, self._layout())
        else:
            copies.download(target, self, stream)
        return ary

    def _source(self, value: Any) -> Any:
        """`value` as a host array of this dtype, or as one on this device."""
        if is_cuda_array(value):
            value = as_cuda_array(value)
            if self.device and value.device is self.device and value.dtype == self.dtype:
                return value
        return unmasked_array(value, self.dtype)

    def _with_own_shape(self, other: Any) -> Any:
        """A view of `other`, whose shape may differ from this array's in extents of 1."""
        if other.shape == self.shape:
            return other
        if other.squeeze().shape != self.squeeze().shape:
            raise UsageValueError(f"expected an array of shape {self.shape}, not {other.shape}")
        return other.squeeze()[*(None if n == 1 else slice(None) for n in self.shape), ...]

    def _assign(self, source: Any, stream: Any) -> None:
        if self.read_only:
            raise UsageValueError("the device array is read-only, as is the array that it views")
        extents = zip(source.shape[::-1], self.shape[::-1])
        if source.ndim > self.ndim or any(given not in (1, own) for given, own in extents):
            raise UsageValueError(f"the shape {source.shape} does not broadcast to {self.shape}")
        if self.tensor is not None:
            write_notifier()([self.tensor])
        if self.device is None:
            self._layout()[...] = source
        else:
            copies.assign(self, source, stream)

    def _layout(self) -> np.ndarray:
        """A NumPy array over the same addresses, to compute views with. On a GPU, never read it."""
        interface = {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
            "data": (self.pointer, False),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(self.dtype)

    def _with_layout(self, layout: np.ndarray) -> DeviceNDArray:
        if any(n > 1 and step % layout.itemsize for n, step in zip(layout.shape, layout.strides)):
            message = f"the elements of this view are not whole {layout.dtype} values apart"
            raise UsageNotImplementedError(message, hint="take the field inside a kernel")
        strides = tuple(stride // layout.itemsize for stride in layout.strides)
        view = self.restrided(layout.shape, strides)
        view.pointer, view.dtype = layout.ctypes.data, layout.dtype
        return view

    def _part(self, index: Any) -> DeviceNDArray:
        if self.dtype.names and not self.ndim and isinstance(index, int | np.integer):
            index = self.dtype.names[index]
        if self.dtype.names and isinstance(index, str):
            return self._with_layout(self._layout()[index])
        items = list(index) if isinstance(index, tuple) else [index]
        for item in items:
            is_basic = item is None or item is ... or isinstance(item, int | np.integer | slice)
            if not is_basic or isinstance(item, bool):
                raise UsageTypeError(f"a device array takes integers and slices, not {item!r}")
        if ... not in items:
            items.append(...)  # NumPy then gives a view even of a single element.
        return self._with_layout(self._layout()[tuple(items)])


class _TensorView(DeviceNDArray):
    """A view of a torch tensor, whose storage may be freed or moved while the view lives."""

    storage: Any
    storage_bytes: int  # How much of the storage the tensor reached when it was viewed.

    @property
    def pointer(self) -> int:
        if self.storage.nbytes() < self.storage_bytes:
            raise UsageValueError("it views a tensor whose storage was freed or shrunk")
        return self.storage.data_ptr() + self._offset

    @pointer.setter
    def pointer(self, address: int) -> None:
        self._offset = address - self.storage.data_ptr()


def uploaded(source: np.ndarray, stream: Any = None) -> DeviceNDArray:
    """A new device array with the elements and the order of a host array."""
    strides = array_layout(source.shape, source.dtype, order=order_of(source)).byte_strides
    if not source.size and not any(source.strides):
        strides = source.strides  # As NumPy has them for an empty array.
    array = DeviceNDArray(source.shape, strides, source.dtype, stream)
    array.copy_to_device(source, stream)
    return array


def is_cuda_array(obj: object) -> bool:
    """Whether `obj` is a device array, of this library or another."""
    if isinstance(obj, DeviceArray) or hasattr(obj, "__cuda_array_interface__"):
        return True
    return not is_available() and hasattr(obj, "copy_to_host")  # A mapped or managed array.


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """A view of another library's device array. On the CPU target, any array will do.

    With `sync`, this waits for the stream that the array's `__cuda_array_interface__` names.
    """
    if isinstance(obj, DeviceNDArray):
        return obj
    view = view_of(obj)
    if view.is_empty:  # It may have no address from which to tell its device.
        return DeviceNDArray(view.shape, None, view.dtype)
    if view.device is None and is_available() or view.write_back:
        raise UsageTypeError(f"{type(obj).__name__} is not a device array", hint="use to_device()")
    if view.tensor is None:
        array = object.__new__(DeviceNDArray)
    else:
        array = object.__new__(_TensorView)
        array.tensor, array.storage = view.tensor, view.tensor.untyped_storage()
        array.storage_bytes = view.byte_range[1] - array.storage.data_ptr()
    vars(array).update(_owner=view.owner, read_only=view.read_only)
    array.pointer, array.dtype = view.pointer, numpy_dtype(view.dtype)
    array.shape, array.element_strides = view.shape, view.strides
    array.device = None if view.device is None else driver.device(view.device)
    array._use_stream(_stream_of(view))
    if sync and isinstance(array.stream, Stream):
        array.stream.synchronize()
    return array


def _stream_of(view: ArrayView) -> Any:
    if view.device is not None and view.current_stream:
        return view.current_stream(view.device)
    return view.producer_stream and Stream(view.producer_stream)
