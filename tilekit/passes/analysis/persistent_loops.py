"""Finds the loops by which the blocks of a user's persistent grid share their work."""

from __future__ import annotations

from tilekit.ir.ops.control import AnyLoop, BlockId, For
from tilekit.passes.analysis.liveness import Flow, Slice


def persistent_loops(flow: Flow) -> list[For]:
    """The innermost loops whose start depends on the block."""
    loops = (op for op in flow.parent if isinstance(op, For) and not op.body.find(AnyLoop))
    return [op for op in loops if any(isinstance(x, BlockId) for x in Slice(flow, [op.start]).ops)]
