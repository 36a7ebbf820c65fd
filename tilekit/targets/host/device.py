"""Python's view of a launch that is paused: its threads, its memory and its request."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilekit.arch import WARP
from tilekit.errors import TileError
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import (
    CHUNK,
    SHARED_BASE,
    Block,
    History,
    Machine,
    Range,
    Status,
    Thread,
)

Chunks = NDArray[np.uint8]  # The last axis has the bytes of a chunk.
Indices = NDArray[np.intp]


def swizzle(addresses: Indices, span: int) -> Indices:
    """Permute the 16-byte chunks in each `span` bytes, by the address bits from 7 up."""
    return addresses ^ (addresses >> 3 & max(span - CHUNK, 0))


class Snapshot(NamedTuple):
    """Shared memory that an asynchronous instruction read. It must not change until the wait."""

    shared: Chunks
    chunks: Indices
    data: Chunks

    def is_intact(self) -> bool:
        return self.shared.take(self.chunks, axis=0).tobytes() == self.data.tobytes()


class Device:
    """Holds the memory of the cluster that is running. Threads are numbered across the cluster."""

    def __init__(self, machine: Machine, sites: Sequence[Site], ranges: Sequence[Range]):
        self.machine, self.sites, self.ranges = machine, sites, ranges
        self.threads = (Thread * (machine.cluster * machine.padded_threads))()
        self.blocks = (Block * machine.cluster)()
        # Each block's part starts at a multiple of `SHARED_BASE`, as on a GPU.
        size = machine.cluster * SHARED_BASE * (1 + math.ceil(machine.shared_bytes / SHARED_BASE))
        memory = np.empty(size + SHARED_BASE, np.uint8)
        aligned = memory[-memory.ctypes.data % SHARED_BASE :][:size]
        self.shared = aligned.reshape(machine.cluster, -1, CHUNK)
        self.write_epochs = np.zeros(self.shared.shape[:2], np.int32)
        self.histories = np.zeros((*self.shared.shape, ctypes.sizeof(History)), np.uint8)
        for rank, block in enumerate(self.blocks):
            block.shared = self.shared[rank].ctypes.data
            block.write_epochs = self.write_epochs[rank].ctypes.data
            block.histories = self.histories[rank].ctypes.data
        self.slots = self.column("registers", np.uint64, Thread.registers.size // 8)
        self.words = self.slots.view(np.int32)[:, ::2]  # The low half of each slot.
        self.statuses = self.column("status", np.int32)[:, 0]
        machine.threads = ctypes.addressof(self.threads)
        machine.blocks = ctypes.addressof(self.blocks)

    def column(self, field: str, dtype: Any, count: int = 1) -> NDArray[Any]:
        """A field of every thread, as a view with a row for each."""
        strides = ctypes.sizeof(Thread), np.dtype(dtype).itemsize
        offset = getattr(Thread, field).offset
        return np.ndarray((len(self.threads), count), dtype, self.threads, offset, strides)

    @property
    def current(self) -> int:
        """The thread that paused the launch. For a warp's request, its first lane."""
        return (self.machine.current - self.machine.threads) // ctypes.sizeof(Thread)

    @property
    def rank(self) -> int:
        return self.current // self.machine.padded_threads

    def site_of(self, thread: int) -> Site:
        return self.sites[self.threads[thread].site]

    def operands(self, count: int) -> list[int]:
        """The current thread's first operands, as int32."""
        return self.words[self.current, :count].tolist()

    def wide_operands(self, count: int) -> list[int]:
        """The current thread's first operands, as int64."""
        return self.slots[self.current, :count].view(np.int64).tolist()

    def set_warp_status(self, warp: int, status: Status) -> None:
        lanes = self.statuses[warp * WARP : (warp + 1) * WARP]
        lanes[lanes != Status.EXITED.value] = status.value

    def watched_addresses(self) -> set[int]:
        # `.value`, because comparing with an enum makes NumPy run Python code and swallow its
        # exceptions, including Ctrl-C.
        watchers = self.statuses == Status.WATCHING.value
        return set(self.column("watched", np.int64)[watchers, 0].tolist())

    def name_block(self, rank: int) -> str:
        return f"block {tuple(self.blocks[rank].ctaid)}"

    def error(self, problem: str, hint: str | None = None) -> TileError:
        """An error in what the current thread is doing."""
        site, thread = self.site_of(self.current), tuple(self.threads[self.current].tid)
        place = f"thread {thread} of {self.name_block(self.rank)}"
        return TileError(f"{site.action} in {place} {problem}", site.location, hint)

    def outside_shared(self, address: int, size: int) -> TileError:
        start, available = address - SHARED_BASE, self.machine.shared_bytes
        return self.error(
            f"is out of bounds: it touches bytes {start} to {start + size - 1}"
            f" of {available} bytes of shared memory"
        )

    def outside_arrays(self, address: int, size: int, *, writes: bool) -> TileError:
        if not self.ranges:
            return self.error("is out of bounds: the launch has no array with any elements")
        array = min(
            self.ranges, key=lambda span: max(span.start - address, address + 1 - span.stop)
        )
        first = address - array.start
        return self.error(
            f"is out of bounds: it touches bytes {first} to {first + size - 1}"
            f" of the nearest array, which spans {array.stop - array.start} bytes"
            + (" and is read-only" if writes and array.read_only else "")
        )

    def outside_own_array(self, address: int, index: int) -> TileError:
        """`index` is the array's place in `ranges`, or -1 if it has no bytes there."""
        if index < 0:
            return self.error("is out of bounds: its pointer's array is empty")
        start, stop = self.ranges[index].start, self.ranges[index].stop
        return self.error(
            f"is out of bounds: it touches byte {address - start} of its pointer's array,"
            f" which spans {stop - start} bytes"
        )

    def misaligned(self, alignment: int) -> TileError:
        return self.error(f"is misaligned: its address must be a multiple of {alignment}")

    def check_shared(self, address: int, size: int, alignment: int) -> None:
        if not SHARED_BASE <= address <= SHARED_BASE + self.machine.shared_bytes - size:
            raise self.outside_shared(address, size)
        if address % alignment:
            raise self.misaligned(alignment)

    def read_asynchronously(self, chunks: Indices) -> Snapshot:
        """Read chunks of the current block's shared memory, as TMA and wgmma do."""
        rank = self.rank
        if np.count_nonzero(self.write_epochs[rank].take(chunks) == self.blocks[rank].epoch):
            raise self.error("reads what threads wrote, with no fence.proxy.async in between")
        return Snapshot(self.shared[rank], chunks, self.shared[rank].take(chunks, axis=0))

    def write_asynchronously(self, rank: int, chunks: Indices, data: Chunks | int) -> None:
        self.shared[rank][chunks] = data
        self.write_epochs[rank][chunks] = 0

    def may_touch(self, address: int, size: int, *, writes: bool) -> bool:
        allowed = (span for span in self.ranges if not (writes and span.read_only))
        return any(span.start <= address <= span.stop - size for span in allowed)

    def global_bytes(self, address: int, size: int, *, writes: bool) -> Any:
        if not self.may_touch(address, size, writes=writes):
            raise self.outside_arrays(address, size, writes=writes)
        return (ctypes.c_char * size).from_address(address)

    def check_peer(self, rank: int) -> None:
        """Check that the shared memory of block `rank` of the cluster can still be accessed."""
        if not 0 <= rank < len(self.blocks):
            raise self.error(f"names rank {rank} of a cluster of {len(self.blocks)}")
        if not self.blocks[rank].live_threads:
            raise self.error(f"reaches into {self.name_block(rank)}, which has exited")
