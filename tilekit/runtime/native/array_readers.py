"""Chooses the quickest way for native code to read each library's arrays."""

from __future__ import annotations

import ctypes
import functools
import operator
import sys
from typing import Any

from tilekit.runtime.arguments.arrays import is_instance_of
from tilekit.runtime.arguments.dlpack import open_capsule
from tilekit.runtime.arguments.pointers import summarize_pointer
from tilekit.runtime.arguments.tensors import has_its_elements
from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.native.cpython import WORD
from tilekit.runtime.native.reader import CUPY_ATTRIBUTES, Reading

_MOST_BYTES_OF_A_TENSOR = 208  # torch asserts that a `TensorImpl` has no more.
_OWN_SUMMARY = operator.attrgetter(
    *("pointer", "dtype.itemsize", "shape", "element_strides"),
    *("device", "dtype", "stream_handle", "read_only"),
)


def array_reader(cls: type) -> tuple[Reading, Any] | None:
    """The entry of `Readers` for a class of arrays, if native code can read them."""
    if issubclass(cls, DeviceArray):
        return Reading.SUMMARY, _OWN_SUMMARY
    if is_instance_of(cls, "cupy", "ndarray"):
        return Reading.CUPY, CUPY_ATTRIBUTES
    if is_instance_of(cls, "torch", "Tensor"):
        if (address := _tensor_exporter(cls)) and (access := _direct_access()):
            return Reading.TORCH, (address, *access)
        return Reading.SUMMARY, _torch_summary
    return None


def pointer_reader(cls: type) -> tuple[Reading, Any] | None:
    """Like `array_reader`, for a kernel that takes each array as a bare pointer."""
    kind, data = array_reader(cls) or (None, None)
    if kind is Reading.TORCH:
        return Reading.TORCH_POINTER, data
    return (Reading.POINTER, summarize_pointer) if data else None


def _torch_summary(tensor: Any) -> tuple[Any, ...]:
    """For versions of torch that lack DLPack's exchange API."""
    layout = tensor.data_ptr(), tensor.element_size(), tensor.shape, tensor.stride()
    facts = tensor.is_cuda, tensor.get_device(), tensor.dtype, tensor.is_neg(), tensor.is_conj()
    return *layout, *facts, has_its_elements(tensor)


@functools.cache
def _direct_access() -> tuple[int, ...] | None:
    """How native code finds what DLPack leaves out, which through Python takes 0.3 µs a tensor.

    Gives where a tensor object points to its `TensorImpl`, where that has its dispatch keys, and
    two functions of torch's stable C interface: for the storage's bytes, and the offset in it.
    The two places vary with torch's version, so they are looked for in a sample.
    """
    torch = sys.modules["torch"]
    library = ctypes.CDLL(torch._C.__file__)
    sample = torch.empty(0, device="cpu")._neg_view()
    try:
        functions = library.aoti_torch_get_storage_size, library.aoti_torch_get_storage_offset
        keys = torch._C._dispatch_keys(sample).raw_repr()
        places = _find_word(id(sample), sample._cdata), _find_word(sample._cdata, keys)
    except (AttributeError, LookupError):
        return None
    return *places, *(ctypes.c_uint64.from_buffer(function).value for function in functions)


def _find_word(address: int, word: int) -> int:
    for offset in range(0, _MOST_BYTES_OF_A_TENSOR, WORD):
        if ctypes.c_uint64.from_address(address + offset).value == word:
            return offset
    raise LookupError(word)


class _ExchangeApi(ctypes.Structure):
    """`DLPackExchangeAPI`."""

    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("previous_api", ctypes.c_void_p),
        ("managed_tensor_functions", ctypes.c_void_p * 3),
        ("dltensor_from_py_object_no_sync", ctypes.c_void_p),
    ]


def _tensor_exporter(cls: type) -> int | None:
    capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
    if (address := open_capsule(capsule, b"dlpack_exchange_api")) is None:
        return None
    api = _ExchangeApi.from_address(address)
    return api.dltensor_from_py_object_no_sync if api.major == 1 else None
