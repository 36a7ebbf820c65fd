"""Decides which block does which part of the user's grid, and when."""

from __future__ import annotations

from collections.abc import Set
from functools import partial

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import AwaitPriorGrid, BlockCount, BlockId, For, LaunchDependents, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.memory import Store
from tilekit.ir.ops.rings import UserGrid
from tilekit.ir.types import TileType, int32, uint32
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_GROUP_BLOCKS = 512  # About four for each multiprocessor, so that the short ones fill the gaps.


@kernel_pass(needs={Stage.UNITS}, before={Stage.TMA_RINGS})
def schedule_blocks(kernel: Kernel) -> None:
    """Make a kernel persistent if its blocks do equal work, and else start the longest first.

    A persistent block loads its next tile while it stores the last one. Unequal blocks are better
    left to the hardware's scheduler.
    """
    flow = Flow(kernel.body)
    # A kernel that may wait for other blocks or launches could depend on the order of its blocks.
    if any(isinstance(op, AwaitPriorGrid | LaunchDependents) for op in flow.parent):
        return
    if any(op.is_ordered and not _only_adds(op) for op in flow.parent):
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
        _start_longest_first(kernel, last_is_longest=not _only_starts_move(kernel, control))
    elif (shared_out or not uneven) and not kernel.options.plain_launch:
        if not any(map(_keeps_and_adds_sums, kernel.body.find(For))):
            _make_persistent(kernel)


def _keeps_and_adds_sums(loop: For) -> bool:
    """Whether a loop carries several products' sums, and also adds to memory in each iteration.

    Such a loop is short of registers already, and one more loop around it would make it spill more.
    """
    ops = loop.body.ops
    sums = [op for op in ops if isinstance(op, Product) and op.accumulator in loop.carried]
    return len(sums) > 1 and any(map(_only_adds, ops))


def _only_adds(op: Op) -> bool:
    return isinstance(op, Store) and op.adds


def _only_starts_move(kernel: Kernel, control: Set[Op]) -> bool:
    """Whether a later block starts its loops later, and ends them where the others do."""
    moving = {op.result for op in kernel.body.find(BlockId) if op.axis == 0}
    for op in kernel.body.walk():
        if not moving.isdisjoint(op.operands) and not op.regions:
            moving.update(op.results)
    loops = [op for op in control if isinstance(op, For)]
    return any(op.start in moving for op in loops) and not any(op.stop in moving for op in loops)


def _start_longest_first(kernel: Kernel, last_is_longest: bool) -> None:
    """Renumber the blocks of a triangular problem, so that no long one is left for the end.

    A *row* is the blocks that differ only along axis 0, such as those of one attention head. A few
    rows form a group, whose blocks start in order of length. More would not share the L2 cache.
    """
    head = Builder()
    add, sub, mul, div, mod = (
        partial(head.binary, name) for name in ("add", "sub", "mul", "floordiv", "mod")
    )
    x, y, z = (head.cast(head.emit(BlockId(axis)), uint32) for axis in range(3))
    width, height, depth = (head.cast(head.emit(BlockCount(axis)), uint32) for axis in range(3))
    last_x, last_row = sub(width, 1), sub(mul(height, depth), 1)
    # Everything counts back from the end of the grid, so that the last group is a full one.
    back = sub(last_row, add(mul(z, height), y))
    most = head.binary("max", div(head.constant(_GROUP_BLOCKS, uint32), width), 1)
    member = mod(back, most)
    first = sub(back, member)
    rows = head.binary("min", most, add(sub(last_row, first), 1))
    place = add(mul(member, width), sub(last_x, x))
    rank, row = div(place, rows), sub(sub(last_row, first), mod(place, rows))
    numbers = rank if last_is_longest else sub(last_x, rank), mod(row, height), div(row, height)
    renumbered = [head.cast(number, int32) for number in numbers]

    rewrite(kernel.body, lambda op, _: [renumbered[op.axis]] if isinstance(op, BlockId) else None)
    kernel.body.ops[:0] = head.ops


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
