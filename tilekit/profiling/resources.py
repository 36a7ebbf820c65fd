"""What a kernel takes of a multiprocessor."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from tilekit.programs.binaries import find_tool
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.gpu.driver import call
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launch.modules import DeviceExecutable
from tilekit.runtime.launch.site import Executable


class Resources(NamedTuple):
    """A figure is None where only a GPU, or ptxas, could tell it."""

    threads: int
    shared_bytes: int
    registers: int | None = None
    local_bytes: int | None = None  # Of one thread: its spills and its local arrays.
    resident_blocks: int | None = None
    occupancy: float | None = None


def resources_of(
    compiled: CompiledKernel, executable: Executable, configuration: Configuration
) -> Resources:
    threads = math.prod(configuration.block_for(executable.program))
    shared_bytes = compiled.shared_bytes + configuration.shared_bytes
    if isinstance(executable, DeviceExecutable):
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        blocks = call(query, executable.function, threads, shared_bytes)
        occupancy = blocks * threads / executable.device.attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        used = map(executable.attribute, ("NUM_REGS", "LOCAL_SIZE_BYTES"))
        return Resources(threads, shared_bytes, next(used), next(used), blocks, occupancy)
    if find_tool("ptxas") is None:
        return Resources(threads, shared_bytes)
    frames = map(int, re.findall(r"(\d+) bytes stack", compiled.assembler_log))
    return Resources(threads, shared_bytes, compiled.registers, max(frames, default=0))
