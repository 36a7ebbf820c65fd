"""Reads arrays through the DLPack protocol."""

from __future__ import annotations

import ctypes
from typing import Any

from tilekit.ir import types
from tilekit.ir.types import DType
from tilekit.runtime.arguments.array_view import ArrayView, row_major_strides
from tilekit.runtime.gpu.streams import LEGACY_STREAM, PER_THREAD_STREAM, is_capturing
from tilekit.signature.elements import complex64, complex128
from tilekit.usage_errors import UsageTypeError, UsageValueError

_HOST_DEVICES = (1, 3)  # kDLCPU and kDLCUDAHost
_GPU_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_MAJOR_VERSION = 1
_NO_WAIT = -1  # As the `stream` of `__dlpack__`, asks for no synchronization.
_READ_ONLY_FLAG, _IS_COPIED_FLAG = 1, 2
_DTYPES: dict[tuple[int, int], DType] = {
    (code, dtype.bitwidth): dtype
    for code, dtypes in {
        0: (types.int8, types.int16, types.int32, types.int64),
        1: (types.uint8, types.uint16, types.uint32, types.uint64),
        2: (types.float16, types.float32, types.float64),
        4: (types.bfloat16,),
        5: (complex64, complex128),
        6: (types.bool_,),
        10: (types.float8_e4m3fn,),
        12: (types.float8_e5m2,),
        14: (types.float8_e8m0fnu,),
    }.items()
    for dtype in dtypes
}


class Tensor(ctypes.Structure):
    """`DLTensor`."""

    _fields_ = [
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class _VersionedTensor(ctypes.Structure):
    """`DLManagedTensorVersioned`."""

    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def open_capsule(capsule: object, name: bytes) -> int | None:
    """The pointer in `capsule`, if it is a capsule with this name."""
    return _capsule_pointer(capsule, name) if _is_capsule(capsule, name) else None


def read_dlpack(array: Any, stream: int | None) -> ArrayView:
    """View `array`, whose producer makes its data ready on `stream`."""
    try:
        return _read(array, stream)
    except (BufferError, RuntimeError) as error:
        raise UsageValueError(f"it cannot be exported through DLPack: {error}") from error


def _read(array: Any, stream: int | None) -> ArrayView:
    device_type, _ = array.__dlpack_device__()
    on_gpu = device_type in _GPU_DEVICES
    if not on_gpu and device_type not in _HOST_DEVICES:
        raise UsageValueError(f"its DLPack device, {device_type!r}, is neither a CPU nor CUDA")
    ready_on = stream or LEGACY_STREAM
    # A stream that is being captured cannot wait for the producer's, which is outside the graph.
    is_captured = on_gpu and ready_on > PER_THREAD_STREAM and is_capturing(ready_on)
    # The capsule is never marked as consumed, so dropping it releases the producer's tensor.
    capsule = _export(array, {"stream": _NO_WAIT if is_captured else ready_on} if on_gpu else {})
    tensor, flags = _open(capsule)
    dtype = _DTYPES.get((tensor.code, tensor.bits))
    if dtype is None or tensor.lanes != 1:
        described = f"code {tensor.code}, {tensor.bits} bits, {tensor.lanes} lanes"
        raise UsageTypeError(f"its DLPack dtype ({described}) is not supported")
    shape = tuple(tensor.shape[: tensor.ndim])
    return ArrayView(
        tensor.data + tensor.byte_offset,
        dtype,
        shape,
        tuple(tensor.strides[: tensor.ndim]) if tensor.strides else row_major_strides(shape),
        device=tensor.device_id if on_gpu else None,
        read_only=bool(flags & (_READ_ONLY_FLAG | _IS_COPIED_FLAG)),
        owner=capsule,
        producer_stream=ready_on if on_gpu else None,
        needs_completion=on_gpu and (stream is None or bool(flags & _IS_COPIED_FLAG)),
    )


def _export(array: Any, keywords: dict[str, int]) -> object:
    try:
        return array.__dlpack__(max_version=(_MAJOR_VERSION, 1), **keywords)
    except TypeError:  # The protocol's way of finding that a producer predates version 1.
        return array.__dlpack__(**keywords)


def _open(capsule: object) -> tuple[Tensor, int]:
    if address := open_capsule(capsule, b"dltensor"):
        return Tensor.from_address(address), 0
    if address := open_capsule(capsule, b"dltensor_versioned"):
        managed = _VersionedTensor.from_address(address)
        if managed.major != _MAJOR_VERSION:
            raise UsageValueError(f"it uses DLPack {managed.major}, and tilekit reads version 1")
        return managed.tensor, managed.flags
    raise UsageTypeError("its __dlpack__ method did not give a DLPack capsule")
