"""Decides which block does which part of the user's grid, and when."""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import AwaitPriorGrid, BlockCount, BlockId, For, LaunchDependents, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import UserGrid
from tilekit.ir.types import TileType, int32, uint32
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.UNITS}, before={Stage.TMA_RINGS})
def schedule_blocks(kernel: Kernel) -> None:
    """Make a kernel persistent if its blocks do equal work, and else start with the last blocks.

    A persistent block loads its next tile while it stores the last one. Unequal blocks are better
    left to the hardware's scheduler, and in a triangular problem the last ones are the longest.
    """
    flow = Flow(kernel.body)
    # A kernel that may wait for other blocks or launches could depend on the order of its blocks.
    if any(isinstance(op, AwaitPriorGrid | LaunchDependents) for op in flow.parent):
        return
    if any(op.is_ordered for op in flow.parent):
        return
    control = {outer for op in kernel.body.find(Product) for outer in flow.ancestors(op)}
    # The grid axes whose block index decides how many products a block runs.
    uneven = {op.axis for op in Slice(flow, control).ops if isinstance(op, BlockId)}
    # A loop that strides by the number of blocks is the author's own way to share out equal work.
    shared_out = any(
        isinstance(op, For) and isinstance(op.step.producer, BlockCount) for op in control
    )
    # A kernel that reads the grid's size may already have chosen an order for its blocks.
    if 0 in uneven and not kernel.body.find(BlockCount):
        _reverse(kernel)
    elif (shared_out or not uneven) and not kernel.options.plain_launch:
        _make_persistent(kernel)


def _reverse(kernel: Kernel) -> None:
    def mirror(op: Op, builder: Builder) -> list[Value] | None:
        if not (isinstance(op, BlockId) and op.axis == 0):
            return None
        last = builder.binary("sub", builder.emit(BlockCount(0)), 1)
        return [builder.binary("sub", last, builder.emit(BlockId(0)))]

    rewrite(kernel.body, mirror)


def _make_persistent(kernel: Kernel) -> None:
    """Wrap the body in a loop in which each launched block plays several of the user's blocks."""
    builder, work = Builder(), kernel.body
    extents = [builder.cast(builder.emit(UserGrid(axis)), uint32) for axis in range(3)]
    total = builder.binary("mul", builder.binary("mul", extents[0], extents[1]), extents[2])
    with builder.region(TileType(int32)) as body:
        number, coordinates = builder.cast(body.arguments[0], uint32), []
        for extent in extents[:2]:
            coordinates.append(builder.cast(builder.binary("mod", number, extent), int32))
            number = builder.binary("floordiv", number, extent)
        coordinates.append(builder.cast(number, int32))

        def virtual(op: Op, builder: Builder) -> list[Value] | None:
            if isinstance(op, BlockCount):
                return [builder.emit(UserGrid(op.axis))]
            return [coordinates[op.axis]] if isinstance(op, BlockId) else None

        rewrite(work, virtual)
        body.ops += work.ops
    first, stride = builder.emit(BlockId(0)), builder.emit(BlockCount(0))
    builder.add(For(first, builder.cast(total, int32), stride, (), body))
    work.ops = [*builder.ops, Yield()]
    kernel.persistent = True
