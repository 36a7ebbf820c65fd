"""Peels the first step off a sum of products that starts from zero.

A wgmma can overwrite its sums in place of adding to them. Clearing them would leave the tensor
cores idle for some 400 cycles between any two tiles of a block.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import AwaitProducts, Product
from tilekit.ir.ops.memory import is_zero_bits
from tilekit.ir.ops.rings import Copy, Roles
from tilekit.passes.analysis.early_loads import iteration_after
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.BARRIERS})
def peel_first_steps(kernel: Kernel) -> None:
    """Do so only in a kernel's lone product, where a block computes one tile after another."""
    for roles in kernel.body.find(Roles):
        match roles.consumer.find(Product):
            case [Product(chained=True) as product] if roles.consumers > WARPGROUP:
                flow = Flow(roles.consumer)
                loop, *outer = flow.loops(product)
                if outer and isinstance(loop, For) and _starts_from_zero(product, loop):
                    _peel(loop, product, flow.region[loop].ops)


def _starts_from_zero(product: Product, loop: For) -> bool:
    if loop.body.find(Copy) or product.accumulator not in loop.carried:
        return False
    return is_zero_bits(constant_of(loop.initial[loop.carried.index(product.accumulator)]))


def _peel(loop: For, product: Product, ops: list[Op]) -> None:
    """Replace the loop, and what follows up to its wait, with a branch that has a step and both."""
    first = ops.index(loop)
    last = next(n for n in range(first, len(ops)) if _awaits(ops[n], loop))
    head = Builder(location=loop.location)
    _, runs = iteration_after(head, loop, loop.start, 0)

    skipped = dict(zip(loop.results, loop.initial))
    otherwise = [op.clone(skipped) for op in ops[first + 1 : last]]
    skipped |= {done: skipped[x] for done, x in zip(ops[last].results, ops[last].operands)}

    copies = dict(zip(loop.body.arguments, (loop.start, *loop.initial)))
    *step, end = (op.clone(copies) for op in loop.body.ops)
    peeled = copies[product.result].producer
    assert isinstance(peeled, Product)
    peeled.accumulator, peeled.chained = None, False
    then = Builder(step, loop.location)
    loop.start, loop.initial = then.binary("add", loop.start, loop.step), tuple(end.operands)

    given = tuple(x for op in ops[first : last + 1] for x in op.results if x not in ops[last].operands)
    branch = If(
        runs,
        Region(ops=[*then.ops, *ops[first : last + 1], Yield(given)]),
        Region(ops=[*otherwise, Yield(tuple(skipped[x] for x in given))]),
        tuple(x.type for x in given),
    )
    branch.results = tuple(x.twin(branch) for x in given)
    for op in ops[last + 1 :]:
        for inner in op.walk():
            inner.substitute(dict(zip(given, branch.results)))
    ops[first : last + 1] = [*head.ops, branch]


def _awaits(op: Op, loop: For) -> bool:
    return isinstance(op, AwaitProducts) and any(x in loop.results for x in op.products)
