"""The features of Numba that stay out. They can be imported, and using one is an error."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tilekit.usage_errors import UsageNotImplementedError


def unsupported(feature: str, hint: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UsageNotImplementedError(f"{feature} is not supported", hint=hint)

    return refuse


open_ipc_array = unsupported("an IPC handle", "share a torch or CuPy array, and pass that")
set_memory_manager = unsupported("a memory manager plugin", "pass another library's arrays")
