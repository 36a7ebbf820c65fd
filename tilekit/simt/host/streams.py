"""Streams and events. On the CPU target a launch is complete on return, so they only keep time."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilekit.runtime import target
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device, bindings, call
from tilekit.runtime.gpu.streams import LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM, stream_handle
from tilekit.usage_errors import UsageValueError


def is_available() -> bool:
    """Whether kernels run on a GPU. Without one they still run, on the CPU target."""
    return target.uses_gpu()


def current_device() -> Device | None:
    return driver.current_device() if is_available() else None


def synchronize() -> None:
    """Wait for all work on the current device."""
    _call_on(current_device(), "cuCtxSynchronize")


def _call_on(device: Device | None, name: str, *args: Any) -> Any:
    if device is None:
        return None
    with device.activated():
        return call(name, *args)


def release_with(owner: object, device: Device, function: str, handle: Any) -> None:
    """Call a driver function on `handle` when `owner` is dropped."""

    def release() -> None:
        if not driver.is_forked():
            with device.activated(), driver.beside_graph_capture():
                # The status is ignored: if the context is broken, a launch reports that.
                getattr(bindings(), function)(handle)

    weakref.finalize(owner, release).atexit = False


def _is_complete(device: Device | None, query: str, handle: Any) -> bool:
    try:
        _call_on(device, query, handle)
    except driver.DriverError as error:
        if error.code != "CUDA_ERROR_NOT_READY":
            raise
        return False
    return True


class Stream:
    """A queue of work on the current device."""

    def __init__(self, handle: int | None = None):
        """Make a new stream, or stand for an existing one."""
        self.device = current_device()
        if handle is None and self.device is not None:
            handle = int(_call_on(self.device, "cuStreamCreate", 0))
            release_with(self, self.device, "cuStreamDestroy", handle)
        self.cuda_stream = handle or NULL_STREAM

    def __repr__(self) -> str:
        return f"<stream {self.cuda_stream:#x}>"

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def synchronize(self) -> None:
        """Wait for the work that is queued."""
        _call_on(self.device, "cuStreamSynchronize", self.cuda_stream)

    @contextmanager
    def auto_synchronize(self) -> Iterator[Stream]:
        """Wait for the stream at the end of a `with` block."""
        yield self
        self.synchronize()


class Event:
    """A point in a stream's work."""

    def __init__(self, timing: bool = True):
        self.device, self.timing = current_device(), timing
        self._recorded_at: float | None = None
        self.handle = None
        if self.device is not None:
            flags = 0 if timing else bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING
            self.handle = _call_on(self.device, "cuEventCreate", flags)
            release_with(self, self.device, "cuEventDestroy", self.handle)

    def record(self, stream: Any = None) -> None:
        """Mark the end of the work that is now queued on `stream`."""
        _call_on(self.device, "cuEventRecord", self.handle, stream_handle(stream) or NULL_STREAM)
        self._recorded_at = time.perf_counter()

    def query(self) -> bool:
        """Whether the marked work is complete."""
        return _is_complete(self.device, "cuEventQuery", self.handle)

    def synchronize(self) -> None:
        """Wait for the marked work."""
        _call_on(self.device, "cuEventSynchronize", self.handle)

    def wait(self, stream: Any = None) -> None:
        """Make later work on `stream` wait for the marked work."""
        waiting = stream_handle(stream) or NULL_STREAM
        _call_on(self.device, "cuStreamWaitEvent", waiting, self.handle, 0)

    def elapsed_time(self, evtend: Event) -> float:
        """The milliseconds from this event to a later one, for which this waits."""
        start, end = self._recorded_at, evtend._recorded_at
        if start is None or end is None or not (self.timing and evtend.timing):
            raise UsageValueError("both events must have been made with timing, and recorded")
        if self.device is None:
            return 1000 * (end - start)
        self.synchronize()
        evtend.synchronize()
        with self.device.activated():
            return driver.elapsed_milliseconds(self.handle, evtend.handle)


def stream() -> Stream:
    """A new stream."""
    return Stream()


def default_stream() -> Stream:
    """The stream that work goes to when none is given."""
    return Stream(NULL_STREAM)


def legacy_default_stream() -> Stream:
    """The default stream that all host threads share."""
    return Stream(LEGACY_STREAM)


def per_thread_default_stream() -> Stream:
    """The default stream of whichever host thread uses it."""
    return Stream(PER_THREAD_STREAM)


def external_stream(ptr: int) -> Stream:
    """A stream that another library made, and must keep alive."""
    return Stream(ptr)


def event(timing: bool = True) -> Event:
    """A new event."""
    return Event(timing)


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """The milliseconds between two recorded events."""
    return evtstart.elapsed_time(evtend)
