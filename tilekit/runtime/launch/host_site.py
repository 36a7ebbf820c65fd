"""Launches on the CPU target."""

from __future__ import annotations

import ctypes
import math
import mmap
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tilekit.arch import WARP
from tilekit.programs.program import Program
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launch.site import Executable, Site, pack_parameters
from tilekit.targets.host import jit

_FITTED_THREADS = 256  # The block size of `forall`, where there is no driver to ask.


def _mapped_ranges() -> list[jit.Range]:
    """All that the process may write. Only Linux tells, so elsewhere it is all but page zero."""
    if sys.platform != "linux":
        return [jit.Range(mmap.PAGESIZE, 2**63 - 1)]
    ranges: list[jit.Range] = []
    for span in re.findall(r"^(\w+)-(\w+) rw", Path("/proc/self/maps").read_text(), re.MULTILINE):
        start, stop = (int(bound, 16) for bound in span)
        if ranges and ranges[-1].stop == start:
            start = ranges.pop().start
        ranges.append(jit.Range(start, min(stop, 2**63 - 1)))
    return ranges


class HostExecutable(Executable):
    def __init__(self, program: Program):
        super().__init__(program)
        self.loaded = jit.LoadedKernel(program.code)

    def symbol_address(self, name: str) -> int:
        return self.loaded.symbol_address(name)

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        return jit.COOPERATIVE_THREADS // (math.ceil(threads / WARP) * WARP)


class HostSite(Site):
    """Arrays are used in place. The kernel may touch only them and what is allocated here."""

    executable: HostExecutable
    on_gpu = False

    def __init__(self, executable: Executable):
        assert isinstance(executable, HostExecutable)
        self.executable = executable
        self._ranges = [
            jit.Range(at, at + each.nbytes) for each, at in executable.variables.items()
        ]
        self._buffers: list[np.ndarray] = []

    def allocate(self, size: int) -> int:
        self._buffers.append(np.empty(size, np.uint8))
        address = self._buffers[-1].ctypes.data
        self._ranges.append(jit.Range(address, address + size))
        return address

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def read(self, address: int, size: int) -> bytes:
        return ctypes.string_at(address, size)

    def synchronize(self) -> None:
        """There is nothing to wait for: a launch returns when it has finished."""

    def in_graph_capture(self) -> bool:
        return False

    def place(self, views: Sequence[ArrayView]) -> Mapping[ArrayView, int]:
        self._ranges += [jit.Range(*view.byte_range, view.read_only, padded=True) for view in views]
        return {view: view.pointer for view in views}

    def place_table(self, contents: bytes) -> int:
        self.write(address := self.allocate(len(contents)), contents)
        return address

    def start(self, configuration: Configuration, values: Mapping[str, int]) -> None:
        if configuration.fitted:
            configuration = configuration.in_blocks_of(_FITTED_THREADS)
        program, grid = self.executable.program, configuration.grid
        if program.persistent:
            resident_clusters = jit.RESIDENT_BLOCKS // program.cluster
            grid = configuration.persistent_grid(program.cluster, resident_clusters, is_even=False)
        else:
            grid = configuration.spread_grid(program.cluster)
        block = configuration.block_for(program)
        shared_bytes = configuration.shared_bytes_for(program, program.target.arch.shared_limit)
        if program.cooperative:
            configuration.check_resident(
                self.executable.resident_blocks(math.prod(block), shared_bytes)
            )
        self.executable.loaded.launch(
            grid,
            block,
            shared_bytes,
            pack_parameters(program, configuration.grid, values),
            [map.bind(values) for map in program.tensor_maps],
            self._ranges + (_mapped_ranges() if program.follows_addresses else []),
            math.prod(grid) if program.cooperative else program.cluster,
        )

    def collect(self, written: Sequence[ArrayView]) -> None:
        """The results are already in place."""
