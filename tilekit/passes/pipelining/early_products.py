"""Starts a product together with an earlier one, if an elementwise op combines their results.

    p = exp(q @ k);  ds = p * (do @ v)

The second product then runs during the `exp`. Both results are live at the multiplication anyway,
so this takes no more registers.

A product whose operand is staged through shared memory also goes ahead of one that only adds to a
running sum, as in the backward pass of attention when one kernel finds all three gradients.
"""

from __future__ import annotations

from itertools import combinations, pairwise

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import AwaitPriorGrid, For
from tilekit.ir.ops.hardware import Allocate, Product, WriteShared
from tilekit.ir.ops.rings import Acquire, ProducersFill, Release
from tilekit.passes.analysis.operands import origins
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring, reads_slots_only


@kernel_pass(needs={Stage.TMA_RINGS}, before={Stage.WAITS})
def start_products_early(kernel: Kernel) -> None:
    """Move each such product, with its loads, to just after the earlier product."""
    for loop in kernel.body.find(For):
        # Moving a product moves its loads, and no load may pass a wait for the previous launch.
        if loads_share_a_ring(loop) or loop.body.find(AwaitPriorGrid):
            continue
        ops = loop.body.ops
        for first, second in pairwise([op for op in ops if isinstance(op, Product)]):
            _stage_before_summing(first, second, loop)
        fresh = [op for op in ops if isinstance(op, Product) and _starts_afresh(op, loop)]
        meetings = _meetings(ops) if len(fresh) > 1 else []
        for first, second in combinations(fresh, 2):
            start, stop = ops.index(first) + 1, ops.index(second) + 1
            if start < stop and any({first.result, second.result} <= met for met in meetings):
                if moved := _needed(second, ops[start:stop]):
                    ops[start:stop] = moved + [op for op in ops[start:stop] if op not in moved]


def _stage_before_summing(summing: Product, staged: Product, loop: For) -> None:
    """Start `summing` just after `staged`, if all that parts them is the staging of an operand.

    The two then run back to back, and neither is in flight while the warps wait for each other.
    """
    ops = loop.body.ops
    span = slice(ops.index(summing), ops.index(staged) + 1)
    between = [op for op in ops[span][1:-1] if not (op.pure or isinstance(op, Allocate | Release))]
    match between:
        case [WriteShared() as write] if write.buffer is staged.a and not staged.accumulator:
            users = [op for op in loop.body.walk() if summing.result in op.operands]
            if users == ops[-1:] and not summing.a_in_shared and reads_slots_only(summing, loop):
                # A slot is released only after the products that read it.
                ops[span] = sorted(ops[span], key=lambda op: op is summing or type(op) is Release)


def _starts_afresh(product: Product, loop: For) -> bool:
    """Whether the product reads only shared memory, and so needs no value from registers."""
    return bool(product.a_in_shared and not product.accumulator and reads_slots_only(product, loop))


def _meetings(ops: list[Op]) -> list[set[Value]]:
    """For each elementwise op, the results that are live together, in separate registers, at it.

    An operand that mixes several results does not count: once a result has been added to a sum,
    its registers are free for the next product.
    """
    joins = (map(_sources, op.operands) for op in ops if op.elementwise and len(op.operands) > 1)
    return [{sources[0] for sources in join if len(sources) == 1} for join in joins]


def _sources(tile: Value) -> list[Value]:
    """The products' results and the carried tiles that `tile` is an elementwise function of."""
    return [value for value, _ in origins(tile) if isinstance(value.producer, Product | None)]


def _needed(product: Product, ops: list[Op]) -> list[Op]:
    """The product and those of `ops` that it depends on, which must move with it.

    Empty if it depends on more than scalar arithmetic and the loading of its slots.
    """
    needed: list[Op] = []
    wanted = set(product.results)
    for op in reversed(ops):
        if not wanted.isdisjoint(op.results) or isinstance(op, ProducersFill) and op.ring in wanted:
            is_scalar = op.pure and all(value.type.size == 1 for value in op.operands)
            if not (op is product or is_scalar or isinstance(op, Acquire | ProducersFill)):
                return []
            needed.insert(0, op)
            wanted.update(op.operands)
    return needed
