"""A minimal device array, for programs that have only NumPy."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilekit.errors import TileError
from tilekit.runtime import target
from tilekit.runtime.arguments.array_view import is_native, row_major_strides
from tilekit.runtime.arguments.masks import refuse_masked, unmasked_array
from tilekit.runtime.gpu import driver, streams
from tilekit.runtime.gpu.driver import Device, call
from tilekit.usage_errors import UsageTypeError, UsageValueError


class DeviceArray:
    """A row-major array in GPU memory, which CuPy and torch can also use in place.

    On the CPU target it lives in host memory, so that the same program runs there.
    """

    # Defaults, which only a view of another library's array overrides.
    read_only = False
    tensor: Any = None

    def __init__(self, shape: int | Iterable[int], dtype: Any, stream: Any = None):
        """Allocate uninitialized memory. Copies and launches with no stream use `stream`."""
        self.shape, self.dtype = checked_shape(shape), native(np.dtype(dtype))
        self.element_strides = row_major_strides(self.shape)
        if self.dtype.hasobject:
            raise UsageTypeError("a device array cannot hold Python objects")
        self._use_stream(stream)
        self._place_on(streams.device_of_stream(self.stream_handle) if target.uses_gpu() else None)

    def _place_on(self, device: Device | None) -> None:
        self.device = device
        if device is None:
            self._host = np.empty(self.shape, self.dtype)
            self.pointer = self._host.ctypes.data
        else:
            self.pointer = self._allocate(device, max(self.nbytes, 1))

    def _use_stream(self, stream: Any) -> None:
        self.stream = 0 if stream is None else stream
        self.stream_handle = streams.stream_handle(stream) or streams.NULL_STREAM

    def _allocate(self, device: Device, size: int) -> int:
        """The address of memory that lasts as long as this object."""
        with device.activated():
            pointer = int(call("cuMemAlloc", size))
        weakref.finalize(self, free, device, pointer).atexit = False
        return pointer

    def __repr__(self) -> str:
        place = f"GPU {self.device.ordinal}" if self.device else "the CPU target"
        return f"<device array {self.dtype}{list(self.shape)} on {place}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise UsageValueError("NumPy cannot use a device array without copying it")
        return np.asarray(self.copy_to_host(), dtype)

    def __reduce__(self) -> tuple[Any, tuple[np.ndarray]]:
        return to_device, (self.copy_to_host(),)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device is None:
            raise AttributeError("an array on the CPU target has no CUDA array interface")
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.pointer if self.size else 0, self.read_only),
            "strides": None,
            "stream": self.stream_handle or streams.LEGACY_STREAM,
        }

    def copy_to_device(self, values: Any) -> None:
        """Overwrite the elements with those of a host array of the same shape."""
        source = np.asarray(unmasked_array(values, self.dtype), order="C")
        self._require_shape(source)
        if self.device is None:
            self._host[...] = source
        else:
            self._copy("cuMemcpyHtoDAsync", self.pointer, source.ctypes.data, self.nbytes)

    def copy_to_host(self, out: np.ndarray | None = None) -> np.ndarray:
        """The elements as a NumPy array, or in `out`, once the kernels that write them are done."""
        if self.device is None:
            result = self._host.copy()
        else:
            result = np.empty(self.shape, self.dtype)
            self._copy("cuMemcpyDtoHAsync", result.ctypes.data, self.pointer, self.nbytes)
        if out is None:
            return result
        self._require_shape(out)
        refuse_masked(out)
        np.copyto(out, result)
        return out

    def _require_shape(self, array: np.ndarray) -> None:
        if array.shape != self.shape:
            raise UsageValueError(f"expected an array of shape {self.shape}, not {array.shape}")

    def _copy(self, function: str, destination: int, source: int, size: int) -> None:
        assert self.device is not None
        with self.device.activated():
            call("cuCtxSynchronize")  # Kernels on any stream may be using the array.
            if size:
                call(function, destination, source, size, self.stream_handle)
                call("cuStreamSynchronize", self.stream_handle)


def to_device(array: Any, stream: Any = None) -> DeviceArray:
    """Copy a host array to the GPU. Kernels then use it in place, until `copy_to_host`."""
    source = _as_numpy(array)
    result = DeviceArray(source.shape, source.dtype, stream)
    result.copy_to_device(source)
    return result


def native(dtype: np.dtype) -> np.dtype:
    """`dtype` in the machine's byte order. Launches are replayed by its identity, so keep that."""
    return dtype if is_native(dtype) else dtype.newbyteorder("=")


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise UsageTypeError(f"a shape is an integer or a tuple of them, not {shape!r}") from None
    if any(extent < 0 for extent in extents):
        raise UsageValueError(f"an extent must be positive or zero, unlike those of {extents}")
    return extents


def _as_numpy(array: Any) -> np.ndarray:
    try:
        return unmasked_array(array)
    except TileError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        hint = "kernels take torch and CuPy arrays as they are"
        message = f"NumPy cannot read this {type(array).__name__}: {error}"
        raise UsageTypeError(message, hint=hint) from None


def free(device: Device, pointer: int) -> None:
    if not driver.is_forked():
        with device.activated(), driver.beside_graph_capture():
            # This waits for running kernels. It is unchecked, since a launch reports their faults.
            driver.bindings().cuMemFree(pointer)
