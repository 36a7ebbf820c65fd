"""Turns what only ptxas knows, spills and serialized wgmma, into remarks."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tilekit.errors import Location
from tilekit.ir.core import Kernel, Remark
from tilekit.ir.ops.tiles import Mma

_SERIALIZED = "wgmma is serialized"


def assembler_remarks(log: str, traced: Kernel | None, said: Sequence[str]) -> list[str]:
    """The losses in the `log` of ptxas that the passes have not already `said`."""
    place, remarks = _place_of_largest_tile(traced) if traced else None, []
    if spilled := sum(map(int, re.findall(r"(\d+) bytes spill stores", log))):
        message = f"the kernel spills registers: {spilled} bytes a thread go to local memory"
        remarks.append(Remark(place, message, is_loss=True))
    reason = re.search(r"instructions are serialized due to (.*?) (?:in|for) the function", log)
    if reason and not any(_SERIALIZED in remark for remark in said):
        remarks.append(Remark(place, _SERIALIZED, f"of {reason[1]}", is_loss=True))
    return list(map(str, remarks))


def _place_of_largest_tile(kernel: Kernel) -> Location | None:
    """Where to look first for a way to save registers. ptxas itself names no line."""
    ops = [op for op in kernel.body.walk() if op.results and op.location]
    products = [op for op in ops if isinstance(op, Mma)]
    largest = max(products or ops, key=lambda op: op.results[0].type.size, default=None)
    return largest.location if largest and kernel.model == "tile" else None
