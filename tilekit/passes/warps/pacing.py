"""Keeps the blocks of a long matrix product abreast, so that they share their operands in L2.

Each group of multiprocessors has its own clock, and the clocks differ by a few percent. Within a
millisecond, the fast blocks are so far ahead that L2 has dropped a tile before the slow ones want
it. Memory then supplies it again, and the power for that lowers every clock. Waiting costs the fast
blocks nothing, since a persistent kernel ends with its slowest block anyway.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import BlockId, For
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Fill, KeepPace, Receive, Roles
from tilekit.ir.types import int32
from tilekit.passes.analysis.costs import tensor_cycles
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.ROLES})
def keep_pace(kernel: Kernel) -> None:
    """Put a `KeepPace` before the producer's loop of steps, if every tile takes equally many."""
    (roles,) = kernel.body.find(Roles)
    if not kernel.persistent or roles.gathers or roles.consumers == WARPGROUP:
        return
    flow, products = Flow(roles.producer), roles.consumer.find(Product)
    loops = {flow.parent[fill] for fill in roles.producer.find(Fill)}
    steps = max(filter(None, loops), key=lambda loop: len(flow.loops(loop)), default=None)
    if len(products) != 1 or not isinstance(steps, For) or not _is_equal_work(steps, flow):
        return
    builder = Builder(location=steps.location)
    count = builder.cast(builder.binary("sub", steps.stop, steps.start), int32)
    cycles = round(tensor_cycles(Flow(roles.consumer).region[products[0]]))
    builder.add(KeepPace(builder.binary("mul", count, cycles // int(constant_of(steps.step) or 1))))
    ops = flow.region[steps].ops
    ops[ops.index(steps) : ops.index(steps)] = builder.ops


def _is_equal_work(steps: For, flow: Flow) -> bool:
    """Whether a loop runs for each of several tiles, and as often in each block and each tile."""
    sources = Slice(flow, [steps.start, steps.stop]).ops
    varies = any(isinstance(op, BlockId | Receive) for op in sources)
    return bool(flow.loops(steps)) and (constant_of(steps.step) or 0) > 0 and not varies
