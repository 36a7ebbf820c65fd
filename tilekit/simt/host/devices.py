"""What a program asks about its GPU, usually to choose a grid."""

from __future__ import annotations

from tilekit.arch import WARP
from tilekit.runtime import target
from tilekit.simt.host.streams import current_device

# What the CPU target answers, by the driver's name for each attribute.
_CPU_ATTRIBUTES = {
    "MAX_BLOCK_DIM_X": 1024,
    "MAX_BLOCK_DIM_Y": 1024,
    "MAX_BLOCK_DIM_Z": 64,
    "MAX_GRID_DIM_X": 2**31 - 1,
    "MAX_GRID_DIM_Y": 65535,
    "MAX_GRID_DIM_Z": 65535,
    "MAX_SHARED_MEMORY_PER_BLOCK": 48 * 1024,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MULTIPROCESSOR_COUNT": 1,
    "WARP_SIZE": WARP,
}


class DeviceInfo:
    """The current device. The driver's attributes go by their names, such as `WARP_SIZE`."""

    def __init__(self) -> None:
        self._device = device = current_device()
        self.id = device.ordinal if device else 0
        self.name = device.name if device else "CPU target"
        capability = device.capability if device else target.current_target().arch.capability
        self.compute_capability = divmod(capability, 10)

    def __repr__(self) -> str:
        return f"<device {self.id}: {self.name}>"

    def __getattr__(self, name: str) -> int:
        if name.isupper() and self._device:
            return int(self._device.attribute(name))
        if name in _CPU_ATTRIBUTES:
            return _CPU_ATTRIBUTES[name]
        raise AttributeError(f"the device has no attribute {name!r}")


def get_current_device() -> DeviceInfo:
    """The device of this thread's context, or a stand-in on the CPU target."""
    return DeviceInfo()
