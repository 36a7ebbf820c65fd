"""The CUDA driver: checked calls, and each device with its primary context."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tilekit.usage_errors import LaunchError, OutOfMemoryError, UsageValueError

_OLDEST_DRIVER = 12000
_POOL_RESERVE = 64 << 20  # Bytes of scratch memory that stay allocated between launches.

_FORK_MESSAGE = "CUDA cannot be used in a process that was forked after CUDA had started"
_FORK_HINT = "start workers with the 'spawn' or 'forkserver' method of multiprocessing"
_HINTS = {
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the NVIDIA driver is too old for this kernel: update it",
    "CUDA_ERROR_INVALID_HANDLE": "check that the stream is alive, and on the arrays' device",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "an earlier kernel made a bad access: find it with debug=True",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "use fewer threads in a block, or set max_registers",
}

_is_forked = False


failure_observers: list[Callable[[], None]] = []  # Each is called when a driver call fails.


class DriverError(LaunchError):
    """A driver call failed. `code` is the name of its result."""

    code = ""


@functools.cache
def bindings() -> Any:
    """The module `cuda.bindings.driver`, which is slow to import."""
    from cuda.bindings import driver

    return driver


def is_forked() -> bool:
    """Whether the driver's state belongs to a parent process."""
    return _is_forked


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


def call(name: str, *args: Any) -> Any:
    """Call a driver function, and give its result or the list of its results."""
    if is_forked():
        raise LaunchError(_FORK_MESSAGE, hint=_FORK_HINT)
    status, *results = getattr(bindings(), name)(*args)
    if status:
        raise _failure(name, status)
    return results[0] if len(results) == 1 else results


def _failure(name: str, status: Any) -> LaunchError:
    for observer in failure_observers:
        observer()
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        return OutOfMemoryError(f"the GPU is out of memory ({name})")
    _, description = bindings().cuGetErrorString(status)
    message = f"{name} failed with {status.name}: {(description or b'unknown error').decode()}"
    error = DriverError(message, hint=_HINTS.get(status.name))
    error.code = status.name
    return error


@functools.cache
def why_no_gpu() -> str | None:
    """Start the driver, or say why this machine has no GPU. One that is unusable is an error."""
    try:
        bindings()
    except ImportError:
        return "cuda-bindings is not installed"
    try:
        version = call("cuDriverGetVersion")
        call("cuInit", 0)
    except DriverError as error:
        if error.code in ("CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"):
            return "the NVIDIA driver sees no GPU"
        if error.code == "CUDA_ERROR_NOT_INITIALIZED":  # Another library started it in the parent.
            raise LaunchError(_FORK_MESSAGE, hint=_FORK_HINT) from None
        raise
    except OutOfMemoryError:
        raise
    except RuntimeError as error:
        # The bindings' releases share no class of error for this. They name either the library that
        # they cannot load, or a function that the library lacks because it is older than CUDA 12.
        if not re.search(r"\bcu(GetProcAddress|DriverGetVersion|Init)", str(error)):
            return "there is no NVIDIA driver"
        version = 0
    if version < _OLDEST_DRIVER:
        message = "the NVIDIA driver is too old: tilekit needs one for CUDA 12.0 or later"
        raise LaunchError(message, hint="update the driver, or set TILEKIT_TARGET=cpu")
    os.register_at_fork(after_in_child=_note_fork)
    return None


def require_gpu(purpose: str) -> None:
    if reason := why_no_gpu():
        raise LaunchError(f"{purpose} needs a GPU, but {reason}")


class Device:
    """One GPU. tilekit works in its primary context, as torch, CuPy and JAX do."""

    def __init__(self, ordinal: int):
        self.ordinal = ordinal
        self.handle = call("cuDeviceGet", ordinal)
        major = self.attribute("COMPUTE_CAPABILITY_MAJOR")
        self.capability = 10 * major + self.attribute("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = self.attribute("MULTIPROCESSOR_COUNT")
        self.shared_limit = self.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")

    def attribute(self, name: str) -> int:
        attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call("cuDeviceGetAttribute", attribute, self.handle)

    @property
    def name(self) -> str:
        return call("cuDeviceGetName", 256, self.handle).partition(b"\0")[0].decode()

    @functools.cached_property
    def context(self) -> Any:
        return call("cuDevicePrimaryCtxRetain", self.handle)

    @functools.cached_property
    def pool(self) -> Any:
        """Scratch memory that is allocated and freed in stream order."""
        api = bindings()
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = call("cuMemPoolCreate", properties)
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(_POOL_RESERVE))
        return pool

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Make this device's context current, and then restore the thread's own."""
        call("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            bindings().cuCtxPopCurrent()


_devices: dict[int, Device] = {}


def device(ordinal: int) -> Device:
    """The one object for a GPU. `functools.cache` could give two threads different ones."""
    if ordinal not in _devices:
        require_gpu("a device array")
        _devices.setdefault(ordinal, Device(ordinal))
    return _devices[ordinal]


def current_device() -> Device:
    """The device of this thread's context, or else the first."""
    return device(int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0)


def function_address(name: str) -> int:
    """Where native code finds a driver function, in the form that it had in CUDA 12.0."""
    address, _ = call("cuGetProcAddress", name.encode(), _OLDEST_DRIVER, 0)
    return int(address)


def timing_event(cleanup: ExitStack) -> Any:
    """A new event, which lives as long as `cleanup`."""
    event = call("cuEventCreate", 0)
    cleanup.callback(bindings().cuEventDestroy, event)
    return event


def elapsed_milliseconds(start: Any, end: Any) -> float:
    """The time between two events. CUDA 13's binding of this call needs a driver for 12.8."""
    name, result = "cuEventElapsedTime", ctypes.c_float()
    function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(function_address(name))
    if status := function(ctypes.byref(result), int(start), int(end)):
        raise _failure(name, bindings().CUresult(status))
    return result.value


def device_of_pointer(pointer: int) -> int:
    require_gpu("a device array")
    attribute = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    try:
        return int(call("cuPointerGetAttribute", attribute, pointer))
    except DriverError as error:
        if error.code != "CUDA_ERROR_INVALID_VALUE":
            raise
        raise UsageValueError(f"no GPU has memory at its address, {pointer:#x}") from None


@contextmanager
def private_stream() -> Iterator[Any]:
    """A stream that waits for no other. Its work is complete afterwards."""
    stream = call("cuStreamCreate", bindings().CUstream_flags.CU_STREAM_NON_BLOCKING)
    try:
        yield stream
        call("cuStreamSynchronize", stream)
    finally:
        bindings().cuStreamDestroy(stream)


@contextmanager
def beside_graph_capture() -> Iterator[None]:
    """Allow calls that a graph capture in progress would count as errors, such as a free."""
    relaxed = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        bindings().cuThreadExchangeStreamCaptureMode(previous)
