"""Runs a product and the sum that takes it in one part at a time, to save registers.

    total += mma(a, b, 0) * scale

holds the product beside the total, as any float8 sum does. In parts, only the total is ever whole.
"""

from __future__ import annotations

from tilekit.ir.core import Kernel, Op, Region
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.hardware import AwaitProducts, InParts, Product
from tilekit.ir.ops.rings import Acquire, Peek, Pin, Release
from tilekit.layout.linear import axis_bits, log2
from tilekit.passes.analysis.liveness import has_effect
from tilekit.passes.analysis.rewriting import Structure, dependents, replace_uses
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring

_PART_REGISTERS = 64  # With fewer, wgmma spends more time reading `a` than multiplying.


@kernel_pass(needs={Stage.BARRIERS})
def promote_in_parts(kernel: Kernel) -> None:
    """Put the only product of a loop, with the ops on its result, in an `InParts`."""
    for loop in kernel.body.find(For):
        match loop.body.find(Product):
            case [product] if runs_in_parts(product) and product in loop.body.ops:
                if not loads_share_a_ring(loop):
                    _enclose(product, loop.body)


def runs_in_parts(product: Product) -> bool:
    is_fresh = product.is_asynchronous and product.a_in_shared and not product.accumulator
    return bool(is_fresh) and 1 << len(product.layout.registers) > _PART_REGISTERS


def _enclose(product: Product, body: Region) -> None:
    wait, *sums = dependents(body.ops[:-1], product.result)
    assert isinstance(wait, AwaitProducts)
    if not sums or not all(op.pure and op.elementwise for op in sums):
        return
    enclosed, users = [product, wait, *sums], Structure(body).users
    if any(user not in enclosed for op in enclosed[:-1] for user in users[op.result]):
        return
    start, stop = body.ops.index(product), body.ops.index(sums[-1])
    others = [op for op in body.ops[start:stop] if op not in enclosed]
    if not all(isinstance(op, Acquire | Release | Peek) or _only_reads(op) for op in others):
        return
    slots = [buffer.producer for buffer in product.buffers]
    acquires = [op for op in slots if isinstance(op, Acquire) and op in body.ops]
    held = [op.ring for op in acquires if op.queue.mbarriers]
    if not held:
        return
    # Without the pin, ptxas moves a part's sum under the next part's wgmma, and so holds both.
    total, pin = sums[-1].result, Pin(sums[-1].result, held[0])
    pin.result.layout, later = total.layout, Region(ops=body.ops[stop + 1 :])
    used_later = {operand for op in later.walk() for operand in op.operands}
    extras = [value for op in others for value in op.results if value in used_later]
    inside = Region(ops=[*body.ops[start : stop + 1], pin, Yield((pin.result, *extras))])
    parts = InParts(inside, tuple(value.type for value in (total, *extras)), _part_bits(product))
    parts.location, renamed = product.location, dict(zip((total, *extras), parts.results))
    for old, new in renamed.items():
        new.layout = old.layout
    replace_uses(later, renamed)
    body.ops[start : stop + 1] = [parts]


def _only_reads(op: Op) -> bool:
    return not any(inner.jumps or has_effect(inner) for inner in op.walk())


def _part_bits(product: Product) -> tuple[int, ...]:
    """The index bits that tell the parts apart. One instruction covers both rows of a thread."""
    registers = sorted(product.layout.registers)
    registers.remove(next(bit for bit in axis_bits(product.type.shape, -2) if bit in registers))
    return tuple(registers[log2(_PART_REGISTERS) - 1 :])
