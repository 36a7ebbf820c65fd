"""Adds a probe to a lowered kernel wherever the code of one source line ends.

The passes have all run by then, so the probed kernel has the schedule of the real one.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tilekit.errors import Location
from tilekit.ir.core import Kernel, Op, Parameter, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Constant, Unary
from tilekit.ir.ops.control import ControlFlow
from tilekit.ir.ops.probes import Probe, StartProbes
from tilekit.ir.ops.rings import Roles
from tilekit.ir.ops.tiles import Rearrangement
from tilekit.ir.types import TileType, global_pointer, int32
from tilekit.passes.analysis.aliasing import is_global

LOG, SAMPLES, CAPACITY = "probes.log", "probes.samples", "probes.capacity"  # The new parameters.
_PROBE_COST = 8  # In instructions. A line that costs less is counted with the next one.


class Line(NamedTuple):
    """A line of the user's code."""

    file: str
    function: str
    number: int

    @staticmethod
    def of(location: Location | None) -> Line | None:
        return location and Line(location.file, location.function, location.line)


class Site(NamedTuple):
    """What a warp has been doing when it reaches a probe."""

    line: Line | None
    in_producer: bool = False


def place_probes(kernel: Kernel) -> list[Site]:
    """Give the site of each probe, by its number. The number 0 marks an unused event."""
    types = {LOG: global_pointer, SAMPLES: int32, CAPACITY: int32}
    added = [Parameter(name, Value(TileType(dtype))) for name, dtype in types.items()]
    kernel.parameters = [*kernel.parameters, *added]
    placer = _Placer()
    placer.probe_region(kernel.body, None, in_producer=False)
    # The time between the first two probes is what a probe itself costs.
    start = StartProbes(*(parameter.value for parameter in added))
    kernel.body.ops[:0] = [start, placer.probe(Site(None)), placer.probe(Site(None))]
    return placer.sites


class _Placer:
    def __init__(self) -> None:
        self.sites = [Site(None)]

    def probe(self, site: Site, computed: Sequence[Value] = (), loaded: Sequence[Value] = ()) -> Op:
        self.sites.append(site)
        return Probe(len(self.sites) - 1, tuple(computed), tuple(loaded))

    def probe_region(self, region: Region, line: Line | None, in_producer: bool) -> None:
        """`line` stands for the ops that have none."""
        ops: list[Op] = []
        stretch: list[Op] = []  # The ops since the last probe.
        in_flight: dict[Value, Line | None] = {}  # Loads whose results nothing has used yet.

        def end_stretch() -> None:
            if stretch:
                ops.extend([*stretch, self.probe(Site(line, in_producer), _last_result(stretch))])
                stretch.clear()

        for op in region.ops:
            own = Line.of(op.location) or line
            is_boundary = op.terminator or isinstance(op, ControlFlow | Roles)
            used = [] if op.terminator else [x for inner in op.walk() for x in inner.operands]
            awaited = [value for value in dict.fromkeys(used) if value in in_flight]
            is_new_line = own != line and not _is_free(op)
            if is_boundary or awaited or is_new_line and _is_worth_a_probe(stretch):
                end_stretch()
            # A warp stalls at the first use of a load, but the time belongs to the load's line.
            for source, values in itertools.groupby(awaited, in_flight.pop):
                ops.append(self.probe(Site(source, in_producer), loaded=list(values)))
            line = own if is_new_line else line
            (ops if is_boundary else stretch).append(op)
            for inner in op.regions if is_boundary else ():
                is_producer = isinstance(op, Roles) and inner is op.producer
                self.probe_region(inner, own, in_producer or is_producer)
            if any(access.reads and is_global(access) for access in op.accesses()):
                in_flight |= dict.fromkeys(_numbers(op), own)
        region.ops = ops


def _is_free(op: Op) -> bool:
    return isinstance(op, Constant | Rearrangement)


def _is_worth_a_probe(stretch: Sequence[Op]) -> bool:
    return sum(map(_cost, stretch)) >= _PROBE_COST


def _cost(op: Op) -> int:
    """About how many instructions a thread runs for `op`, where that may be few."""
    if _is_free(op):
        return 0
    is_division = isinstance(op, Binary) and op.function in ("div", "floordiv", "mod", "pow")
    if not op.pure or op.regions or is_division or isinstance(op, Unary) and op.x.dtype.is_float:
        return _PROBE_COST
    return sum(1 << len(result.layout.registers) if result.shape else 1 for result in op.results)


def _last_result(stretch: Sequence[Op]) -> list[Value]:
    """What the arithmetic of a stretch leads up to, so that none of it moves past the probe."""
    computing = [op for op in stretch if op.pure and not _is_free(op) and _numbers(op)]
    return _numbers(computing[-1]) if computing else []


def _numbers(op: Op) -> list[Value]:
    return [result for result in op.results if result.dtype.kind != "pointer"]
