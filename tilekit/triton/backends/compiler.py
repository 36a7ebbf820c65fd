"""Triton's description of a GPU."""

from __future__ import annotations

from typing import NamedTuple

from tilekit.arch import WARP
from tilekit.frontend.staging import active_trace
from tilekit.runtime.target import current_target


class GPUTarget(NamedTuple):
    backend: str
    arch: int
    warp_size: int

    @staticmethod
    def current() -> GPUTarget:
        """What kernels compile for. The CPU target answers as the GPU that it imitates."""
        return GPUTarget("cuda", (active_trace.get() or current_target()).arch.capability, WARP)
