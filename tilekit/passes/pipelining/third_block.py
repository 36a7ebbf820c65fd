"""Lets three small blocks share a multiprocessor, where that hides more than a rotated loop does.

Attention with a narrow head has more vector work than products. Rotating its loop takes so many
registers that only two blocks are resident, and two warpgroups cannot keep the vector units busy.
Left as it is, the loop fits three times, and each block multiplies while the others do the rest.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP, blocks_that_fit
from tilekit.ir.core import Kernel
from tilekit.ir.ops.control import For
from tilekit.ir.ops.hardware import Allocate, Product
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.ops.rings import Copy, Fill, Ring
from tilekit.passes.analysis.costs import tensor_cycles, vector_cycles
from tilekit.passes.contracts import Stage, kernel_pass

_BLOCKS = 3
# A thread's registers for both accumulators and the second product's operand. With fewer, the
# rotated loop is small too. With more, three blocks would spill.
_REGISTERS = range(97, 129)
_MOST_VECTOR_WORK = 3  # Times the cycles of the products. Longer work needs registers of its own.


@kernel_pass(needs={Stage.TMA_RINGS}, before={Stage.WAITS})
def admit_third_block(kernel: Kernel, consumers: int, shared_limit: int) -> None:
    """Set `resident_blocks`, if the kernel's only products are two in a loop that gains by it."""
    options, products = kernel.options, kernel.body.find(Product)
    if consumers > WARPGROUP or options.max_registers or options.occupancy not in (None, _BLOCKS):
        return
    for loop in kernel.body.find(For):
        is_alone = products == [op for op in loop.body.ops if isinstance(op, Product)]
        if not (is_alone and _gains(loop)):
            continue
        if blocks_that_fit(shared_limit, _shared_bytes(kernel, loop)) >= _BLOCKS:
            kernel.resident_blocks = _BLOCKS


def _gains(loop: For) -> bool:
    body = loop.body
    match body.find(Product):
        case [first, second] if first.a_in_shared and not second.a_in_shared and second.accumulator:
            registers = (first.type.nbytes + second.a_type.nbytes + second.type.nbytes) // 4
            # Any tile beside the two operands, such as a bias, would need registers too.
            loads = [op for op in body.walk() if isinstance(op, Fill | Copy | TileRead)]
            return (
                registers // WARPGROUP in _REGISTERS
                and first.is_asynchronous
                and second.is_asynchronous
                and [type(op) for op in loads] == [Fill, Fill]
                and 1 <= vector_cycles(body) / tensor_cycles(body) <= _MOST_VECTOR_WORK
            )
    return False


def _shared_bytes(kernel: Kernel, loop: For) -> int:
    """About what a block needs, with two stages for the loop's loads and one for any other."""
    rings = kernel.body.find(Ring)
    of_rings = {buffer for ring in rings for buffer in ring.operands}
    buffers = [op.size for op in kernel.body.find(Allocate) if op.result not in of_rings]
    slots = [ring.slot_bytes for ring in rings + [fill.queue for fill in loop.body.find(Fill)]]
    return sum(buffers + slots)
