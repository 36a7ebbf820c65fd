"""Keeps the warpgroups out of step, so that one multiplies while another does vector work.

Left alone they fall into step, and compete first for the tensor cores, then for the other units.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.core import Kernel, Op
from tilekit.ir.ops.control import For
from tilekit.ir.ops.hardware import AwaitProducts, Barrier, Product
from tilekit.ir.ops.output import Report
from tilekit.ir.ops.rings import PassTurn, Pin, Roles, TakeTurn
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring


@kernel_pass(needs={Stage.BARRIERS})
def alternate_warpgroups(kernel: Kernel) -> None:
    """Mark a part of each loop, the *turn*, that only one consumer warpgroup runs at a time.

    No turn may contain a barrier, which the warpgroup that waits for its turn would never reach.
    """
    for roles in kernel.body.find(Roles):
        for loop in roles.consumer.find(For) if roles.consumers > WARPGROUP else ():
            ops = loop.body.ops
            if any(isinstance(op, Pin) for op in ops):  # `overlap_products` has placed any turn.
                _drop_blocked_turn(ops)
            elif _runs_straight(loop) and (turn := _exclusive_part(ops, kernel.persistent)):
                ops[turn] = [TakeTurn(), *ops[turn], PassTurn()]


def _synchronizes(op: Op) -> bool:
    return any(isinstance(inner, Barrier | Report) for inner in op.walk())


def _drop_blocked_turn(ops: list[Op]) -> None:
    ends = [n for n, op in enumerate(ops) if isinstance(op, TakeTurn | PassTurn)]
    if ends and any(map(_synchronizes, ops[ends[0] : ends[1]])):
        del ops[ends[1]], ops[ends[0]]


def _runs_straight(loop: For) -> bool:
    is_broken = any(op.jumps or _synchronizes(op) for op in loop.body.walk())
    return not is_broken and not loads_share_a_ring(loop)


def _exclusive_part(ops: list[Op], is_persistent: bool) -> slice | None:
    """The ops of a turn: the vector work between two products, or else the loop's only product."""
    products = [n for n, op in enumerate(ops) if isinstance(op, Product) and op.is_asynchronous]
    waits = [n for n, op in enumerate(ops) if isinstance(op, AwaitProducts) and op.products]
    if products and waits and waits[0] < products[-1]:
        # Where two products follow the vector work, the turn lasts until both have started, so that
        # the other warpgroup's do not come between. That is known to pay only in persistent blocks.
        starts_both = is_persistent and sum(n > waits[0] for n in products) == 2
        return slice(waits[0] + 1, products[-1] + starts_both)
    match [ops[n] for n in products]:
        case [Product() as only] if waits and only.a_in_shared:
            return slice(products[0], products[0] + 1)
    return None
