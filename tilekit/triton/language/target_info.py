"""What a kernel, or the host, can ask about the GPU that code is compiled for."""

from __future__ import annotations

from tilekit.triton.backends.compiler import GPUTarget
from tilekit.triton.language.constants import constexpr_function


@constexpr_function
def current_target() -> GPUTarget:
    return GPUTarget.current()


@constexpr_function
def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return GPUTarget.current().arch >= 10 * major + minor


@constexpr_function
def is_cuda() -> bool:
    return True


@constexpr_function
def is_hip() -> bool:
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip
