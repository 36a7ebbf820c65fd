"""Starts a product together with an earlier one, where their results will meet anyway.

    p = exp(q @ k);  ds = p * (do @ v)

The second product then runs under the `exp`, and no more registers are in use than before.
"""

from __future__ import annotations

from itertools import combinations

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import AwaitPriorGrid, For
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Acquire, Fill
from tilekit.passes.analysis.operands import origins
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_take_turns, reads_slots_only


@kernel_pass(needs={Stage.TMA_RINGS}, before={Stage.WAITS})
def start_products_early(kernel: Kernel) -> None:
    for loop in kernel.body.find(For):
        if loads_take_turns(loop) or loop.body.find(AwaitPriorGrid):  # No load may overtake that.
            continue
        ops = loop.body.ops
        fresh = [op for op in ops if isinstance(op, Product) and _starts_afresh(op, loop)]
        meetings = _meetings(ops) if len(fresh) > 1 else []
        for first, second in combinations(fresh, 2):
            start, stop = ops.index(first) + 1, ops.index(second) + 1
            if start < stop and any({first.result, second.result} <= met for met in meetings):
                if moved := _needed(second, ops[start:stop]):
                    ops[start:stop] = moved + [op for op in ops[start:stop] if op not in moved]


def _starts_afresh(product: Product, loop: For) -> bool:
    return bool(product.a_in_shared and not product.accumulator and reads_slots_only(product, loop))


def _meetings(ops: list[Op]) -> list[set[Value]]:
    """For each elementwise op, the results that reach it with registers of their own.

    One that was added to a sum on the way has given its registers up for the next product.
    """
    joins = (map(_sources, op.operands) for op in ops if op.elementwise and len(op.operands) > 1)
    return [{sources[0] for sources in join if len(sources) == 1} for join in joins]


def _sources(tile: Value) -> list[Value]:
    """The products' results and the carried tiles that `tile` is an elementwise function of."""
    return [value for value, _ in origins(tile) if isinstance(value.producer, Product | None)]


def _needed(product: Product, ops: list[Op]) -> list[Op]:
    """Those of `ops` that must move with the product. None, unless they only load its slots."""
    needed: list[Op] = []
    wanted = set(product.results)
    for op in reversed(ops):
        if not wanted.isdisjoint(op.results) or isinstance(op, Fill) and op.ring in wanted:
            is_scalar = op.pure and all(value.type.size == 1 for value in op.operands)
            if not (op is product or is_scalar or isinstance(op, Acquire | Fill)):
                return []
            needed.insert(0, op)
            wanted.update(op.operands)
    return needed
