"""What `profile` gives, as text for a terminal, as HTML for a notebook, and as a trace."""

from __future__ import annotations

import html
import json
import linecache
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tilekit.ir.core import Kernel, Remark
from tilekit.profiling.probing import Line
from tilekit.profiling.resources import Resources
from tilekit.profiling.timeline import Timeline

_BAR_WIDTH = 10


class Usage(NamedTuple):
    """A number of bytes or operations, and the share of the GPU's peak at which they were done."""

    total: int
    share_of_peak: float | None = None


class SourceLine(NamedTuple):
    """A line of the kernel or of a helper, with its share of the time, from 0 to 1."""

    file: str
    function: str
    number: int
    text: str
    share: float
    remarks: tuple[str, ...]


def source_lines(
    traced: Kernel, remarks: Iterable[Remark], shares: Mapping[Line, float]
) -> list[list[SourceLine]]:
    """The lines of each function that became code, the kernel's own first."""
    numbers, notes = defaultdict(list), defaultdict(list)
    for location in dict.fromkeys(op.location for op in traced.body.walk() if op.location):
        for frame in location.chain():
            numbers[frame.file, frame.function].append(frame.line)
    for remark in remarks:
        notes[Line.of(remark.location)].append(str(remark._replace(location=None)))

    def describe(line: Line) -> SourceLine:
        text = linecache.getline(line.file, line.number).rstrip().expandtabs()
        return SourceLine(*line, text, shares.get(line, 0.0), tuple(dict.fromkeys(notes[line])))

    return [
        [describe(Line(*function, number)) for number in range(min(used), max(used) + 1)]
        for function, used in numbers.items()
    ]


@dataclass(frozen=True, repr=False)
class Profile:
    """What `profile` measured. Print it, show it in a notebook, or call `save_trace`.

    Attributes:
        device: The GPU's name, or None on the CPU target.
        microseconds: The median time of the kernel itself, from a cold L2 cache.
        probed_microseconds: The same for the copy with probes, from which the shares come.
        memory: The bytes that must come from global memory or go to it.
        arithmetic: The floating-point operations, or those of the products if there are any.
    """

    name: str
    device: str | None
    microseconds: float
    probed_microseconds: float
    memory: Usage
    arithmetic: Usage
    resources: Resources
    source: list[list[SourceLine]]
    timeline: Timeline
    cycles_per_second: float

    @property
    def lines(self) -> list[SourceLine]:
        """The lines that took time, the slowest first."""
        timed = [line for function in self.source for line in function if line.share]
        return sorted(timed, key=lambda line: -line.share)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write what each sampled warp did and when, as JSON that ui.perfetto.dev opens."""
        events = list(self.timeline.trace_events(self.cycles_per_second / 1e6))
        Path(path).write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}))

    def __repr__(self) -> str:
        rows = [self._title, *(f"  {label:<11} {text}" for label, text in self._summary())]
        for function in self.source:
            rows += ["", _heading(function)]
            for line in function:
                bar = "#" * round(line.share * _BAR_WIDTH)
                rows.append(f"{_percent(line):>6} {bar:<{_BAR_WIDTH}} {line.number:>4} {line.text}")
                rows += [f"{'':>{_BAR_WIDTH + 16}} ^ {remark}" for remark in line.remarks]
        return "\n".join(row.rstrip() for row in rows)

    def _repr_html_(self) -> str:
        def row(*cells: object, style: str = "") -> str:
            cell = '<td style="text-align:left;white-space:pre;padding:0 .5em">{}</td>'
            shown = "".join(cell.format(html.escape(str(each))) for each in cells)
            return f'<tr style="{style}">{shown}</tr>'

        rows = []
        for function in self.source:
            rows.append(row("", "", _heading(function), style="font-weight:bold"))
            for line in function:
                heat = f"background:rgba(255,96,0,{line.share:.2f})"
                rows.append(row(_percent(line), line.number, line.text, style=heat))
                rows += [row("", "", each, style="font-style:italic") for each in line.remarks]
        summary = "".join(row(*each) for each in self._summary())
        code = f'<table style="font-family:monospace">{"".join(rows)}</table>'
        return f"<div><b>{html.escape(self._title)}</b><table>{summary}</table>{code}</div>"

    @property
    def _title(self) -> str:
        return f"{self.name} on {self.device or 'the CPU target'}: {self.microseconds:,.1f} µs"

    def _summary(self) -> Iterator[tuple[str, str]]:
        yield "memory", self._describe(self.memory, "bytes", "GB/s", 1e9)
        yield "arithmetic", self._describe(self.arithmetic, "operations", "TFLOP/s", 1e12)
        used = self.resources
        yield "block", f"{used.threads} threads, {used.shared_bytes:,} bytes of shared memory"
        if used.registers is not None:
            local = f"{used.local_bytes:,} bytes of spills and local arrays"
            yield "thread", f"{used.registers} registers, {local}"
        if used.occupancy is not None:
            yield "occupancy", f"{used.occupancy:.0%}, in {used.resident_blocks} blocks"
        if self.device:
            cost = self.probed_microseconds / self.microseconds - 1
            yield "measuring", f"the probes behind the shares changed the time by {cost:+.0%}"
        else:
            yield "measuring", "the shares count instructions, and the time is the simulator's"
        if not self.timeline.is_complete:
            yield "", "the log filled up, so the shares are those of the kernel's beginning"

    def _describe(self, usage: Usage, things: str, unit: str, scale: float) -> str:
        text = f"{usage.total:,} {things}"
        if usage.share_of_peak is None:
            return text
        rate = usage.total / (self.microseconds / 1e6) / scale
        return f"{text}, {rate:,.1f} {unit}, {usage.share_of_peak:.0%} of the peak"


def _heading(function: list[SourceLine]) -> str:
    return f"{function[0].function} in {function[0].file}"


def _percent(line: SourceLine) -> str:
    return f"{line.share:.1%}" if line.share else ""
