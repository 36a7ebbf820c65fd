"""Warpgroup matrix instructions.

Each warp computes its 16 rows when it issues the instruction, but its registers get only handles:
signalling NaNs that say which result, and which register of it, they stand for. The wait exchanges
them for values, and checks that the operands in shared memory stayed as they were.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilekit.arch import WARP, WARPGROUP
from tilekit.errors import TileError
from tilekit.ir.types import DTYPES, DType
from tilekit.targets.host.device import Device, Indices, Snapshot, swizzle
from tilekit.targets.host.formats import decoder
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import CHUNK, MMA_FORMATS, Status

_WARPS = WARPGROUP // WARP
_ROWS = 16
_DEPTH_BYTES = 32
_SWIZZLE_BYTES = (16, 128, 64, 32)  # By a descriptor's top two bits. A span of 16 is no swizzle.
_HANDLES = range(0x7F8001, 0x7FC000)  # A handle's top 24 bits. The rest number the register.
_KEPT_RESULTS = 256  # Far more than the accumulators that fit in a warp's registers.


@functools.lru_cache(maxsize=1024)
def _operand_chunks(descriptor: int, lines: range, transposed: bool) -> tuple[Indices, range]:
    """An operand's chunks, as [line][part of k] or, transposed, [k][eight lines]; and its bytes.

    A line is a row of A or a column of B. Memory holds atoms of eight rows of `span` bytes.
    """
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    span = _SWIZZLE_BYTES[descriptor >> 62]
    if transposed:  # Its elements have two bytes.
        row, byte = np.arange(_DEPTH_BYTES // 2)[:, None], 2 * np.array(lines[:: CHUNK // 2])
        if span == CHUNK:
            leading, stride = stride, leading
    else:
        row, byte = np.array(lines)[:, None], np.arange(0, _DEPTH_BYTES, CHUNK)
    offsets = byte // span * leading + byte % span + row // 8 * stride + row % 8 * span
    addresses = swizzle(start + offsets, span)
    return addresses // CHUNK, range(addresses.min(), addresses.max() + CHUNK)


def _decode(bits: NDArray[Any], dtype: DType) -> NDArray[np.float64]:
    return decoder(dtype.name).take(bits >> dtype.bitwidth - MMA_FORMATS[dtype.name])


class _Read(NamedTuple):
    site: Site
    group: int
    operand: Snapshot


@dataclass
class _Warp:
    committed: int = 0
    completed: int = 0
    awaited: int | None = None  # While the warp waits: how many commit groups must be complete.
    issued: int = 0
    reads: deque[_Read] = field(default_factory=deque)
    # By handle: the group, and the words of each lane.
    results: dict[int, tuple[int, NDArray[np.int32]]] = field(default_factory=dict)


class Wgmma:
    """The wgmma instructions in flight in a cluster."""

    def __init__(self, device: Device):
        self.device = device
        self.warps: defaultdict[int, _Warp] = defaultdict(_Warp)

    def _caller(self) -> tuple[_Warp, NDArray[np.int32]]:
        first = self.device.current
        if first % WARP:
            raise self.device.error("needs every lane of its warp")
        return self.warps[first // WARP], self.device.words[first : first + WARP]

    def _place_in_warpgroup(self) -> int:
        """Each block of a cluster starts a new warpgroup, however many warps it has."""
        return self.device.current % self.device.machine.padded_threads // WARP % _WARPS

    def issue(self, site: Site) -> None:
        """The operands are B, then A, then none, one or all of the accumulator's registers."""
        columns, a_name, b_name, a_count, addend_count, (a_transposed, b_transposed) = site.details
        a_dtype, b_dtype = DTYPES[a_name], DTYPES[b_name]
        warp, words = self._caller()
        b = self._read(site, 0, range(columns), b_dtype, b_transposed)
        if a_count == 1:
            first_row = self._place_in_warpgroup() * _ROWS
            a = self._read(site, 1, range(first_row, first_row + _ROWS), a_dtype, a_transposed)
        else:
            # From [group][place][half of k][half of the rows] to [row][word].
            a = words[:, 1:5].reshape(8, 4, 2, 2).transpose(3, 0, 2, 1).reshape(_ROWS, 8)
            a = np.ascontiguousarray(a).view(f"u{a_dtype.itemsize}")

        product = _decode(a, a_dtype) @ _decode(b, b_dtype).T
        # From [half of the rows][group][eight columns][place][odd] to [lane][register].
        total = product.reshape(2, 8, -1, 4, 2).transpose(1, 3, 2, 0, 4).reshape(WARP, -1)
        element = np.int32 if a_dtype.is_integer else np.float32
        if addend_count:
            addends = words[:, 1 + a_count :][:, :addend_count]
            _, chained = warp.results.pop(int(addends[0, 0]) >> 8, (0, addends))
            total += chained.view(element)
        if a_dtype.is_integer:
            total = total.astype(np.int64)  # So that the sum wraps.

        handle = _HANDLES[warp.issued % len(_HANDLES)]
        warp.issued += 1
        warp.results[handle] = warp.committed, total.astype(element).view(np.int32)
        if len(warp.results) > _KEPT_RESULTS:
            del warp.results[next(iter(warp.results))]
        words[:, : columns // 2] = np.arange(columns // 2) + (handle << 8)

    def _read(
        self, site: Site, slot: int, lines: range, dtype: DType, transposed: bool
    ) -> NDArray[Any]:
        device, first, itemsize = self.device, self.device.current, dtype.itemsize
        descriptor, *others = set(device.slots[first : first + WARP, slot].tolist())
        if others:
            raise device.error("has a descriptor that differs between lanes")
        if descriptor & 0x3FFFC000C000C000:
            raise device.error(f"has a base offset or reserved bits in descriptor {descriptor:#x}")
        if transposed and itemsize != 2:
            raise device.error(f"cannot transpose {dtype}")
        chunks, extent = _operand_chunks(descriptor, lines, transposed)
        device.check_shared(extent.start, len(extent), CHUNK)
        warp, operand = self.warps[first // WARP], device.read_asynchronously(chunks)
        warp.reads.append(_Read(site, warp.committed, operand))
        bits = operand.data.view(f"u{itemsize}").reshape(len(chunks), -1)
        return bits.T if transposed else bits

    def commit(self, site: Site) -> None:
        warp, _ = self._caller()
        warp.committed += 1
        self._complete_waits()

    def wait(self, site: Site) -> None:
        warp, _ = self._caller()
        warp.awaited = warp.committed - site.details
        self.device.set_warp_status(self.device.current // WARP, Status.PARKED)
        self._complete_waits()

    def _complete_waits(self) -> None:
        """A group completes for all four warps at once, so all must have committed it."""
        first = self.device.current // WARP - self._place_in_warpgroup()
        warpgroup = [self.warps[first + number] for number in range(_WARPS)]
        committed = min(warp.committed for warp in warpgroup)
        for number, warp in enumerate(warpgroup, first):
            if warp.awaited is not None and warp.awaited <= committed:
                warp.completed, warp.awaited = max(warp.completed, warp.awaited), None
                self.device.set_warp_status(number, Status.READY)
                for peer in warpgroup:
                    self._retire_reads(peer, warp.completed)

    @staticmethod
    def _retire_reads(warp: _Warp, groups: int) -> None:
        while warp.reads and warp.reads[0].group < groups:
            read = warp.reads.popleft()
            if not read.operand.is_intact():
                message = "an operand of wgmma changed in shared memory before the wait for it"
                raise TileError(message, read.site.location)

    def collect(self, site: Site) -> None:
        """Exchange handles for values. Those of results still in flight stay as they are."""
        warp, words = self._caller()
        handles, registers = np.divmod(words[0, : site.details], 256)
        for handle in set(handles.tolist()) & warp.results.keys():
            group, values = warp.results[handle]
            if group < warp.completed:
                (positions,) = np.nonzero(handles == handle)
                words[:, positions] = values[:, registers[positions]]
