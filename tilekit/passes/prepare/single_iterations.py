"""Replaces the loops that run once with their bodies, and then loads each tile only once.

A kernel that makes several passes over a row is often given a tile that holds the whole row. And
a loop of products that runs once would get the buffers of a pipeline that never fills.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.memory import TileRead
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.early_loads import may_see_other_writers
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.prepare.simplify import merge_duplicates


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.VECTORS})
def inline_single_iterations(kernel: Kernel) -> None:
    if not any(map(_runs_once, kernel.body.walk())):
        return
    rewrite(kernel.body, _inline)
    merge_duplicates(kernel)
    if not may_see_other_writers(kernel):
        _merge_loads(kernel)
        merge_duplicates(kernel)


def _runs_once(op: Op) -> bool:
    if not isinstance(op, For) or not isinstance(op.body.ops[-1], Yield):
        return False
    start, stop, step = map(constant_of, (op.start, op.stop, op.step))
    return start is not None and stop is not None and start < stop <= start + (step or 0)


def _inline(loop: Op, builder: Builder) -> Sequence[Value] | None:
    if not (isinstance(loop, For) and _runs_once(loop)):
        return None
    copies = dict(zip(loop.body.arguments, (loop.start, *loop.initial)))
    *ops, last = loop.body.ops
    for op in ops:
        twin = op.clone(copies)
        if twin.pure and len(twin.results) == 1:
            builder.location = op.location
            copies[op.result] = builder.emit(twin)
        else:
            builder.add(twin)
    return last.clone(copies).operands


def _merge_loads(kernel: Kernel) -> None:
    aliasing = Aliasing(kernel)
    first: dict[Hashable, Op] = {}

    def merge(op: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(op, TileRead) or not aliasing.is_constant(op.operands[0]):
            return None
        key = aliasing.flow.region[op], op.name, *op.operands, repr(op.attributes)
        return None if first.setdefault(key, op) is op else first[key].results

    rewrite(kernel.body, merge)
