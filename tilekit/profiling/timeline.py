"""Reads the log of a probed kernel: what each sampled warp did, and for how long."""

from __future__ import annotations

import linecache
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.profiling.probing import Line, Site

_MOST_TRACED_EVENTS = 200_000  # Perfetto opens more, but slowly.


class Warp(NamedTuple):
    """One warp's events. Each lasts from the end of the one before it, and counts cycles."""

    block: int  # Among the sampled ones.
    number: int
    sites: np.ndarray
    ends: np.ndarray  # Since the block began.
    cycles: np.ndarray  # Without the cost of the probe.
    is_producer: bool


class Timeline:
    def __init__(self, log: np.ndarray, sites: Sequence[Site]):
        """`log` has an axis for blocks, warps and events, and last the clock and the site."""
        self.sites = sites
        self.is_complete = not log[:, :, 0, 1].any()
        self.warps = [warp for block, rows in enumerate(log) for warp in self._read(block, rows)]

    def _read(self, block: int, rows: np.ndarray) -> Iterator[Warp]:
        in_producer = np.array([site.in_producer for site in self.sites])
        # The clock wraps round, so only differences mean anything.
        starts = (rows[:, -1, 0] - rows[0, -1, 0]).view(np.int32)
        for number, (row, start) in enumerate(zip(rows, starts - starts.min())):
            clocks, sites = row[row[:, 1] != 0][::-1].T
            if len(sites) > 2:
                elapsed = np.diff(clocks).astype(np.int64)
                cycles = np.maximum(elapsed - elapsed[0], 0)
                is_producer = bool(in_producer[sites].any())
                yield Warp(block, number, sites[1:], start + elapsed.cumsum(), cycles, is_producer)

    def shares(self) -> dict[Line, float]:
        """Each line's part of the time of the warps that compute. A producer mostly waits."""
        cycles = np.zeros(len(self.sites))
        for warp in self.warps:
            if not warp.is_producer:
                cycles += np.bincount(warp.sites, warp.cycles, len(self.sites))
        totals: Counter[Line] = Counter()
        for site, spent in zip(self.sites, cycles):
            if site.line and spent:
                totals[site.line] += int(spent)
        return {line: spent / totals.total() for line, spent in totals.items()}

    def trace_events(self, cycles_per_microsecond: float) -> Iterator[dict[str, Any]]:
        """The events of the Trace Event Format: a process for a block, and a thread for a warp."""
        room = _MOST_TRACED_EVENTS
        has_roles = any(warp.is_producer for warp in self.warps)
        for warp in self.warps:
            place = {"pid": warp.block + 1, "tid": warp.block * 32 + warp.number + 1}
            role = "producer " if warp.is_producer else "consumer " if has_roles else ""
            yield {"ph": "M", "name": "process_name", "args": {"name": "sampled block"}} | place
            name = f"{role}warp {warp.number}"
            yield {"ph": "M", "name": "thread_name", "args": {"name": name}} | place
            times = warp.ends[: room // len(self.warps)] / cycles_per_microsecond
            for site, start, end in zip(warp.sites[1:], times, times[1:]):
                if line := self.sites[site].line:
                    source = linecache.getline(line.file, line.number).strip()
                    span = {"ph": "X", "ts": start, "dur": end - start, "cat": line.function}
                    yield {"name": f"{line.number}: {source}"} | span | place
