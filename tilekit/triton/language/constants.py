"""Values and functions that belong to compile time."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any

from tilekit.frontend.staging import Stageable, active_trace
from tilekit.frontend.values.aggregates import reveal
from tilekit.frontend.values.context import context


def unwrapped(value: Any) -> Any:
    """`value` without the `constexpr` around it or around its items."""
    if isinstance(value, constexpr):
        return value.value
    return type(value)(map(unwrapped, value)) if type(value) in (tuple, list) else value


class constexpr(Stageable):
    """Annotates what is known at compile time, and wraps a global that kernels read.

    A kernel sees the bare value. On the host, the wrapper computes as its value does.
    """

    def __init__(self, value: Any):
        self.value = unwrapped(value)

    def stage(self, name: str | None = None) -> Any:
        return context().dependencies.read_attribute(self, "value")

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def _add_operators() -> None:
    def method(function: Callable[..., Any], wrap: Callable[[Any], Any], order: int = 1) -> Any:
        return lambda *operands: wrap(function(*unwrapped(operands)[::order]))

    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
        function = getattr(operator, f"__{name}__")
        setattr(constexpr, f"__{name}__", method(function, constexpr))
        setattr(constexpr, f"__r{name}__", method(function, constexpr, order=-1))
    for name in "eq ne lt le gt ge neg pos invert".split():
        setattr(constexpr, f"__{name}__", method(getattr(operator, name), constexpr))
    for function in (bool, int, float, iter, len, operator.index, operator.getitem):
        setattr(constexpr, f"__{function.__name__}__", method(function, unwrapped))


_add_operators()


class const:
    """Annotates a pointer parameter through which the kernel only reads."""


class constexpr_function:
    """Make a function run as plain Python, on the host or while a kernel compiles."""

    def __init__(self, fn: Callable[..., Any]):
        functools.update_wrapper(self, fn)
        self.fn = fn

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = unwrapped(args), {name: unwrapped(each) for name, each in kwargs.items()}
        if active_trace.get() is None:
            return self.fn(*args, **kwargs)
        return context().host.call(self.fn, reveal(args), kwargs)
