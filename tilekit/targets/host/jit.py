"""Compiles a kernel's LLVM IR to object code, loads it, and launches it on the CPU."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import threading
from collections.abc import Sequence

import numpy as np

from tilekit.arch import WARP
from tilekit.ir.types import BoundMap
from tilekit.targets.host import toolchain
from tilekit.targets.host.device import Device
from tilekit.targets.host.faults import deadlock_error, fault_error
from tilekit.targets.host.formats import decoder
from tilekit.targets.host.padding import Padding
from tilekit.targets.host.services import Services
from tilekit.targets.host.sites import (
    KERNEL_SYMBOL,
    MMA,
    RAW,
    RECURSION,
    SITES_SYMBOL,
    decode_sites,
)
from tilekit.targets.host.state import MMA_FORMATS, STACK_HEADROOM, Event, Range
from tilekit.targets.host.tma import check_tensor_map
from tilekit.targets.host.toolchain import compile_object, fingerprint

__all__ = [
    "COOPERATIVE_THREADS",
    "RESIDENT_BLOCKS",
    "LoadedKernel",
    "Range",
    "compile_object",
    "fingerprint",
]

# How many blocks the simulated device holds. Few, so that persistent blocks loop more than once.
RESIDENT_BLOCKS = 4

# How many threads a cooperative launch may have. Each needs a stack, and all of them at once.
COOPERATIVE_THREADS = 1 << 15

# What a stack gains for a recursion. It is more than the largest frame, so the frame that oversteps
# a stack still lies inside the next.
_RECURSION_BYTES = 1 << 20

_MACHINE_LOCK = threading.Lock()
os.register_at_fork(  # A child must not inherit the lock from a thread that it does not have.
    before=_MACHINE_LOCK.acquire,
    after_in_parent=_MACHINE_LOCK.release,
    after_in_child=_MACHINE_LOCK.release,
)


class _Stacks:
    """The fibers' stacks. Launches reuse them, since touching fresh pages is slow."""

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)

    def reserve(self, size: int) -> int:
        if size > len(self.memory):
            self.memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        return ctypes.addressof(ctypes.c_char.from_buffer(self.memory))


_STACKS = _Stacks()


class LoadedKernel:
    """Object code from `compile_object`, linked into this process for as long as this lives."""

    def __init__(self, code: bytes):
        self._object = toolchain.LinkedObject(code, KERNEL_SYMBOL, toolchain.library().exports)
        self._sites = decode_sites(ctypes.string_at(self._object.address(SITES_SYMBOL)))
        formats = {name for site in self._sites if site.action == MMA for name in site.details}
        machine = toolchain.library().machine
        with _MACHINE_LOCK:
            # Called with True, a kernel only reports the size of its stack frame.
            ctypes.CFUNCTYPE(None, ctypes.c_bool)(self._object.entry)(True)
            frame_pages = math.ceil(machine.frame_bytes / mmap.PAGESIZE)
            self._stack_bytes = frame_pages * mmap.PAGESIZE + STACK_HEADROOM
            if any(site.action == RECURSION for site in self._sites):
                self._stack_bytes += _RECURSION_BYTES
            for name in formats:
                machine.decoders[list(MMA_FORMATS).index(name)] = decoder(name).ctypes.data

    def symbol_address(self, name: str) -> int:
        """The address of one of the module's external globals."""
        return self._object.address(name)

    def launch(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        parameters: bytes,
        tensor_maps: Sequence[BoundMap] = (),
        ranges: Sequence[Range] = (),
        cluster: int = 1,
    ) -> None:
        """Run a grid to its end, or raise a `TileError` for the first fault.

        `parameters` has eight bytes for each of the kernel's parameters, and then for each extent
        of the user's grid if the kernel is persistent. `ranges` are the global memory that it may
        touch.
        """
        for tensor_map in tensor_maps:
            check_tensor_map(tensor_map)
        machine = toolchain.library().machine
        slots = ctypes.create_string_buffer(parameters)
        arrays = (Range * len(ranges))(*ranges)
        with _MACHINE_LOCK, np.errstate(all="ignore"):
            machine.kernel, machine.parameters = self._object.entry, ctypes.addressof(slots)
            machine.nctaid[:], machine.ntid[:] = grid, block
            machine.cluster, machine.shared_bytes = cluster, shared_bytes
            machine.ranges, machine.range_count = ctypes.addressof(arrays), len(arrays)
            machine.last_range = machine.report_exit = machine.grid_barrier.arrived = 0
            machine.padded_threads = math.ceil(math.prod(block) / WARP) * WARP
            machine.stack_bytes = self._stack_bytes
            fibers = 1 + cluster * machine.padded_threads
            machine.stacks = _STACKS.reserve(fibers * self._stack_bytes)
            device = Device(machine, self._sites, ranges)
            padding = Padding(device)
            _run(device, tensor_maps, padding)
        padding.warn_if_used()


def _run(device: Device, tensor_maps: Sequence[BoundMap], padding: Padding) -> None:
    library = toolchain.library()
    services = Services(device, tensor_maps, padding)
    library.start()
    while (event := library.resume()) != Event.FINISHED:
        if event == Event.REQUEST:
            services.serve()
        elif event in (Event.TICK, Event.STALL):
            if not services.unblock() and event == Event.STALL:
                raise deadlock_error(device, services.mbarriers)
        elif event == Event.CLUSTER_EXITED:
            services.finish()
            services = Services(device, tensor_maps, padding)
        elif event == Event.OUTSIDE_ARRAYS and device.site_of(device.current).details == RAW:
            padding.redirect(fault_error(device, Event.OUTSIDE_ARRAYS))
        else:
            raise fault_error(device, Event(event))
