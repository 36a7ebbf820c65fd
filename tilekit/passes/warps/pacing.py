"""Keeps the blocks of a long matrix product abreast, so that they share their operands in L2.

Each group of multiprocessors has its own clock, and the clocks differ by a few percent. Within a
millisecond, the fast blocks are so far ahead that L2 has dropped a tile before the slow ones want
it. Memory must then supply it again, and may not keep up. Waiting costs the fast blocks nothing,
since a persistent kernel ends with its slowest block anyway.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.arithmetic import Select
from tilekit.ir.ops.control import BlockId, For
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Fill, KeepPace, Receive, Roles
from tilekit.ir.types import int32
from tilekit.passes.analysis.costs import tensor_cycles
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.contracts import Stage, kernel_pass

_MOST_STEP_CYCLES = 512  # Larger tiles ask so little of memory that drifting costs them nothing.
_LEAST_TILE_CYCLES = 1 << 16  # The operands of shorter sums stay in L2, however the blocks drift.
# So much work earns one look at the other blocks. A look takes some 600 cycles, so waits are short.
_CYCLES_FOR_A_LOOK = 1 << 13


@kernel_pass(needs={Stage.ROLES, Stage.WAITS})
def keep_pace(kernel: Kernel) -> None:
    """Put a `KeepPace` before the producer's loop of steps, if every tile takes equally many."""
    (roles,) = kernel.body.find(Roles)
    if not (kernel.persistent and (cycles := _cycles_of_small_step(roles))):
        return
    flow = Flow(roles.producer)
    steps, *outer = max(map(flow.loops, roles.producer.find(Fill)), key=len)
    if not (outer and isinstance(steps, For) and _is_equal_work(steps, flow)):
        return
    head = Builder(location=steps.location)
    start, stop, step = (head.cast(x, int32) for x in (steps.start, steps.stop, steps.step))
    work = head.binary(
        "mul", head.binary("floordiv", head.binary("sub", stop, start), step), cycles
    )
    looks, none = head.binary("floordiv", work, _CYCLES_FOR_A_LOOK), head.constant(0, int32)
    head.add(KeepPace(head.emit(Select(head.compare("ge", work, _LEAST_TILE_CYCLES), looks, none))))
    ops = flow.region[steps].ops
    ops[ops.index(steps) : ops.index(steps)] = head.ops


def _cycles_of_small_step(roles: Roles) -> int:
    """The time of a step that is one small product of tiles from TMA, or 0 for any other step."""
    products, fills = roles.consumer.find(Product), roles.producer.find(Fill)
    if roles.is_busy or not fills or roles.consumers == WARPGROUP or len(products) != 1:
        return 0
    cycles = tensor_cycles(Region(ops=[*products]))
    return cycles if products[0].chained and cycles <= _MOST_STEP_CYCLES else 0


def _is_equal_work(steps: For, flow: Flow) -> bool:
    """Whether a loop runs equally often in every block, and for every tile."""
    sources = Slice(flow, [steps.start, steps.stop, steps.step]).ops
    return not any(isinstance(op, BlockId | Receive) for op in sources)
