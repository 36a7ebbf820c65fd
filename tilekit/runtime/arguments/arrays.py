"""Reads array arguments: NumPy's, torch's, CuPy's and ours directly, others by a protocol."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.ir.types import DType
from tilekit.runtime.arguments.array_view import ArrayView, is_native, row_major_strides
from tilekit.runtime.arguments.dlpack import read_dlpack
from tilekit.runtime.arguments.masks import refuse_masked, unmasked_array
from tilekit.runtime.arguments.tensors import check_tensor
from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.gpu import driver
from tilekit.signature.elements import find_element
from tilekit.usage_errors import UsageTypeError, UsageValueError

_INTERFACE_VERSION = 3


def read_array(array: Any, stream: int | None = None) -> ArrayView | None:
    """View `array` for a launch on `stream`, or give None if it is not an array."""
    if reader := _direct_reader(array.__class__):
        return reader(array)
    if isinstance(array, ArrayView):
        return array
    if isinstance(array, np.void) and array.dtype.names:
        return _read_numpy(np.asarray(array))  # A record is a view, which a kernel can write.
    if isinstance(array, np.generic | bytes | type):
        return None
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        view = read_dlpack(array, stream)
        # A wrapper may forward `__dlpack__`. The bound method's owner is then the real array.
        exporter = getattr(array.__dlpack__, "__self__", array)
        refuse_masked(exporter)
        view.read_only |= _is_immutable(array) or _is_immutable(exporter)
        return view
    if is_instance_of(type(array), "jax.core", "Tracer"):
        raise UsageTypeError("JAX is tracing it", hint="launch with tilekit.jax.cutile_call")
    if hasattr(array, "__cuda_array_interface__"):
        return _read_cuda_array_interface(array)
    if hasattr(array, "__array_interface__"):
        return _read_numpy(unmasked_array(array))
    try:
        return _read_numpy(np.asarray(memoryview(array)))
    except TypeError:
        return None


def _is_immutable(array: Any) -> bool:
    """Whether the array is read-only, which the old DLPack that JAX exports cannot say."""
    if isinstance(array, getattr(sys.modules.get("jax"), "Array", ())):
        return True
    for protocol in ("__cuda_array_interface__", "__array_interface__"):
        with contextlib.suppress(AttributeError, LookupError, RuntimeError, TypeError):
            return bool(getattr(array, protocol)["data"][1])
    return False


def is_instance_of(cls: type, module: str, name: str) -> bool:
    """Whether `cls` derives from a library's class, without importing that library."""
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


@functools.lru_cache(maxsize=256)
def _direct_reader(cls: type) -> Callable[[Any], ArrayView] | None:
    if issubclass(cls, np.ndarray):
        return _read_numpy
    if issubclass(cls, DeviceArray):
        return _read_device_array
    if is_instance_of(cls, "torch", "Tensor"):
        return _read_torch
    if is_instance_of(cls, "cupy", "ndarray"):
        return _read_cupy
    return None


def _element_dtype(spelling: Any) -> DType:
    # NumPy's dtypes compare equal whether or not they are marked as aligned.
    return _find_element_dtype(spelling, _aligned_marks(spelling))


def _aligned_marks(spelling: Any) -> tuple[Any, ...]:
    """NumPy's mark on a record, and those on the records inside it."""
    if not getattr(spelling, "names", None):
        return ()
    inner = (field[0].base for field in spelling.fields.values() if field[0].kind == "V")
    return spelling.isalignedstruct, *map(_aligned_marks, inner)


@functools.lru_cache(maxsize=256)
def _find_element_dtype(spelling: Any, marks: tuple[Any, ...]) -> DType:
    dtype = find_element(spelling)
    if dtype is None:
        raise UsageTypeError(f"arrays of dtype {spelling} are not supported")
    return dtype


def _read_numpy(array: np.ndarray) -> ArrayView:
    if type(array) is not np.ndarray and hasattr(array, "__cuda_array_interface__"):
        return _read_cuda_array_interface(array)  # Mapped or managed memory, which a GPU reaches.
    dtype = _element_dtype(array.dtype)
    refuse_masked(array)
    pointer, read_only = array.__array_interface__["data"]
    itemsize = dtype.itemsize
    is_aligned = pointer % dtype.alignment == 0 and not any(n % itemsize for n in array.strides)
    if is_aligned and is_native(array.dtype):
        strides = tuple(stride // itemsize for stride in array.strides)
        return ArrayView(pointer, dtype, array.shape, strides, read_only=read_only, owner=array)
    # Swapped bytes, or a field of packed records: a kernel can address only a tidy copy.
    tidy = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    view = _read_numpy(tidy)
    view.read_only, view.original = read_only, np.asarray(array)
    view.write_back = functools.partial(np.copyto, view.original, tidy)
    return view


def _read_device_array(array: DeviceArray) -> ArrayView:
    dtype = _element_dtype(array.dtype)
    view = ArrayView(array.pointer, dtype, array.shape, array.element_strides, owner=array)
    view.read_only, view.tensor = array.read_only, array.tensor
    if array.device is not None:
        view.device = array.device.ordinal
        view.current_stream = _fixed_stream(array.stream_handle)
    return view


@functools.lru_cache(maxsize=64)
def _fixed_stream(stream: int) -> Callable[[int], int]:
    return lambda device: stream


def _read_torch(tensor: Any) -> ArrayView:
    check_tensor(tensor)
    dtype = _element_dtype(tensor.dtype)
    view = ArrayView(tensor.data_ptr(), dtype, tuple(tensor.shape), tensor.stride(), owner=tensor)
    view.tensor = tensor
    if tensor.is_cuda:
        # The public `current_stream` builds an object, which takes longer than a whole launch.
        view.current_stream = sys.modules["torch"]._C._cuda_getCurrentRawStream
        view.device = tensor.get_device()
    return view


def _read_cupy(array: Any) -> ArrayView:
    dtype = _element_dtype(array.dtype)
    strides = _element_strides(array.shape, array.strides, dtype)
    view = ArrayView(array.data.ptr, dtype, array.shape, strides, array.device.id, owner=array)
    view.current_stream = sys.modules["cupy"].cuda.get_current_stream
    return view


def _read_cuda_array_interface(array: Any) -> ArrayView:
    interface = array.__cuda_array_interface__
    try:
        pointer, read_only = interface["data"]
        shape, spelling = tuple(map(int, interface["shape"])), _interface_dtype(interface)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageTypeError(f"its __cuda_array_interface__ is malformed: {error!r}") from None
    if (version := interface.get("version", 0)) > _INTERFACE_VERSION:
        raise UsageValueError(f"version {version} of the CUDA array interface is not supported")
    if interface.get("mask") is not None:
        raise UsageValueError("masked device arrays are not supported")
    if interface.get("stream") == 0:
        raise UsageValueError("the CUDA array interface forbids stream 0", hint="use 1 or 2")
    if not is_native(spelling):
        raise UsageValueError("device arrays must have the machine's byte order")
    # The interface has no names for bfloat16 and float8, and passes them as raw bytes.
    is_raw = spelling.kind == "V" and not spelling.names
    dtype = _element_dtype(getattr(array, "dtype", spelling) if is_raw else spelling)
    return ArrayView(
        pointer or 0,
        dtype,
        shape,
        _element_strides(shape, interface.get("strides"), dtype),
        device=driver.device_of_pointer(pointer) if pointer else None,
        read_only=bool(read_only),
        owner=array,
        producer_stream=interface.get("stream"),
    )


def _interface_dtype(interface: dict[str, Any]) -> np.dtype:
    spelling, fields = np.dtype(interface["typestr"]), interface.get("descr") or ()
    has_names = spelling.kind == "V" and any(field[0] for field in fields)
    return np.lib.format.descr_to_dtype(list(fields)) if has_names else spelling


def _element_strides(
    shape: tuple[int, ...], byte_strides: tuple[int, ...] | None, dtype: DType
) -> tuple[int, ...]:
    if byte_strides is None:
        return row_major_strides(shape)
    if len(byte_strides) != len(shape):
        raise UsageValueError(f"its strides {byte_strides} do not match its shape {shape}")
    if any(stride % dtype.itemsize for extent, stride in zip(shape, byte_strides) if extent > 1):
        message = f"its strides {byte_strides} are not whole numbers of {dtype} elements"
        raise UsageValueError(message, hint="make a contiguous copy")
    return tuple(int(stride) // dtype.itemsize for stride in byte_strides)
