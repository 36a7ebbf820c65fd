"""Runs a tile of 129 to 192 rows on three consumer warpgroups, so that its padding costs nothing.

Layouts know only powers of two. So the tile is laid out for four warpgroups, which leaves the last
with nothing but padding, and the producer takes its place.
"""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import ControlFlow
from tilekit.ir.ops.hardware import AwaitProducts, Product, ReadShared
from tilekit.ir.ops.memory import TileAccess, TileRead
from tilekit.ir.ops.rings import Copy, Pin, Roles
from tilekit.ir.ops.tiles import Mma
from tilekit.layout.linear import Layout, LinearMap
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.products.block_size import live_sum_bytes
from tilekit.units import WGMMA

LAID_OUT_THREADS, PRESENT_THREADS = 4 * WARPGROUP, 3 * WARPGROUP
_ROWS = range(2 * WGMMA.least_rows + 1, 3 * WGMMA.least_rows + 1)
_MOST_SUM_REGISTERS = 128  # Of the 160 that a thread has.


def suits_three_groups(kernel: Kernel) -> bool:
    products = kernel.body.find(Mma)
    if not all(WGMMA.fits(op) and op.unpadded and op.unpadded[0] in _ROWS for op in products):
        return False
    return live_sum_bytes(kernel) <= 4 * _MOST_SUM_REGISTERS * PRESENT_THREADS


@kernel_pass(needs={Stage.ROLES, Stage.EXCHANGES})
def check_absent_group(kernel: Kernel) -> None:
    """Refuse if the fourth warpgroup would have had to share or to store anything."""
    (roles,) = kernel.body.find(Roles)
    for op in roles.consumer.walk():
        if op.pure or op.terminator or isinstance(op, _PRIVATE):
            continue
        layouts = [op.layout] if isinstance(op, Copy) else [x.layout for x in _tiles(op)]
        if not all(_can_be_missed(op, layout) for layout in layouts):
            raise Refusal("more than the rows of its products would be spread over its threads")


_PRIVATE = (ControlFlow, Product, AwaitProducts, Pin, ReadShared, TileRead)


def _tiles(op: Op) -> list[Value]:
    return [value for value in op.operands if value.type.size > 1]


def _can_be_missed(op: Op, layout: Layout) -> bool:
    """Whether the fourth warpgroup's elements are copies of another's, or padding."""
    lower, upper = layout.warps[2:]
    if not (lower and upper):
        return True
    if not isinstance(op, TileAccess) or isinstance(op, Copy):
        return False
    starts = (LinearMap.coordinate(op.tile_type.shape, axis) for axis in range(op.tile_type.rank))
    return any(start(lower | upper) >= end for start, end in zip(starts, op.true_shape))
