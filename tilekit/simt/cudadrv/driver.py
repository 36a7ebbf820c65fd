"""Numba's names for the driver's objects."""

from tilekit.runtime.gpu.driver import DriverError as CudaAPIError
from tilekit.simt.host.devices import Context, MemoryInfo
from tilekit.simt.host.devices import DeviceInfo as Device
from tilekit.simt.host.streams import Event, Stream

__all__ = ["Context", "CudaAPIError", "Device", "Event", "MemoryInfo", "Stream"]
