"""The places where torch meets a Triton kernel. torch is not imported until it does."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tilekit.triton.kernels import KernelInterface


def subscript(kernel: Any, grid: Any) -> Callable[..., Any]:
    """What Dynamo traces in place of `kernel[grid]`."""
    return functools.partial(_launch, kernel, grid)


def _launch(kernel: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
    from tilekit.triton.torch_graphs import launch

    return launch(kernel, grid, args, kwargs)


class _Traceable:
    """A kernel whose launches are operators, which torch's tracers can record."""

    def __init__(self, kernel: KernelInterface):
        self.kernel = kernel

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return subscript(self.kernel, grid)


def extend_wrap_triton(library: ModuleType) -> None:
    """Make `torch.library.wrap_triton` take these kernels besides those of the real Triton."""
    original, home = library.wrap_triton, sys.modules["torch._library.triton"]

    @functools.wraps(original)
    def wrap_triton(kernel: Any, /) -> Any:
        if not isinstance(kernel, KernelInterface):
            return original(kernel)
        return _Traceable(kernel) if home.is_wrap_triton_enabled() else kernel

    vars(library)["wrap_triton"] = vars(home)["wrap_triton"] = wrap_triton
