"""Finds the loops by which the blocks of a user's persistent grid share their work."""

from __future__ import annotations

from tilekit.ir.ops.control import AnyLoop, Block, BlockId, For, If
from tilekit.passes.analysis.liveness import Flow, Slice


def persistent_loops(flow: Flow) -> list[For]:
    """The innermost loops whose start depends on the block."""
    loops = (op for op in flow.parent if isinstance(op, For) and not op.body.find(AnyLoop))
    return [loop for loop in loops if _starts_by_block(loop, flow)]


def _starts_by_block(loop: For, flow: Flow) -> bool:
    """A branch around the loop does not count, whatever it tests."""
    sources = Slice(flow, [loop.start], is_given=lambda op: isinstance(op, If | Block)).ops
    return any(isinstance(op, BlockId) for op in sources)
