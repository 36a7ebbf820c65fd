"""The functions that make device arrays."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from tilekit.runtime.arguments.masks import unmasked_array
from tilekit.simt.host.layouts import array_layout, order_of
from tilekit.simt.host.ndarray import DeviceNDArray, as_cuda_array, is_cuda_array, uploaded
from tilekit.usage_errors import UsageNotImplementedError


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = None
) -> DeviceNDArray:
    """An uninitialized array on the current device. `strides` count bytes."""
    layout = array_layout(shape, dtype, strides, order)
    return DeviceNDArray(layout.shape, layout.byte_strides, layout.dtype, stream)


def device_array_like(ary: Any, stream: Any = None) -> DeviceNDArray:
    """An uninitialized device array with the shape, dtype and order of `ary`."""
    return device_array(tuple(ary.shape), ary.dtype, order=order_of(ary), stream=stream)


def to_device(
    obj: Any, stream: Any = None, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """Copy a host array to a new device array, or into `to`. A device array is not copied."""
    if to is not None:
        if copy:
            to.copy_to_device(obj, stream)
        return to
    if is_cuda_array(obj):
        return as_cuda_array(obj)
    source = unmasked_array(obj)
    return uploaded(source, stream) if copy else device_array_like(source, stream)


def auto_device(obj: Any, stream: Any = None, copy: bool = True) -> tuple[DeviceNDArray, bool]:
    """What `to_device` gives, and whether that is a new array."""
    return to_device(obj, stream, copy), not is_cuda_array(obj)


def from_cuda_array_interface(desc: Any, owner: Any = None, sync: bool = True) -> DeviceNDArray:
    """A view of the memory that a `__cuda_array_interface__` describes. It keeps `owner` alive."""
    if desc.get("mask") is not None:
        raise UsageNotImplementedError("masked device arrays are not supported")
    return as_cuda_array(SimpleNamespace(__cuda_array_interface__=desc, owner=owner), sync)


def In(array: Any) -> DeviceNDArray:  # noqa: N802
    """A host array as an argument that does not receive the kernel's writes."""
    return to_device(array)


def InOut(array: Any) -> Any:  # noqa: N802
    """The array itself: a launch copies back whatever the kernel writes. `Out` is the same."""
    return array


Out = InOut
