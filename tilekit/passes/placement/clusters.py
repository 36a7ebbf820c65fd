"""Spreads one of the user's blocks over a cluster, whose threads then work as one large block.

The highest bits of a thread's number are its block's rank, so layouts, accesses and barriers need
no change. Only shared memory does: no block can see the others'. The small tiles that reductions
and scans pass through it are sent to every block instead.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.clusters import JoinCluster, ShareInCluster, mail_bytes
from tilekit.ir.ops.foreign import InlinePtx
from tilekit.ir.ops.hardware import Allocate, Barrier, ReadShared, WriteShared
from tilekit.ir.ops.memory import Atomic, TileRead
from tilekit.ir.ops.probes import StartProbes
from tilekit.ir.ops.rings import MBARRIER_BYTES
from tilekit.ir.ops.tiles import Histogram, Take
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_MOST_SHARED_ELEMENTS = 2048  # In one exchange. Every block gets them all.
_MOST_MAILBOX_BYTES = 64 * 1024


def check_can_spread(kernel: Kernel) -> None:
    """Refuse a kernel that could tell a cluster from a block."""
    if kernel.options.plain_launch:
        raise Refusal("it is exported, and so launched on the grid as it is")
    users = Structure(kernel.body).users
    for op in kernel.body.walk():
        if op.foreign or isinstance(op, InlinePtx | StartProbes):
            raise Refusal("it prints, asserts, calls foreign code or is being profiled")
        if isinstance(op, Take | Histogram):
            raise Refusal("a lookup or a histogram needs its whole tile in one block")
        if op.is_ordered and not (isinstance(op, Atomic) and not users[op.result]):
            raise Refusal("it may wait for other blocks")
        if isinstance(op, Atomic) and op.scope == "block":
            raise Refusal("it has an atomic whose scope is one block")


@kernel_pass(needs={Stage.EXCHANGES}, before={Stage.OFFSETS})
def share_in_cluster(kernel: Kernel) -> None:
    """Give each exchange through shared memory its own part of one mailbox."""
    structure = Structure(kernel.body)
    writes = {write.buffer: write for write in kernel.body.find(WriteShared)}
    if not writes:
        return
    offsets: dict[Value, tuple[int, int]] = {}
    size = len(writes) * MBARRIER_BYTES
    for buffer, write in writes.items():
        offsets[buffer] = len(offsets), size
        size += max(write.tile.type.size * mail_bytes(write.tile.type), MBARRIER_BYTES)
        if write.tile.type.size > _MOST_SHARED_ELEMENTS or size > _MOST_MAILBOX_BYTES:
            raise Refusal("a large tile would have to move between its blocks")
    mailbox = Allocate(size)

    def share(op: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(op, ReadShared):
            return op.results if isinstance(op, Allocate | WriteShared) else None
        if structure.loops(op):
            builder.add(Barrier())  # All must have read what the previous iteration sent.
        tile = builder.emit(
            ShareInCluster(mailbox.result, writes[op.buffer].tile, *offsets[op.buffer])
        )
        tile.layout = op.result.layout
        return [tile]

    rewrite(kernel.body, share)
    join = JoinCluster(mailbox.result, len(writes))
    kernel.body.ops[(at := _joining_point(kernel.body.ops)) : at] = [mailbox, join]


def _joining_point(ops: list[Op]) -> int:
    """The first op that needs a loaded tile or the mailbox, so that loads run during the wait."""

    def must_follow(op: Op) -> bool:
        is_loaded = (isinstance(x.producer, TileRead) and x.type.size > 1 for x in op.operands)
        return any(is_loaded) or any(isinstance(inner, ShareInCluster) for inner in op.walk())

    return next(n for n, op in enumerate(ops) if must_follow(op))
