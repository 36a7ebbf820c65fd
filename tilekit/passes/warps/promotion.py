"""Runs a product and the sum that takes it in one part at a time, to save registers.

    total += mma(a, b, 0) * scale

holds the product beside the total, as any float8 sum does. In parts, only the total is ever whole.
"""

from __future__ import annotations

from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.hardware import AwaitProducts, InParts, Product, ReadShared
from tilekit.ir.ops.memory import Load
from tilekit.ir.ops.rings import Acquire, Pin, Release, Ring
from tilekit.layout.linear import axis_bits, log2
from tilekit.passes.analysis.rewriting import Structure, dependents, replace_uses
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring

_PART_REGISTERS = 64  # With fewer, wgmma spends more time reading `a` than multiplying.


@kernel_pass(needs={Stage.BARRIERS})
def promote_in_parts(kernel: Kernel) -> None:
    """Put the only product of a loop, with the ops on its result, in an `InParts`."""
    for loop in kernel.body.find(For):
        match loop.body.find(Product):
            case [product] if _is_large(product) and product in loop.body.ops:
                if not loads_share_a_ring(loop):
                    _enclose(product, loop.body)


def _is_large(product: Product) -> bool:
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
    start, middle, stop = (body.ops.index(op) for op in (product, wait, sums[-1]))
    others = [op for op in body.ops[start:stop] if op not in enclosed]
    if not all(op.pure or isinstance(op, Acquire | Release | ReadShared | Load) for op in others):
        return
    slots = (buffer.producer for buffer in product.buffers)
    held = [op.ring for op in slots if op in body.ops and isinstance(op, Acquire)]
    held = [ring for ring in held if isinstance(ring.producer, Ring) and ring.producer.mbarriers]
    if not held:
        return
    # Without the pin, ptxas moves a part's sum under the next part's wgmma, and so holds both.
    total, pin = sums[-1].result, Pin(sums[-1].result, held[0])
    releases = [op for op in body.ops[middle:stop] if isinstance(op, Release) and op.ring in held]
    inside = Region(ops=[product, wait, *releases, *sums, pin, Yield(pin.results)])
    parts = InParts(inside, total.type, _part_bits(product))
    parts.location = product.location
    parts.result.layout = pin.result.layout = total.layout
    replace_uses(Region(ops=body.ops[stop + 1 :]), {total: parts.result})
    body.ops[start : stop + 1] = [*(op for op in others if op not in releases), parts]


def _part_bits(product: Product) -> tuple[int, ...]:
    """The index bits that tell the parts apart. One instruction covers both rows of a thread."""
    registers = sorted(product.layout.registers)
    registers.remove(next(bit for bit in axis_bits(product.type.shape, -2) if bit in registers))
    return tuple(registers[log2(_PART_REGISTERS) - 1 :])
