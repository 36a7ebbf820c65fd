"""CUDA streams, which the runtime holds as integer handles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device
from tilekit.usage_errors import LaunchError, UsageTypeError

NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM = 0, 1, 2


def stream_handle(stream: Any) -> int | None:
    """The handle of a torch, CuPy, Numba or cuda.core stream, or of a raw one."""
    if stream is None:
        return None
    if type(stream) is int and 0 <= stream < 1 << 64:
        return stream
    if attribute := handle_attribute(stream):
        return getattr(stream, attribute)
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return int((protocol() if callable(protocol) else protocol)[1])
    match type(stream).__name__:
        case "CUstream" | "cudaStream_t":
            return int(stream)
        case "c_void_p":
            return stream.value or NULL_STREAM
    hint = "pass None, a handle, or a stream of torch, CuPy or Numba"
    raise UsageTypeError(f"{stream!r} is not a CUDA stream", hint=hint)


def handle_attribute(stream: Any) -> str | None:
    """The attribute in which a stream of torch or CuPy has its handle."""
    return next((n for n in ("cuda_stream", "ptr") if type(getattr(stream, n, None)) is int), None)


def device_of_stream(stream: int | None) -> Device:
    """The device that `stream` belongs to. The default streams belong to the current one."""
    if stream in (None, NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM):
        return driver.current_device()
    driver.call("cuCtxPushCurrent", driver.call("cuStreamGetCtx", stream))
    try:
        return driver.current_device()
    finally:
        driver.call("cuCtxPopCurrent")


def is_same_stream(first: int, second: int) -> bool:
    return (first or LEGACY_STREAM) == (second or LEGACY_STREAM)


def is_capturing(stream: int) -> bool:
    """Whether work on `stream` is being recorded in a CUDA graph."""
    return bool(driver.call("cuStreamIsCapturing", stream))


def choose_stream(given: int | None, involved: Sequence[int]) -> tuple[int, set[int]]:
    """The stream for a launch on arrays whose libraries use `involved`, and those to wait for.

    If one is being captured, the launch belongs in its graph, whichever array comes first. A graph
    cannot wait for a stream outside it, and need not: nothing runs until the graph is launched.
    """
    stream = next(iter(involved), NULL_STREAM) if given is None else given
    if any(not is_same_stream(other, stream) for other in involved):
        candidates = dict.fromkeys([stream, *involved])
        # The driver cannot capture the default stream, and may refuse to be asked about it.
        captured = [s for s in candidates if s > LEGACY_STREAM and is_capturing(s)]
        if captured and given in (None, captured[0]):
            stream, involved = captured[0], captured
        elif captured:
            message = "an array's stream is being captured in a CUDA graph, but not the launch's"
            raise LaunchError(message, hint="launch on the captured stream, or on None")
    return stream, {other for other in involved if not is_same_stream(other, stream)}


def wait_for(stream: int, earlier: int) -> None:
    """Make `stream` wait for the work now queued on `earlier`, without blocking the host."""
    event = driver.call("cuEventCreate", driver.bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        driver.call("cuEventRecord", event, earlier)
        driver.call("cuStreamWaitEvent", stream, event, 0)
    finally:
        driver.call("cuEventDestroy", event)
