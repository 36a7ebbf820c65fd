"""`driver.active`, which programs ask about their GPU."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

from tilekit.arch import WARP
from tilekit.runtime.gpu import driver as gpu
from tilekit.runtime.gpu.streams import NULL_STREAM
from tilekit.runtime.target import current_target, uses_gpu
from tilekit.triton.backends.compiler import GPUTarget

# The driver's name for each property, and what the CPU target answers.
_PROPERTIES = {
    "max_num_regs": ("MAX_REGISTERS_PER_BLOCK", 65536),
    "multiprocessor_count": ("MULTIPROCESSOR_COUNT", 1),
    "warpSize": ("WARP_SIZE", WARP),
    "sm_clock_rate": ("CLOCK_RATE", 0),
    "mem_clock_rate": ("MEMORY_CLOCK_RATE", 0),
    "mem_bus_width": ("GLOBAL_MEMORY_BUS_WIDTH", 0),
}


def get_device_properties(device: int | None = None) -> dict[str, int]:
    """A GPU's limits and clocks."""
    if not uses_gpu():
        limit = current_target().arch.shared_limit
        return {"max_shared_mem": limit} | {key: n for key, (_, n) in _PROPERTIES.items()}
    found = gpu.current_device() if device is None else gpu.device(device)
    properties = {key: found.attribute(name) for key, (name, _) in _PROPERTIES.items()}
    return {"max_shared_mem": found.shared_limit} | properties


def _torch_cuda() -> Any:
    """`torch.cuda` if the program uses it, since torch then chooses the device and the stream."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and uses_gpu() and torch.cuda.is_available() else None


class CudaDriver:
    """The current GPU, or the CPU target in the guise of the GPU that it imitates."""

    utils = SimpleNamespace(get_device_properties=get_device_properties)
    get_current_target = staticmethod(GPUTarget.current)

    def get_current_device(self) -> int:
        if cuda := _torch_cuda():
            return cuda.current_device()
        return gpu.current_device().ordinal if uses_gpu() else 0

    def get_current_stream(self, device: int | None = None) -> int:
        cuda = _torch_cuda()
        return cuda.current_stream(device).cuda_stream if cuda else NULL_STREAM

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        if device is not None and uses_gpu():
            return divmod(gpu.device(device).capability, 10)
        return divmod(GPUTarget.current().arch, 10)

    def get_active_torch_device(self) -> Any:
        import torch

        return (
            torch.device("cuda", self.get_current_device()) if uses_gpu() else torch.device("cpu")
        )

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda


active = CudaDriver()
driver = SimpleNamespace(active=active, default=active)
