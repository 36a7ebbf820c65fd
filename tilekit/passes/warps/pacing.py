"""Keeps the blocks of a long matrix product abreast, so that they share their operands in L2.

Each group of multiprocessors has its own clock, and the clocks differ by a few percent. Within a
millisecond, the fast blocks are so far ahead that L2 has dropped a tile before the slow ones want
it. Memory then supplies it again, and the power for that lowers every clock. Waiting costs the fast
blocks nothing, since a persistent kernel ends with its slowest block anyway.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.control import BlockId, For
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Fill, KeepPace, Receive, Roles
from tilekit.ir.types import int32
from tilekit.passes.analysis.costs import tensor_cycles
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.ROLES, Stage.WAITS})
def keep_pace(kernel: Kernel) -> None:
    """Put a `KeepPace` before the producer's loop of steps, if every tile takes equally many."""
    (roles,) = kernel.body.find(Roles)
    products, fills = roles.consumer.find(Product), roles.producer.find(Fill)
    if not (kernel.persistent and fills) or roles.gathers or roles.consumers == WARPGROUP:
        return
    if len(products) != 1 or not products[0].chained:  # Other loops ask less of memory.
        return
    if any(fill.boxes.tensor_map is None for fill in fills):
        return  # A producer that writes its own maps has no registers to spare.
    flow = Flow(roles.producer)
    steps, *outer = max(map(flow.loops, fills), key=len)
    if not (outer and isinstance(steps, For) and _is_equal_work(steps, flow)):
        return
    builder = Builder(location=steps.location)
    distance = builder.cast(builder.binary("sub", steps.stop, steps.start), int32)
    count = builder.binary("floordiv", distance, builder.cast(steps.step, int32))
    cycles = tensor_cycles(Region(ops=[*products]))
    builder.add(KeepPace(builder.binary("mul", builder.binary("max", count, 0), cycles)))
    ops = flow.region[steps].ops
    ops[ops.index(steps) : ops.index(steps)] = builder.ops


def _is_equal_work(steps: For, flow: Flow) -> bool:
    """Whether a loop runs equally often in every block, and for every tile."""
    sources = Slice(flow, [steps.start, steps.stop, steps.step]).ops
    return not any(isinstance(op, BlockId | Receive) for op in sources)
