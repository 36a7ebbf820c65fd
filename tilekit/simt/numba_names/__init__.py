"""What `import numba` gives after `install()`, where Numba is not installed."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from tilekit import simt as cuda
from tilekit.simt import config, types  # noqa: F401
from tilekit.simt.numba_names import errors  # noqa: F401

__all__ = [
    *("config", "cuda", "errors", "from_dtype", "guvectorize", "jit", "literal_unroll", "njit"),
    *(
        "prange",
        "typeof",
        "types",
        "vectorize",
        "void",
        "boolean",
        "bool_",
        "double",
        "intc",
        "intp",
    ),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float32", "float64", "complex64", "complex128"),
    *"b1 i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split(),
]
__version__ = "0.68.0+tilekit"  # Programs test it for features.

prange, literal_unroll = range, cuda.literal_unroll


def jit(signature_or_function: Any = None, *args: Any, **options: Any) -> Any:
    """Leaves a function as it is: the host runs it as Python, and a kernel inlines it."""
    return signature_or_function if isinstance(signature_or_function, FunctionType) else jit


njit = jit


def _on_the_device(decorator: Callable[..., Any]) -> Callable[..., Any]:
    """A ufunc gives host results for host operands, so it can serve the CPU's targets too."""
    return lambda *args, target="cpu", **options: decorator(*args, **options)


vectorize, guvectorize = _on_the_device(cuda.vectorize), _on_the_device(cuda.guvectorize)


def __getattr__(name: str) -> Any:
    """The names of types."""
    if not name.startswith("_") and hasattr(types, name):
        return getattr(types, name)
    raise AttributeError(f"numba.{name} needs Numba itself, which is not installed")
