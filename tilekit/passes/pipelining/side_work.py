"""Keeps the small loads beside a product, such as of its scales, from delaying its start.

The loads go after the product that does not need them, where they run while it does. A thread waits
for a load only at its first use, so the uses of a load before a loop of products go after the loop.
"""

from __future__ import annotations

from collections.abc import Set

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.hardware import Product, ReadShared
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.ops.rings import Acquire, Fill, Release, RingOp
from tilekit.passes.analysis.liveness import has_effect
from tilekit.passes.analysis.rewriting import all_regions
from tilekit.passes.contracts import Stage, kernel_pass

_SMALL_BYTES = 1024


@kernel_pass(needs={Stage.UNITS}, before={Stage.WAITS})
def defer_side_work(kernel: Kernel) -> None:
    for region in all_regions(kernel.body):
        ops = region.ops
        first = next((n for n, op in enumerate(ops) if _multiplies(op)), None)
        if first is not None and (late := _deferrable(ops[:first], ops[first])):
            ops[: first + 1] = sorted(ops[: first + 1], key=late.__contains__)


def _multiplies(op: Op) -> bool:
    return any(isinstance(inner, Product) and inner.is_asynchronous for inner in op.walk())


def _deferrable(ops: list[Op], anchor: Op) -> Set[Op]:
    """Those of `ops` that make or wait for a small load, and that nothing up to `anchor` needs."""
    loaded: set[Value] = set()
    for op in ops:
        if _reads_little(op) or op.pure and not loaded.isdisjoint(op.operands):
            loaded.update(op.results)
    # A load may pass one product, but should be on its way throughout a loop of them.
    may_move_loads, needed, late = isinstance(anchor, Product), _inputs(anchor), set()
    for op in reversed(ops):
        is_use = op.pure and not loaded.isdisjoint(op.results)
        is_load = may_move_loads and (_reads_little(op) or _is_on_small_ring(op))
        if (is_use or is_load) and needed.isdisjoint([*op.results, *_ring_of(op)]):
            late.add(op)
        else:
            needed |= _inputs(op)
            may_move_loads &= isinstance(op, RingOp) or not any(map(has_effect, op.walk()))
    return late


def _inputs(op: Op) -> set[Value]:
    return {x for inner in op.walk() for x in inner.operands}


def _reads_little(op: Op) -> bool:
    reads = [inner for inner in op.walk() if isinstance(inner, TileRead | ReadShared)]
    is_small = all(read.result.type.nbytes <= _SMALL_BYTES for read in reads)
    return bool(reads) and is_small and not any(o.jumps or has_effect(o) for o in op.walk())


def _is_on_small_ring(op: Op) -> bool:
    return isinstance(op, Fill | Acquire | Release) and op.queue.slot_bytes <= _SMALL_BYTES


def _ring_of(op: Op) -> list[Value]:
    """The ring whose ops `op` must not overtake."""
    source = op.buffer.producer if isinstance(op, ReadShared) else op
    return [source.ring] if isinstance(source, RingOp) else []
