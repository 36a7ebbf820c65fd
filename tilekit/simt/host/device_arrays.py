"""Device arrays with Numba's methods, and the functions that make them."""

from __future__ import annotations

import ctypes
import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilekit.runtime.arguments.array_view import ArrayView, row_major_strides
from tilekit.runtime.arguments.arrays import read_array
from tilekit.runtime.arguments.masks import refuse_masked, unmasked_array
from tilekit.runtime.arguments.tensors import write_notifier
from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.gpu import driver, streams
from tilekit.simt.host.streams import current_device, is_available, release_with
from tilekit.simt.numbers.scalars import numpy_dtype
from tilekit.usage_errors import UsageTypeError, UsageValueError


class DeviceNDArray(DeviceArray):
    """A device array that can be sliced and reshaped. Every copy is complete on return."""

    def __init__(self, shape: Any, dtype: Any, order: str = "C", stream: Any = None):
        super().__init__(_checked_shape(shape, order), numpy_dtype(dtype), stream)
        if order == "F":
            self.element_strides = row_major_strides(self.shape[::-1])[::-1]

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
    def __cuda_array_interface__(self) -> dict[str, Any]:
        strides = None if self.is_c_contiguous() else self.strides
        return super().__cuda_array_interface__ | {"strides": strides}

    def __getitem__(self, index: Any) -> Any:
        """A view, or the value of a single element."""
        part = self._part(index)
        return part if part.ndim else part.copy_to_host()[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        part = self._part(index)
        part.copy_to_device(np.broadcast_to(unmasked_array(value), part.shape))

    def is_c_contiguous(self) -> bool:
        return self._layout().flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self._layout().flags.f_contiguous

    def reshape(self, *shape: Any, order: Any = "C") -> DeviceNDArray:
        """A view under another shape of an array that is contiguous in `order`."""
        if order == "A":
            order = _order_of(self)
        if order not in ("C", "F") or not self.flags[f"{order}_CONTIGUOUS"]:
            message = f"only a device array that is contiguous in order {order!r} can be reshaped"
            raise UsageValueError(message)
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

    def copy_to_device(self, ary: Any, stream: Any = None) -> None:
        """Overwrite the elements with those of a host or device array of the same shape."""
        if self.read_only:
            raise UsageValueError("the device array is read-only, as is the array that it views")
        source = unmasked_array(ary, self.dtype)
        self._require_shape(source)
        if self.tensor is not None:
            write_notifier()([self.tensor])
        if self.device is None:
            self._layout()[...] = source
        elif source.strides == self.strides and source.flags.forc:
            self._copy("cuMemcpyHtoDAsync", self.pointer, source.ctypes.data, self.nbytes)
        else:
            # Download first, so that the bytes between strided elements keep their values.
            address, span, elements = self._download()
            elements[...] = source
            self._copy("cuMemcpyHtoDAsync", address, span.ctypes.data, span.size)

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = None) -> np.ndarray:
        """The elements as a NumPy array, or in `ary`, once the kernels that write them are done."""
        if self.device is None:
            result = self._layout().copy("K")
        else:
            _, span, elements = self._download()
            result = elements if span.size == self.nbytes else elements.copy()
        if ary is None:
            return result
        self._require_shape(ary)
        refuse_masked(ary)
        np.copyto(ary, result)
        return ary

    def _download(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The lowest address, a copy of all bytes up to the highest, and the elements in that."""
        low, high = _view_of(self).byte_range
        span = np.empty(high - low, np.uint8)
        self._copy("cuMemcpyDtoHAsync", span.ctypes.data, low, span.size)
        if not self.size:
            return low, span, np.empty(self.shape, self.dtype)
        return low, span, np.ndarray(self.shape, self.dtype, span, self.pointer - low, self.strides)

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
        view = object.__new__(type(self))
        vars(view).update(vars(self), _owner=self)
        view.pointer, view.shape, view.dtype = layout.ctypes.data, layout.shape, layout.dtype
        view.element_strides = tuple(stride // layout.itemsize for stride in layout.strides)
        return view

    def _part(self, index: Any) -> DeviceNDArray:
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


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = None
) -> DeviceNDArray:
    """An uninitialized array on the current device. `strides`, in bytes, must leave no gaps."""
    return DeviceNDArray(shape, dtype, _order_for(shape, dtype, strides, order), stream)


def device_array_like(ary: Any, stream: Any = None) -> DeviceNDArray:
    """An uninitialized device array with the shape, dtype and order of `ary`."""
    return DeviceNDArray(tuple(ary.shape), ary.dtype, _order_of(ary), stream)


def to_device(
    obj: Any, stream: Any = None, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """Copy a host array to a new device array, or into `to`. A device array is not copied."""
    if to is None and is_cuda_array(obj):
        return as_cuda_array(obj)
    source = unmasked_array(obj)
    result = device_array_like(source, stream) if to is None else to
    if copy:
        result.copy_to_device(source)
    return result


def is_cuda_array(obj: object) -> bool:
    """Whether `obj` is a device array, of this library or another."""
    return isinstance(obj, DeviceArray) or hasattr(obj, "__cuda_array_interface__")


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """A view of another library's device array. On the CPU target, any array will do."""
    if isinstance(obj, DeviceNDArray):
        return obj
    view = _view_of(obj)
    if view.device is None and is_available() or view.write_back:
        raise UsageTypeError(f"{type(obj).__name__} is not a device array", hint="use to_device()")
    if view.tensor is None or view.is_empty:
        array = object.__new__(DeviceNDArray)
    else:
        array = object.__new__(_TensorView)
        array.tensor, array.storage = view.tensor, view.tensor.untyped_storage()
        array.storage_bytes = view.byte_range[1] - array.storage.data_ptr()
    vars(array).update(_owner=view.owner, read_only=view.read_only)
    array.pointer, array.dtype = view.pointer, numpy_dtype(view.dtype)
    array.shape, array.element_strides = view.shape, view.strides
    array.device, array.stream = None, view.producer_stream or streams.NULL_STREAM
    if view.device is not None:
        array.device = driver.device(view.device)
        if view.current_stream:
            current = view.current_stream(view.device)
            array._stream_owner, array.stream = current, streams.stream_handle(current) or 0
    return array


def pinned_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C"
) -> np.ndarray:
    """An uninitialized NumPy array in page-locked memory, which the GPU copies more quickly."""
    order = _order_for(shape, dtype, strides, order)
    extents, element = _checked_shape(shape, order), numpy_dtype(dtype)
    if (device := current_device()) is None:
        return np.empty(extents, element, order)
    size = max(math.prod(extents) * element.itemsize, 1)
    with device.activated():
        address = int(driver.call("cuMemHostAlloc", size, 0))
    memory = (ctypes.c_char * size).from_address(address)
    release_with(memory, device, "cuMemFreeHost", address)
    return np.ndarray(extents, element, memoryview(memory), order=order)


def pinned_array_like(ary: Any) -> np.ndarray:
    """A `pinned_array` with the shape, dtype and order of `ary`."""
    return pinned_array(tuple(ary.shape), ary.dtype, order=_order_of(ary))


def _view_of(array: object) -> ArrayView:
    if (view := read_array(array)) is None:
        raise UsageTypeError(f"{type(array).__name__} is not an array")
    return view


def _order_of(array: Any) -> str:
    view = _view_of(array)
    is_column_major = view.strides == row_major_strides(view.shape[::-1])[::-1]
    return "F" if is_column_major and view.strides != row_major_strides(view.shape) else "C"


def _order_for(shape: Any, dtype: Any, strides: Any, order: str) -> str:
    """The order that `strides` describe, if they are given."""
    if strides is None:
        return order
    extents, itemsize = _checked_shape(shape, order), numpy_dtype(dtype).itemsize
    layouts = {"C": row_major_strides(extents), "F": row_major_strides(extents[::-1])[::-1]}
    for name, in_elements in layouts.items():
        if np.array_equal(np.ravel(strides), np.multiply(in_elements, itemsize)):
            return name
    raise UsageValueError(f"the strides {strides} are neither row-major nor column-major")


def _checked_shape(shape: Any, order: object) -> tuple[int, ...]:
    if order not in ("C", "F"):
        raise UsageValueError(f"the order must be 'C' or 'F', not {order!r}")
    try:
        extents = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise UsageTypeError(f"a shape is made of integers, unlike {shape!r}") from None
    if any(extent < 0 for extent in extents):
        raise UsageValueError(f"an array cannot have the shape {extents}")
    return extents
