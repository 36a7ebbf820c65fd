"""The table of NumPy's functions that a kernel can call on arrays, apart from the ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tilekit.frontend.staging import current
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.indexing import as_array, is_host_array

F = TypeVar("F", bound=Callable[..., Any])

OVERRIDES: dict[Any, Callable[..., Any]] = {}


def in_numpy(names: str, *, method: bool = False) -> Callable[[F], F]:
    """Make a function the meaning of NumPy's of these names. The first may be a method too.

    One that is `device_only` is written in the thread language, and inlined as a user's is.
    """

    def register(function: F) -> F:
        def meaning(*args: Any, **kwargs: Any) -> Any:
            options = {name: as_operand(value) for name, value in kwargs.items()}
            return current().call(function, *map(as_operand, args), **options)

        meaning.__name__ = meaning.__qualname__ = names.split()[0]
        OVERRIDES.update({getattr(np, name): meaning for name in names.split()})
        if method:
            setattr(Array, meaning.__name__, meaning)
        return function

    return register


def as_operand(x: object) -> Any:
    return as_array(x) if is_host_array(x) else x
