"""Streams and events. On the CPU target a launch is complete on return, so they only keep time."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tilekit.runtime import target
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device, bindings, call
from tilekit.runtime.gpu.streams import LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM, stream_handle
from tilekit.simt.host import callbacks
from tilekit.usage_errors import LaunchError, UsageTypeError, UsageValueError


def is_available() -> bool:
    """Whether kernels run on a GPU. Without one they still run, on the CPU target."""
    return target.uses_gpu()


def current_device() -> Device | None:
    return driver.current_device() if is_available() else None


def synchronize() -> None:
    """Wait for all work on the current device."""
    call_on(current_device(), "cuCtxSynchronize")
    callbacks.release_finished()


def call_on(device: Device | None, name: str, *args: Any) -> Any:
    """Call a driver function in the context of `device`. On the CPU target, do nothing."""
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
        call_on(device, query, handle)
    except driver.DriverError as error:
        if error.code != "CUDA_ERROR_NOT_READY":
            raise
        return False
    return True


def interface_stream(device: Device, handle: int) -> int | None:
    """The stream that `__cuda_array_interface__` names, or None if there is nothing to wait for."""
    if handle:
        return handle
    with driver.beside_graph_capture():
        return None if _is_complete(device, "cuStreamQuery", LEGACY_STREAM) else LEGACY_STREAM


class Stream:
    """A queue of work on the current device."""

    def __init__(self, handle: int | None = None):
        """Make a new stream, or stand for an existing one."""
        self.device, self.external = current_device(), (handle or 0) > PER_THREAD_STREAM
        if handle is None and self.device is not None:
            handle = int(call_on(self.device, "cuStreamCreate", 0))
            release_with(self, self.device, "cuStreamDestroy", handle)
        self.cuda_stream = self.handle = handle or NULL_STREAM

    def __repr__(self) -> str:
        return f"<stream {self.cuda_stream:#x}>"

    def __int__(self) -> int:
        return self.cuda_stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def synchronize(self) -> None:
        """Wait for the work that is queued."""
        call_on(self.device, "cuStreamSynchronize", self.cuda_stream)
        callbacks.release_finished()

    @contextmanager
    def auto_synchronize(self) -> Iterator[Stream]:
        """Wait for the stream at the end of a `with` block."""
        yield self
        self.synchronize()

    def query(self) -> bool:
        """Whether all the queued work is complete."""
        return _is_complete(self.device, "cuStreamQuery", self.cuda_stream)

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: Any = None) -> None:
        """Call `callback(stream, status, arg)` after the queued work, and before any later work.

        `status` is 0 unless that work failed. The call comes from a thread of the driver's, so it
        must not use the GPU.
        """
        callbacks.enqueue(self.device, self.cuda_stream, lambda status: callback(self, status, arg))

    def async_done(self) -> Any:
        """An asyncio future that gives this stream once the queued work is complete."""
        import asyncio

        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def settle(status: int) -> None:
            if future.cancelled():
                return
            if status:
                future.set_exception(LaunchError(f"work on {self} failed with CUDA error {status}"))
            else:
                future.set_result(self)

        self.add_callback(lambda _, status, __: loop.call_soon_threadsafe(settle, status))
        return future


class Event:
    """A point in a stream's work."""

    def __init__(self, timing: bool = True):
        self.device, self.timing = current_device(), timing
        self._recorded_at: float | None = None
        self.handle = None
        if self.device is not None:
            flags = 0 if timing else bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING
            self.handle = call_on(self.device, "cuEventCreate", flags)
            release_with(self, self.device, "cuEventDestroy", self.handle)

    def record(self, stream: Any = None) -> None:
        """Mark the end of the work that is now queued on `stream`."""
        call_on(self.device, "cuEventRecord", self.handle, stream_handle(stream) or NULL_STREAM)
        self._recorded_at = time.perf_counter()

    def query(self) -> bool:
        """Whether the marked work is complete."""
        return _is_complete(self.device, "cuEventQuery", self.handle)

    def synchronize(self) -> None:
        """Wait for the marked work."""
        call_on(self.device, "cuEventSynchronize", self.handle)

    def wait(self, stream: Any = None) -> None:
        """Make later work on `stream` wait for the marked work."""
        waiting = stream_handle(stream) or NULL_STREAM
        call_on(self.device, "cuStreamWaitEvent", waiting, self.handle, 0)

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
    if not isinstance(ptr, int):
        raise UsageTypeError(f"the handle of a stream is an int, not {ptr!r}")
    return Stream(ptr)


def event(timing: bool = True) -> Event:
    """A new event."""
    return Event(timing)


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """The milliseconds between two recorded events."""
    return evtstart.elapsed_time(evtend)
