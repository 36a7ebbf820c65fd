"""Numba's extension API, of which only `register_jitable` has a meaning here."""

from __future__ import annotations

from typing import Any

from tilekit.simt.numba_names import jit as register_jitable
from tilekit.simt.unsupported import unsupported

__all__ = ["register_jitable"]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    hint = "use plain functions, frozen dataclasses or tilekit.inline_ptx"
    return unsupported(f"`{name}`, like the rest of Numba's extension API,", hint)
