"""Evaluation at compile time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

import numpy as np

from tilekit.errors import (
    StaticException,
    TileStaticAssertionError,
    TileStaticEvalError,
    TileSyntaxError,
    TileTypeError,
)
from tilekit.frontend.limits import MAX_UNROLLED_ITEMS
from tilekit.frontend.staging import Staged, active_trace
from tilekit.frontend.values.aggregates import describe, is_constant, is_record, reveal, take_apart
from tilekit.frontend.values.context import context
from tilekit.frontend.values.objects import Aggregate, StaticItems, StaticKeyword, static_keywords
from tilekit.frontend.values.records import check_dataclass

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _keyword(finish: Callable[..., object], stops_if_true: bool = False) -> Callable[[F], F]:
    """Make the front end evaluate a function's arguments as plain Python, then call `finish`."""

    def register(function: F) -> F:
        name, most = function.__name__, function.__code__.co_argcount

        def checked(*args: object) -> object:
            if not 1 <= len(args) <= most:
                expected = "one argument" if most == 1 else "one or two arguments"
                raise TileSyntaxError(f"{name}() takes {expected}, not {len(args)}")
            return finish(*args)

        static_keywords[function] = StaticKeyword(name, checked, stops_if_true)
        return function

    return register


def _refuse_nesting(name: str) -> None:
    if active_trace.get() is not None:
        raise TileStaticEvalError(f"{name}() cannot be used inside compile-time evaluation")


def _admit(value: Any) -> object:
    """Raise unless a kernel can hold `value`. One that the host could later change is refused."""
    if isinstance(value, Staged | Aggregate):
        return value
    if isinstance(value, list | set | bytearray | np.ndarray):
        raise TileTypeError(
            f"a kernel cannot take a {type(value).__name__} from compile-time evaluation",
            hint="convert it to a tuple",
        )
    if hasattr(type(value), "__dataclass_params__") and not is_record(value):
        check_dataclass(type(value))
    if isinstance(value, tuple | dict) or is_record(value):
        parts = take_apart(value)
        for child in parts.children if parts else ():
            _admit(child)
    return value


@_keyword(_admit)
def static_eval(expr: T, /) -> T:
    """Evaluate `expr` as plain Python while the kernel compiles, and give its value.

    The expression may use any Python, and the kernel's variables. A run-time value takes part as a
    proxy: you can ask for its shape or dtype, do arithmetic on it, and return it.

        stages = tk.static_eval(max(d for d in range(1, 9) if K % d == 0))
    """
    _refuse_nesting("static_eval")
    return expr


def _check(condition: object, message: object = None) -> None:
    condition = reveal(condition)
    if isinstance(condition, Staged):
        raise TileTypeError(
            "the condition of static_assert() must be known at compile time",
            hint="`assert` checks a condition at run time",
        )
    if not isinstance(condition, bool | np.bool_):
        raise TileTypeError(f"static_assert() needs a bool condition, not {describe(condition)}")
    if not condition:
        text = "" if message is None else str(message)
        raise TileStaticAssertionError("Static assertion failed" + (f": {text}" if text else ""))


@_keyword(_check, stops_if_true=True)
def static_assert(condition: object, message: object = None, /) -> None:
    """Stop the compilation with a `TileStaticAssertionError` unless `condition` is True.

    Both arguments are evaluated as by `static_eval`, and `message` only if the assertion fails.

        tk.static_assert(a.dtype == b.dtype, f"cannot mix {a.dtype} and {b.dtype}")
    """
    _refuse_nesting("static_assert")
    _check(condition, message)


def _expand(iterable: Any) -> StaticItems:
    try:
        if isinstance(iterable, Staged):
            raise TypeError
        iterator = iter(iterable)
    except TypeError:
        raise TileTypeError(f"static_iter() cannot iterate over {describe(iterable)}") from None
    if type(iterable) not in (tuple, list, dict) and not context().host.is_closed(iterable):
        context().dependencies.give_up()
    items = tuple(itertools.islice(iterator, MAX_UNROLLED_ITEMS + 1))
    if len(items) > MAX_UNROLLED_ITEMS:
        raise TileStaticEvalError(
            f"static_iter() unrolls at most {MAX_UNROLLED_ITEMS} iterations",
            hint="loop over `range`, which is not unrolled",
        )
    try:
        return StaticItems(tuple(map(_admit, items)))
    except TileTypeError as error:
        raise TileStaticEvalError(error.message, hint=error.hint) from None


@_keyword(_expand)
def static_iter(iterable: Iterable[T]) -> Iterable[T]:
    """Unroll a `for` loop over `iterable`, which is evaluated as by `static_eval`.

    In each copy of the body the loop variable is a constant, which can index a tuple.

        for i in tk.static_iter(range(4)):
            parts += (tk.load(x, (i,), (16,)),)
    """
    return iterable


def _raise(exception: object) -> NoReturn:
    if isinstance(exception, type) and issubclass(exception, BaseException):
        exception = exception()
    if not isinstance(exception, BaseException):
        raise TileTypeError(f"static_exception() needs an exception, not {describe(exception)}")
    message = f"the kernel raised {type(exception).__name__} at compile time: {exception}"
    raise StaticException(message) from exception


@_keyword(_raise)
def static_exception(exc: T, /) -> T:
    """Make a `raise` stop the compilation, with a `StaticException` whose cause is `exc`.

    It does so if the compiler reaches it, which it does in both arms of a run-time `if`.

        if x.ndim != 2:
            raise tk.static_exception(ValueError(f"expected a matrix, not {x}"))
    """
    return exc


def ensure_constant(value: T, /) -> T:
    """Give `value`, or raise a `TileStaticAssertionError` if it is not known at compile time."""
    if not is_constant(value):
        raise TileStaticAssertionError(f"{describe(value)} is not a compile-time constant")
    return value
