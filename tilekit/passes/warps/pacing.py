"""Keeps the blocks of a long matrix product abreast, so that they share their operands in L2.

The multiprocessors' clocks differ by a few percent. With a deep ring, the fast blocks get so far
ahead that L2 has dropped a tile before the slow ones want it, and memory must supply it again. With
a shallow ring, the first block to want a tile waits for memory, while the others catch up.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.arithmetic import Unary
from tilekit.ir.ops.control import BlockId, For
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Fill, Receive, Roles
from tilekit.ir.types import int64
from tilekit.passes.analysis.costs import tensor_cycles
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.contracts import Stage, kernel_pass

_LEAD_CYCLES = 2048  # So much work in a ring hides the latency of L2, but not that of memory.
_LEAST_LEAD = 4  # Slots, of which the consumers hold two.
_LONG_SUM_CYCLES = 1 << 16  # The operands of shorter sums stay in L2, however the blocks drift.


@kernel_pass(needs={Stage.RING_DEPTHS})
def keep_pace(kernel: Kernel) -> None:
    """Make the producer leave some slots empty, if at run time its sums prove to be long."""
    (roles,) = kernel.body.find(Roles)
    products, fills = roles.consumer.find(Product), roles.producer.find(Fill)
    is_plain = len(products) == 1 and products[0].chained and not roles.gathers
    if not (kernel.persistent and fills and is_plain) or roles.consumers == WARPGROUP:
        return
    flow, cycles = Flow(roles.producer), tensor_cycles(Region(ops=[*products]))
    steps, lead = max(map(flow.loops, fills), key=len)[0], max(_LEAST_LEAD, _LEAD_CYCLES // cycles)
    fills = [fill for fill in fills if flow.parent[fill] is steps]
    is_deep = bool(fills) and all(fill.queue.stages > lead for fill in fills)
    if not (is_deep and isinstance(steps, For) and _is_equal_work(steps, flow)):
        return

    head = Builder(location=steps.location)
    start, stop, step = (head.cast(x, int64) for x in (steps.start, steps.stop, steps.step))
    count = head.binary("floordiv", head.binary("sub", stop, start), step)
    is_long = head.compare("ge", count, _LONG_SUM_CYCLES // cycles)
    is_short = head.emit(Unary("not", is_long))
    ops = flow.region[steps].ops
    ops[ops.index(steps) : ops.index(steps)] = head.ops
    for fill in fills:
        fill.paced, fill.spare_slots = is_long, fill.queue.stages - lead
        if fill.paired:  # A shallow ring could not hide the wait for the partner.
            builder, at = Builder(location=fill.location), steps.body.ops.index(fill)
            fill.paired = builder.binary("and", fill.paired, is_short)
            steps.body.ops[at:at] = builder.ops


def _is_equal_work(steps: For, flow: Flow) -> bool:
    """Whether a loop runs equally often in every block, and for every tile."""
    sources = Slice(flow, [steps.start, steps.stop, steps.step]).ops
    return not any(isinstance(op, BlockId | Receive) for op in sources)
