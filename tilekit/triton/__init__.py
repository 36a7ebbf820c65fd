"""Triton programs on tilekit: `import tilekit.triton as triton`."""

from tilekit.triton import language
from tilekit.triton.host_values import MockTensor, TensorWrapper, reinterpret
from tilekit.triton.kernels import JITFunction, KernelInterface, jit
from tilekit.triton.language.constants import constexpr_function

__all__ = [
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "language",
    "reinterpret",
]
