"""Peels the first step off a sum of products that starts from zero.

A wgmma can overwrite its sums in place of adding to them. Clearing them would leave the tensor
cores idle for some 400 cycles between any two tiles of a block.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Select, constant_of
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import AwaitProducts, Product
from tilekit.ir.ops.memory import TileRead, is_zero_bits
from tilekit.ir.ops.rings import Copy, Roles
from tilekit.passes.analysis.early_loads import iteration_after
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.rewriting import Structure, replace_uses
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.BARRIERS})
def peel_first_steps(kernel: Kernel) -> None:
    """Peel the loop of a kernel's lone product, if a block runs it for tile after tile."""
    for roles in kernel.body.find(Roles):
        match roles.consumer.find(Product):
            case [Product(chained=True) as product] if roles.consumers > WARPGROUP:
                _peel(product, Structure(roles.consumer), kernel)


def _peel(product: Product, structure: Structure, kernel: Kernel) -> None:
    loop, *outer = structure.loops(product)
    if not (outer and isinstance(loop, For) and _starts_from_zero(product, loop)):
        return
    ops = structure.region[loop].ops
    at = ops.index(loop)
    if _always_runs(loop, Ranges(kernel)):
        ops[at:at] = _take_first_step(loop, product)
    # A branch takes registers, which a row of scales or biases would then lack.
    elif not any(isinstance(op, TileRead) for op in ops[at:]):
        _peel_in_branch(loop, product, ops)


def _starts_from_zero(product: Product, loop: For) -> bool:
    if loop.body.find(Copy) or product.accumulator not in loop.carried:
        return False
    return is_zero_bits(constant_of(loop.initial[loop.carried.index(product.accumulator)]))


def _always_runs(loop: For, ranges: Ranges) -> bool:
    start, stop, step = map(ranges.of, (loop.start, loop.stop, loop.step))
    return step.low > 0 and start.high < stop.low


def _peel_in_branch(loop: For, product: Product, ops: list[Op]) -> None:
    """Branch on whether the loop runs. ptxas lets no sums be in flight where the branches meet."""
    wait = next(op for op in ops[ops.index(loop) :] if isinstance(op, AwaitProducts))
    first, last = ops.index(loop), ops.index(wait)
    merged = tuple(x for op in ops[first : last + 1] for x in op.results if x not in wait.operands)

    # The ops after the loop run in both branches. In one, the loop gives what it began with.
    unrun: dict[Value, Value] = dict(zip(loop.results, loop.initial))
    skipping = [op.clone(unrun) for op in ops[first + 1 : last]]
    unrun |= {done: unrun[sums] for done, sums in zip(wait.results, wait.operands)}
    skipping.append(Yield(tuple(unrun[x] for x in merged)))

    head = Builder(location=loop.location)
    _, runs = iteration_after(head, loop, loop.start, 0)
    running = [*_take_first_step(loop, product), *ops[first : last + 1], Yield(merged)]
    branch = If(runs, Region(ops=running), Region(ops=skipping), tuple(x.type for x in merged))
    branch.results = tuple(x.twin(branch) for x in merged)
    replace_uses(Region(ops=ops[last + 1 :]), dict(zip(merged, branch.results)))
    ops[first : last + 1] = [*head.ops, branch]


def _take_first_step(loop: For, product: Product) -> list[Op]:
    """Give the ops of the loop's first iteration, and make the loop begin with its second."""
    copies = dict(zip(loop.body.arguments, (loop.start, *loop.initial)))
    *step, end = (op.clone(copies) for op in loop.body.ops)
    overwriting = copies[product.result].producer
    assert isinstance(overwriting, Product)
    overwriting.accumulator, overwriting.chained = None, False
    builder = Builder(step, loop.location)
    second, has_more = iteration_after(builder, loop, loop.start, 1)
    loop.start = builder.emit(Select(has_more, second, loop.stop))  # `second` may have overflowed.
    loop.initial = tuple(end.operands)
    return builder.ops
