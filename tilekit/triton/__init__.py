"""Triton programs on tilekit: `import tilekit.triton as triton`, or call `install()` first."""

import functools
from typing import Any

from tilekit.interop.torch_subscript import join_graphs
from tilekit.triton import compiler, errors, language, runtime, testing, tools, torch_hooks
from tilekit.triton.compiler import compile
from tilekit.triton.errors import CompilationError, InterpreterError, OutOfResources, TritonError
from tilekit.triton.host_values import MockTensor, TensorWrapper, reinterpret
from tilekit.triton.kernels import JITFunction, KernelInterface, jit
from tilekit.triton.language.constants import constexpr_function
from tilekit.triton.language.core import must_use_result
from tilekit.triton.runtime.autotuner import Config, autotune, heuristics

# The language is that of Triton 3.6. Libraries avoid the miscompilations of releases before this.
__version__ = "3.7.1"

__all__ = [
    "CompilationError",
    "Config",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "autotune",
    "cdiv",
    "compile",
    "compiler",
    "constexpr_function",
    "errors",
    "heuristics",
    "install",
    "jit",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

join_graphs(KernelInterface, torch_hooks.subscript)
join_graphs(JITFunction, torch_hooks.subscript)


@functools.cache
def install() -> None:
    """From now on `import triton` gives this package. torch keeps the real one for its own use."""
    from tilekit.redirects import after_import, share_name

    share_name("triton", __name__, original_for=("torch",))
    after_import("torch.library", torch_hooks.extend_wrap_triton)


def cdiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> Any:
    """The least power of two that is `n` or more, or 0 if `n` is not positive."""
    filled = n - 1
    # Unlike `bit_length`, shifts also suit tensors and the symbolic sizes of `torch.compile`.
    for shift in (1, 2, 4, 8, 16, 32):
        filled |= filled >> shift
    return filled + 1


def set_allocator(allocator: object) -> None:
    """Has no effect: no kernel needs scratch memory from the program."""
