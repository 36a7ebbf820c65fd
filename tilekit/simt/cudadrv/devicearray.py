"""Numba's names for device arrays."""

from tilekit.simt.host.device_arrays import auto_device
from tilekit.simt.host.host_arrays import MappedNDArray
from tilekit.simt.host.ndarray import DeviceNDArray

__all__ = [
    "DeviceNDArray",
    "DeviceNDArrayBase",
    "ManagedNDArray",
    "MappedNDArray",
    "auto_device",
    "is_cuda_ndarray",
]

DeviceNDArrayBase, ManagedNDArray = DeviceNDArray, MappedNDArray


def is_cuda_ndarray(obj: object) -> bool:
    """Whether `obj` is one of this language's own device arrays."""
    return isinstance(obj, DeviceNDArray | MappedNDArray)
