"""How a tile's elements are ordered in global memory."""

from __future__ import annotations

from tilekit.ir.core import Kernel, Value
from tilekit.ir.ops.arithmetic import Binary, Constant, Select, constant_of
from tilekit.ir.ops.memory import (
    IndexedAccess,
    Load,
    TileAccess,
    TileRead,
    View,
)
from tilekit.ir.shapes import needs_padding
from tilekit.layout.linear import Layout, axis_bits, leading, log2, powers
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Flow

SECTOR_BYTES = 32  # Global memory is read and written in whole sectors.


def unit_axis(array: View, shape: tuple[int, ...]) -> int | None:
    """The axis along which a tile of `array` is contiguous."""
    axes = [axis for axis, stride in enumerate(array.strides) if constant_of(stride) == 1]
    return max(axes, key=lambda axis: (shape[axis], axis), default=None)


def contiguous_axis(load: TileRead) -> int | None:
    """The axis of the loaded tile along which its elements are neighbours in memory."""
    if isinstance(load, Load):
        return unit_axis(load.array, load.shape)
    shape, first = load.result.shape, list(load.vector[:1])
    return next((a for a in range(len(shape)) if first and axis_bits(shape, a)[:1] == first), None)


def is_on_grid(op: TileAccess, facts: Facts) -> bool:
    """Whether the tile starts at a multiple of its shape. Such tiles never partly overlap."""
    return all(is_multiple(start, n, facts) for start, n in zip(op.origin, op.true_shape))


def is_multiple(start: Value, extent: int, facts: Facts) -> bool:
    """Facts know only powers of two, so other extents are looked for as a factor of `start`."""
    match start.producer:
        case Constant(value=number):
            return number % extent == 0 or number == start.dtype.bounds[0]  # Outside every array.
        case Select(x=x, y=y) if needs_padding((extent,)):
            return is_multiple(x, extent, facts) and is_multiple(y, extent, facts)
        case Binary(function="mul", y=factor) if constant_of(factor) == extent:
            return True
    return facts[start].divisor % extent == 0


def can_move(view: View, kernel: Kernel, flow: Flow) -> bool:
    """Whether one of the user's blocks may compute `view` more than once, and so move it."""
    return len(flow.loops(view)) > kernel.persistent


def contiguous_bits(steps: tuple[int | None, ...]) -> list[int]:
    """The index bits that walk through neighbouring elements: their steps are 1, 2, 4..."""
    run: list[int] = []
    while 1 << len(run) in steps:
        run.append(1 << steps.index(1 << len(run)))
    return run


def moved_tile(op: TileAccess | IndexedAccess) -> Value:
    """The tile that an access reads or writes."""
    return (op.results or op.operands)[-1]


def address_order(op: TileAccess | IndexedAccess, facts: Facts) -> tuple[list[int], int]:
    """The tile's index bits by rising address, and how many of them are known to be contiguous."""
    tile = moved_tile(op).type
    if isinstance(op, IndexedAccess):
        run = contiguous_bits(facts[op.offsets].steps)
    else:
        axis = unit_axis(op.array, tile.shape)
        run = [] if axis is None else axis_bits(tile.shape, axis)
    return run + [bit for bit in powers(1, tile.size) if bit not in run], len(run)


def wastes_sectors(layout: Layout, order: list[int], contiguous: int, itemsize: int) -> bool:
    """Whether a warp's access in `layout` uses less of each sector than another layout would.

    `order` and `contiguous` come from `address_order`.
    """
    run, sector = order[:contiguous], log2(SECTOR_BYTES // itemsize)
    own = len(leading(run, layout.registers))
    neighbours = len(leading(run[own:], layout.lanes))
    if own == len(run) <= sector:
        return False
    return own > sector or own + neighbours < min(len(run), max(sector, own + 1))
