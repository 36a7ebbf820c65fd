"""The table of NumPy's functions that a kernel can call on arrays, apart from the ufuncs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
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

        name_after(names, meaning, function)
        OVERRIDES.update({getattr(np, name): meaning for name in names.split()})
        if method:
            setattr(Array, meaning.__name__, meaning)
        return function

    return register


def name_after(names: str, *functions: Any) -> None:
    """Have errors and tracebacks speak of NumPy's function, and not of a lambda."""
    name = names.split()[0]
    for function in map(inspect.unwrap, functions):
        if isinstance(function, FunctionType):
            function.__name__ = function.__qualname__ = name
            function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)


def as_operand(x: object) -> Any:
    return as_array(x) if is_host_array(x) else x
