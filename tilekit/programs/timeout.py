"""A limit on how long a compilation may take."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tilekit.errors import TileCompilerTimeoutError
from tilekit.usage_errors import UsageValueError

R = TypeVar("R")

_limit: ContextVar[float | None] = ContextVar("compiler_timeout", default=None)


@contextmanager
def compiler_timeout(timeout_sec: float | None) -> Iterator[None]:
    """Raise `TileCompilerTimeoutError` if a compilation inside the block takes too long.

    The limit holds for this thread, and None lifts it. LLVM cannot be interrupted, so the
    compilation goes on in the background, and a later launch may use its result.
    """
    if timeout_sec is not None and not timeout_sec > 0:
        raise UsageValueError(f"the timeout must be a positive number, not {timeout_sec!r}")
    token = _limit.set(timeout_sec)
    try:
        yield
    finally:
        _limit.reset(token)


def within_timeout(name: str, work: Callable[[], R]) -> R:
    if (limit := _limit.get()) is None:
        return work()
    from concurrent.futures import ThreadPoolExecutor

    executor = ThreadPoolExecutor(1, "tilekit-compile")
    try:
        return executor.submit(work).result(min(limit, threading.TIMEOUT_MAX))
    except TimeoutError:
        message = f"compiling {name} took longer than {limit} s"
        raise TileCompilerTimeoutError(message, hint="use smaller tiles, or unroll less") from None
    finally:
        executor.shutdown(wait=False)
