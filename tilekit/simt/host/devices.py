"""Devices and their contexts. The CPU target stands in for one device."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple, ParamSpec, TypeVar

from tilekit.arch import WARP
from tilekit.runtime import target
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device
from tilekit.simt.host.allocations import allocator_of
from tilekit.simt.host.streams import call_on, current_device, is_available, synchronize
from tilekit.usage_errors import UsageValueError

P = ParamSpec("P")
R = TypeVar("R")

# What the CPU target answers, by the driver's name for each attribute.
_CPU_ATTRIBUTES = {
    "CAN_MAP_HOST_MEMORY": 1,
    "CLOCK_RATE": 1_000_000,
    "COOPERATIVE_LAUNCH": 1,
    "MANAGED_MEMORY": 1,
    "MAX_BLOCK_DIM_X": 1024,
    "MAX_BLOCK_DIM_Y": 1024,
    "MAX_BLOCK_DIM_Z": 64,
    "MAX_GRID_DIM_X": 2**31 - 1,
    "MAX_GRID_DIM_Y": 65535,
    "MAX_GRID_DIM_Z": 65535,
    "MAX_REGISTERS_PER_BLOCK": 65536,
    "MAX_SHARED_MEMORY_PER_BLOCK": 48 * 1024,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MULTIPROCESSOR_COUNT": 1,
    "PCI_BUS_ID": 0,
    "PCI_DEVICE_ID": 0,
    "TOTAL_CONSTANT_MEMORY": 64 * 1024,
    "WARP_SIZE": WARP,
}


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes."""

    free: int
    total: int


class DeviceInfo:
    """A device, which is the current one inside `with`.

    The driver's attributes go by their names, such as `WARP_SIZE`.
    """

    supports_float16 = supports_bfloat16 = True

    def __init__(self, device: Device | None):
        self._device = device
        self.id = device.ordinal if device else 0
        self.name = device.name if device else "CPU target"
        capability = device.capability if device else target.current_target().arch.capability
        self.compute_capability = divmod(capability, 10)

    def __repr__(self) -> str:
        return f"<device {self.id}: {self.name}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceInfo) and self._device is other._device

    def __hash__(self) -> int:
        return self.id

    def __getattr__(self, name: str) -> int:
        if name.isupper() and self._device:
            # Numba keeps an older spelling of one attribute.
            return int(self._device.attribute(name.replace("MULTI_PROCESSOR", "MULTIPROCESSOR")))
        if name in _CPU_ATTRIBUTES:
            return _CPU_ATTRIBUTES[name]
        raise AttributeError(f"the device has no attribute {name!r}")

    def __enter__(self) -> None:
        Context(self._device).push()

    def __exit__(self, *exception: object) -> None:
        Context(self._device).pop()

    @property
    def uuid(self) -> str:
        """The name that `nvidia-smi -L` shows."""
        bits = driver.call("cuDeviceGetUuid", self._device.handle).bytes if self._device else None
        return f"GPU-{uuid.UUID(bytes=bits or bytes(16))}"

    def get_primary_context(self) -> Context:
        return Context(self._device)

    def reset(self) -> None:
        """The same as its context's `reset`."""
        Context(self._device).reset()


class Context:
    """A device's primary context, which torch, CuPy and JAX use too."""

    def __init__(self, device: Device | None):
        self._device, self.device = device, DeviceInfo(device)
        self.handle = int(device.context) if device else 0
        self.deallocations = SimpleNamespace(clear=self._release_unused)
        self.memory_manager = SimpleNamespace(deallocations=self.deallocations)

    def __repr__(self) -> str:
        return f"<context of device {self.device.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and self._device is other._device

    def __hash__(self) -> int:
        return self.handle

    def push(self) -> None:
        """Make this the thread's context until `pop`."""
        if self._device:
            driver.call("cuCtxPushCurrent", self._device.context)

    def pop(self) -> None:
        if self._device:
            driver.call("cuCtxPopCurrent")

    def synchronize(self) -> None:
        """Wait for all work on the device."""
        call_on(self._device, "cuCtxSynchronize")

    def get_memory_info(self) -> MemoryInfo:
        """The free and the total memory. On the CPU target they are the host's."""
        if self._device is None:
            total = os.sysconf("SC_PHYS_PAGES")
            free = os.sysconf("SC_AVPHYS_PAGES") if "SC_AVPHYS_PAGES" in os.sysconf_names else total
            return MemoryInfo(*(pages * os.sysconf("SC_PAGE_SIZE") for pages in (free, total)))
        self._release_unused()
        return MemoryInfo(*call_on(self._device, "cuMemGetInfo"))

    def reset(self) -> None:
        """Wait for all work, and free the memory of dropped arrays. Other arrays stay valid."""
        self.synchronize()
        self._release_unused()

    def _release_unused(self) -> None:
        if self._device:
            allocator_of(self._device).clear()


class DeviceList(Sequence[DeviceInfo]):
    """Every device, by its number."""

    def __repr__(self) -> str:
        return ", ".join(map(repr, self))

    def __len__(self) -> int:
        return driver.call("cuDeviceGetCount") if is_available() else 1

    def __getitem__(self, number: Any) -> Any:
        if isinstance(ordinal := range(len(self))[number], range):
            return [self[each] for each in ordinal]
        return DeviceInfo(driver.device(ordinal) if is_available() else None)

    @property
    def current(self) -> DeviceInfo:
        return get_current_device()

    @property
    def lst(self) -> list[DeviceInfo]:
        return list(self)


gpus = DeviceList()


def list_devices() -> DeviceList:
    """The same as `gpus`."""
    return gpus


def get_current_device() -> DeviceInfo:
    """The device of this thread's context, or a stand-in on the CPU target."""
    return DeviceInfo(current_device())


def current_context(devnum: int | None = None) -> Context:
    """The context of the current device, once `devnum`, if given, has been selected."""
    if devnum is not None:
        select_device(devnum)
    return Context(current_device())


def select_device(device_id: int) -> DeviceInfo:
    """Make a device the one on which this thread makes arrays and streams."""
    if device_id not in range(len(gpus)):
        raise UsageValueError(f"there is no device {device_id!r}", hint=f"there are {gpus}")
    if is_available():
        driver.call("cuCtxSetCurrent", driver.device(int(device_id)).context)
    return gpus[int(device_id)]


def close() -> None:
    """Reset the current context. It is not destroyed, since other libraries share it."""
    current_context().reset()


def detect() -> bool:
    """Print a list of the devices, and say whether kernels can run."""
    print(f"Found {len(gpus) if is_available() else 0} CUDA devices")
    for device in gpus:
        major, minor = device.compute_capability
        print(f"id {device.id}: {device.name}, compute capability {major}.{minor}")
    return any(device.compute_capability >= (8, 0) for device in gpus)


def cuda_error() -> str | None:
    """Why no GPU can be used, or None."""
    return driver.why_no_gpu()


def is_supported_version() -> bool:
    """True, since a driver that is too old is an error."""
    return True


def is_float16_supported() -> bool:
    """True: every target has float16."""
    return True


def is_bfloat16_supported() -> bool:
    """True: every target has bfloat16."""
    return True


def is_fp8_supported() -> bool:
    """Whether the current device converts float8 in hardware."""
    return get_current_device().compute_capability >= (8, 9)


def require_context(function: Callable[P, R]) -> Callable[P, R]:
    """A decorator that runs `function` with a context, for its own calls of the driver."""

    @functools.wraps(function)
    def in_context(*args: P.args, **kwargs: P.kwargs) -> R:
        with get_current_device():
            return function(*args, **kwargs)

    return in_context


def defer_cleanup() -> AbstractContextManager[None]:
    """Does nothing: dropped arrays are always freed in batches."""
    return nullcontext()


def profile_start() -> None:
    """Have an attached profiler begin to record."""
    call_on(current_device(), "cuProfilerStart")


def profile_stop() -> None:
    """Have an attached profiler stop recording, once the queued work is complete."""
    synchronize()
    call_on(current_device(), "cuProfilerStop")


@contextmanager
def profiling() -> Iterator[None]:
    """Have an attached profiler record a `with` block."""
    profile_start()
    try:
        yield
    finally:
        profile_stop()
