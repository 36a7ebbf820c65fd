"""Keeps the small loads beside a product, such as of its scales, from delaying its start.

A thread waits for a load only at its first use. So the uses that a product does not need are moved
after the product, or after the whole loop of products.
"""

from __future__ import annotations

from collections.abc import Set

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.hardware import Product, ReadShared
from tilekit.ir.ops.memory import TileRead
from tilekit.passes.contracts import Stage, kernel_pass

_SMALL_BYTES = 1024


@kernel_pass(needs={Stage.UNITS}, before={Stage.WAITS})
def defer_side_work(kernel: Kernel) -> None:
    for region in [kernel.body, *(region for op in kernel.body.walk() for region in op.regions)]:
        ops = region.ops
        first = next((n for n, op in enumerate(ops) if _multiplies(op)), None)
        if first is not None and (late := _deferrable(ops[:first], ops[first])):
            ops[: first + 1] = sorted(ops[: first + 1], key=late.__contains__)


def _multiplies(op: Op) -> bool:
    return any(isinstance(inner, Product) and inner.is_asynchronous for inner in op.walk())


def _deferrable(ops: list[Op], anchor: Op) -> Set[Op]:
    """Those of `ops` that wait for a small load, and that nothing up to `anchor` needs."""
    loaded: set[Value] = set()
    for op in ops:
        is_read = isinstance(op, TileRead | ReadShared) and op.result.type.nbytes <= _SMALL_BYTES
        if is_read or op.pure and not loaded.isdisjoint(op.operands):
            loaded.update(op.results)
    needed, late = {x for op in anchor.walk() for x in op.operands}, set()
    for op in reversed(ops):
        if op.pure and not loaded.isdisjoint(op.results) and needed.isdisjoint(op.results):
            late.add(op)
        else:
            needed.update(x for inner in op.walk() for x in inner.operands)
    return late
