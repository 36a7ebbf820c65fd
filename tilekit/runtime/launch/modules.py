"""Loads PTX on a GPU, describes launches of it to the driver, and unloads it when dropped."""

from __future__ import annotations

import collections
import functools
import math
import weakref
from contextlib import suppress
from typing import Any

from tilekit.arch import PORTABLE_CLUSTER
from tilekit.programs.program import Program
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.compiler import load_module
from tilekit.runtime.gpu.driver import Device, bindings, call
from tilekit.runtime.launch.configuration import Configuration, Dim3
from tilekit.runtime.launch.site import Executable
from tilekit.runtime.output import buffer, mailbox
from tilekit.usage_errors import LaunchError, UsageValueError

# Modules that nothing refers to, though a kernel of theirs may still be running.
_dropped: dict[Device, list[Any]] = collections.defaultdict(list)
_in_graphs: set[DeviceExecutable] = set()


class DeviceExecutable(Executable):
    """A module in the primary context of `device`."""

    def __init__(self, program: Program, device: Device):
        if not program.runs_on(device.capability):
            message = (
                f"{program.symbol} was compiled for the target {program.target}, "
                f"and cannot run on the {device.name}, which is sm_{device.capability}"
            )
            raise LaunchError(message, hint="code for sm_80 runs on every later GPU")
        super().__init__(program)
        self.device = device
        with driver.beside_graph_capture():
            if program.output is not None:
                buffer.enlarge_driver_buffer()
            self.module = load_module(program)
            weakref.finalize(self, _dropped[device].append, self.module)
            if program.output and program.output.get("posts") and program.output["failures"]:
                mailbox.connect(self.module, program.output, device)
            self.function = call("cuModuleGetFunction", self.module, program.symbol.encode())
            # A thread kernel chooses its shared memory at each launch, so allow the most.
            self.shared_limit = device.shared_limit - self.attribute("SHARED_SIZE_BYTES")
            attribute = _function_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
            wanted = program.shared_bytes if program.threads else self.shared_limit
            call("cuFuncSetAttribute", self.function, attribute, min(wanted, self.shared_limit))
            if program.cluster > PORTABLE_CLUSTER:
                attribute = _function_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED")
                call("cuFuncSetAttribute", self.function, attribute, 1)
            self.most_threads = self.attribute("MAX_THREADS_PER_BLOCK")

    def symbol_address(self, name: str) -> int:
        address, _ = call("cuModuleGetGlobal", self.module, name.encode())
        return int(address)

    def keep_loaded(self) -> None:
        """Never unload the module: a CUDA graph refers to it, and may run at any later time."""
        _in_graphs.add(self)

    def launch_config(self, configuration: Configuration) -> Any:
        """A `CUlaunchConfig` that lacks only its stream."""
        program = self.program
        shared_bytes = configuration.shared_bytes_for(program, self.shared_limit)
        if configuration.fitted:
            query = "cuOccupancyMaxPotentialBlockSize"
            _, threads = call(query, self.function, None, shared_bytes, self.most_threads)
            configuration = configuration.in_blocks_of(threads)
        grid, block = configuration.grid, configuration.block_for(program)
        if math.prod(block) > self.most_threads:
            message = f"{program.symbol} has registers for {self.most_threads} threads in a block"
            raise UsageValueError(message, hint="use fewer threads, or set max_registers")
        if program.persistent:
            clusters = self.resident_clusters
            grid = configuration.persistent_grid(program.cluster, clusters, self.evens_rounds)
        else:
            grid = configuration.spread_grid(program.cluster)
        config = _config(grid, block, shared_bytes)
        # Code for less than sm_90 has no `griddepcontrol.wait`, so it must not start early.
        if configuration.dependent and program.target.arch.capability >= 90:
            attribute = _launch_attribute("PROGRAMMATIC_STREAM_SERIALIZATION")
            attribute.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [attribute], 1
        if program.cooperative:
            configuration.check_resident(self.resident_blocks(math.prod(block), shared_bytes))
            attribute = _launch_attribute("COOPERATIVE")
            attribute.value.cooperative = 1
            config.attrs, config.numAttrs = [attribute], 1
        return config

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return self.device.multiprocessors * call(query, self.function, threads, shared_bytes)

    @functools.cached_property
    def resident_clusters(self) -> int:
        """How many clusters, which may be single blocks, the device runs at once."""
        threads, shared_bytes = self.program.threads, self.program.shared_bytes
        blocks = self.resident_blocks(threads, shared_bytes)
        if (cluster := self.program.cluster) == 1:
            return blocks
        attribute = _launch_attribute("CLUSTER_DIMENSION")
        size = attribute.value.clusterDim
        size.x, size.y, size.z = cluster, 1, 1
        config = _config((max(blocks // cluster, 1) * cluster, 1, 1), (threads, 1, 1), shared_bytes)
        config.attrs, config.numAttrs = [attribute], 1
        return min(blocks // cluster, call("cuOccupancyMaxActiveClusters", self.function, config))

    @property
    def evens_rounds(self) -> bool:
        """Whether a persistent grid should leave multiprocessors idle, to make its rounds equal.

        The others then compete less for L2. Blocks that share a multiprocessor might fall unevenly.
        """
        return self.resident_clusters * self.program.cluster <= self.device.multiprocessors

    def attribute(self, name: str) -> int:
        """A `CU_FUNC_ATTRIBUTE`, such as "NUM_REGS"."""
        return call("cuFuncGetAttribute", _function_attribute(name), self.function)


def has_dropped_modules(device: Device) -> bool:
    return bool(_dropped[device])


def unload_dropped_modules(device: Device) -> None:
    """Unload what nothing refers to. The device's context is current.

    The driver lets running kernels finish first. To wait for them here, with `cuCtxSynchronize`,
    would break a graph capture on any stream of any thread.
    """
    dropped = _dropped[device]
    with driver.beside_graph_capture(), suppress(IndexError):  # Other threads may pop too.
        while True:
            call("cuModuleUnload", dropped.pop())


def _config(grid: Dim3, block: Dim3, shared_bytes: int) -> Any:
    config = bindings().CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = grid
    config.blockDimX, config.blockDimY, config.blockDimZ = block
    config.sharedMemBytes = shared_bytes
    return config


def _launch_attribute(name: str) -> Any:
    attribute = bindings().CUlaunchAttribute()
    attribute.id = getattr(bindings().CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
    return attribute


def _function_attribute(name: str) -> Any:
    return getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
