"""Has the driver call Python functions in the order of a stream."""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
from collections.abc import Callable
from typing import Any

from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device

Callback = Callable[[int], object]

_numbers = itertools.count(1)
_waiting: dict[int, tuple[Device, Callback]] = {}
# Dropping a callback may free its arrays and stream, which the driver's own thread must not do.
_finished: list[Callback] = []


def enqueue(device: Device | None, stream: int, callback: Callback) -> None:
    """Call `callback(status)` after the work that is now queued on `stream`."""
    if device is None:
        callback(0)
        return
    release_finished()
    number = next(_numbers)
    _waiting[number] = device, callback
    try:
        with device.activated():
            entry = driver.bindings().CUstreamCallback(ctypes.cast(_entry(), ctypes.c_void_p).value)
            driver.call("cuStreamAddCallback", stream, entry, number, 0)
    except BaseException:
        del _waiting[number]
        raise


def release_finished() -> None:
    _finished.clear()


@functools.cache
def _entry() -> Any:
    atexit.register(_wait_for_all)
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(_run)


def _run(stream: int, status: int, number: int) -> None:
    _, callback = _waiting[number]
    try:
        callback(status)  # ctypes prints any exception.
    finally:
        _finished.append(_waiting.pop(number)[1])


def _wait_for_all() -> None:
    """A call into an interpreter that has shut down would crash the process."""
    for device in {device for device, _ in list(_waiting.values()) if not driver.is_forked()}:
        with device.activated():
            driver.bindings().cuCtxSynchronize()
