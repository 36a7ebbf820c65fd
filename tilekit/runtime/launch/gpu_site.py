"""Launches on a GPU."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilekit.ir.types import TENSOR_MAP_BYTES, BoundMap
from tilekit.programs.description import posts_prints
from tilekit.programs.target import CUDA
from tilekit.runtime.arguments.array_view import ArrayView, overlapping_runs
from tilekit.runtime.gpu import streams, transfers
from tilekit.runtime.gpu.driver import Device, bindings, call
from tilekit.runtime.gpu.list_tables import ListTable, list_table
from tilekit.runtime.gpu.tensor_maps import encode_tensor_map
from tilekit.runtime.launch import modules
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launch.loaded import Loaded
from tilekit.runtime.launch.modules import DeviceExecutable
from tilekit.runtime.launch.site import SLOT_BYTES, Site, pack_parameters
from tilekit.usage_errors import LaunchError

_ALLOCATION_ALIGNMENT = 256

_lent_to_graphs: list[object] = []


class DriverLaunch(NamedTuple):
    """The arguments of `cuLaunchKernelEx`, and what they were made from."""

    configuration: Configuration
    maps: list[BoundMap]
    config: Any
    buffer: bytes  # The tensor maps, and then a slot for each other parameter.
    offsets: list[int]  # Where in the buffer each of the kernel's parameters is.


class DeviceSite(Site):
    """Device arrays are used in place, and host arrays through copies."""

    executable: DeviceExecutable
    device: Device
    on_gpu = True
    started: DriverLaunch

    def __init__(self, executable: DeviceExecutable, stream: int, other_streams: set[int]):
        self.executable, self.device, self.stream = executable, executable.device, stream
        self.tables: list[ListTable] = []
        self._other_streams = other_streams
        self._allocations: list[Any] = []
        self._shifts: dict[ArrayView, int] = {}  # From each host array to its copy.
        self._waits = False

    @staticmethod
    @contextmanager
    def open(loaded: Loaded, device: Device, stream: int, others: set[int]) -> Iterator[DeviceSite]:
        """Prepare a launch on `stream`, in order with the work on the streams in `others`."""
        with device.activated():
            if posts_prints(loaded.code.program(CUDA).output) and streams.is_capturing(stream):
                loaded = loaded.printing_unwatched
            if modules.has_dropped_modules(device) and not loaded.is_on(device):
                if not streams.is_capturing(stream):
                    modules.unload_dropped_modules(device)
            executable = loaded.executable(device)
            assert isinstance(executable, DeviceExecutable)
            site = DeviceSite(executable, stream, others)
            try:
                yield site
            finally:
                for allocation in site._allocations:
                    # Unchecked, so as not to hide the error of a kernel that broke the context.
                    bindings().cuMemFreeAsync(allocation, stream)

    def allocate(self, size: int) -> int:
        pool = self.device.pool
        self._allocations.append(call("cuMemAllocFromPoolAsync", max(size, 1), pool, self.stream))
        return int(self._allocations[-1])

    def write(self, address: int, data: bytes) -> None:
        # The driver has read pageable memory by the time that the call returns.
        call("cuMemcpyHtoDAsync", address, data, len(data), self.stream)

    def read(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        if size:
            call("cuMemcpyDtoHAsync", data, address, size, self.stream)
        self.synchronize()
        return bytes(data)

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.stream)

    def in_graph_capture(self) -> bool:
        return streams.is_capturing(self.stream)

    def place(self, views: Sequence[ArrayView]) -> Mapping[ArrayView, int]:
        on_host = [view for view in views if view.device is None and not view.is_empty]
        if on_host and self.in_graph_capture():
            message = "a launch on host arrays cannot be captured in a CUDA graph"
            raise LaunchError(message, hint="copy them to the GPU first, with to_device")
        self._waits = bool(on_host) or any(view.needs_completion for view in views)
        if self._waits and self.in_graph_capture():
            # Nothing runs yet, and waiting would end the capture. The graph may run at any time,
            # so arrays borrowed from other libraries must stay alive, as the code must.
            self._waits = False
            _lent_to_graphs.extend(view.owner for view in views if view.needs_completion)
        for other in self._other_streams:
            streams.wait_for(self.stream, other)
        for run in overlapping_runs(on_host):
            low = run[0].byte_range[0]
            low -= low % _ALLOCATION_ALIGNMENT  # The copies are then aligned as the arrays are.
            shift = self.allocate(max(view.byte_range[1] for view in run) - low) - low
            for view in run:
                transfers.upload(view, shift, self.stream)
                self._shifts[view] = shift
        return {view: view.pointer + self._shifts.get(view, 0) for view in views}

    def place_table(self, contents: bytes) -> int:
        if self.in_graph_capture():  # A graph would outlive the table.
            message = "a launch with a list of arrays cannot be captured in a CUDA graph"
            raise LaunchError(message, hint="pass the arrays in a tuple")
        self.tables.append(list_table(self.device, contents))
        return self.tables[-1].address

    def start(self, configuration: Configuration, values: Mapping[str, int]) -> None:
        program = self.executable.program
        bound_maps = [map.bind(values) for map in program.tensor_maps]
        maps = b"".join(map(encode_tensor_map, bound_maps))
        buffer = maps + pack_parameters(program, configuration.grid, values)
        offsets = list(range(len(maps), len(buffer), SLOT_BYTES))
        count = len(program.parameters)
        offsets[count:count] = range(0, len(maps), TENSOR_MAP_BYTES)
        config = self.executable.launch_config(configuration)
        config.hStream = self.stream
        memory = ctypes.create_string_buffer(buffer)
        base = ctypes.addressof(memory)
        pointers = (ctypes.c_void_p * len(offsets))(*(base + offset for offset in offsets))
        if self.in_graph_capture():
            self.executable.keep_loaded()
        call("cuLaunchKernelEx", config, self.executable.function, ctypes.addressof(pointers), 0)
        self.started = DriverLaunch(configuration, bound_maps, config, buffer, offsets)

    def collect(self, written: Sequence[ArrayView]) -> None:
        for other in self._other_streams:
            streams.wait_for(other, self.stream)
        for view in written:
            if view in self._shifts:
                transfers.download(view, self._shifts[view], self.stream)
        if self._waits:
            self.synchronize()
