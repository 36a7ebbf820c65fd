"""Keeps `torch.compile` from compiling tilekit itself.

At a call that it cannot put in a graph, Dynamo goes on to trace each function that the call runs.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def untraced(function: Callable[P, R]) -> Callable[P, R]:
    """As `torch.compiler.disable`, without importing torch."""
    disabled = None  # Cached by hand, since Dynamo warns about `functools.cache`.

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal disabled
        if disabled is None and "torch._dynamo" in sys.modules:
            disabled = sys.modules["torch"].compiler.disable(function)
        return (disabled or function)(*args, **kwargs)

    return call


def excuse_builtin(name: str) -> None:
    """Silence Dynamo's warning that it cannot trace our native function `name`. It need not."""
    warnings.filterwarnings("ignore", f"Dynamo does not know how to trace the builtin .*{name}")
