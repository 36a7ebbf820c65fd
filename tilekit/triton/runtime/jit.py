"""Kernels and their arguments, where Triton keeps them."""

from tilekit.triton.arguments import KernelParam
from tilekit.triton.host_values import MockTensor, TensorWrapper, reinterpret
from tilekit.triton.kernels import JITFunction, KernelInterface, jit
from tilekit.triton.language.constants import constexpr_function

__all__ = [
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "reinterpret",
]
