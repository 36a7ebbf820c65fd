"""How a tile's elements are ordered in global memory, and how many one instruction may move."""

from __future__ import annotations

import math

from tilekit.arch import Arch
from tilekit.ir.core import Kernel, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.memory import (
    Atomic,
    Gather,
    IndexedAccess,
    Load,
    Scatter,
    Store,
    TileAccess,
    View,
)
from tilekit.ir.types import DType, bfloat16, float16, float32
from tilekit.layout.linear import Layout, axis_bits, leading, log2, powers
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.passes.analysis.facts import Facts

SECTOR_BYTES = 32  # The unit in which global memory moves.


def vectorize(kernel: Kernel, facts: Facts, arch: Arch) -> None:
    """Give each access the widest vector that is allowed, aligned, and masked as a whole."""
    for op in kernel.body.walk():
        if isinstance(op, Load | Store) and not op.is_ordered:
            op.vector = _tile_vector(op, facts)
        elif isinstance(op, Gather | Scatter) and not op.is_ordered:
            op.vector = _indexed_vector(op, facts)
        elif isinstance(op, Atomic) and op.function == "add":
            op.vector = _indexed_vector(op, facts)[: log2(_atomic_addends(op.result.dtype, arch))]


def _atomic_addends(dtype: DType, arch: Arch) -> int:
    """How many elements one instruction can add to."""
    if arch.has_vector_atomics and dtype in (float16, bfloat16, float32):
        return VECTOR_BYTES // dtype.itemsize
    return 2 if dtype is float16 else 1


def unit_axis(array: View, shape: tuple[int, ...]) -> int | None:
    """The axis along which a tile of `array` is contiguous."""
    axes = [axis for axis, stride in enumerate(array.strides) if constant_of(stride) == 1]
    return max(axes, key=lambda axis: (shape[axis], axis), default=None)


def contiguous_axis(load: Load | Gather) -> int | None:
    """The axis of the loaded tile along which its elements are neighbours in memory."""
    if isinstance(load, Load):
        return unit_axis(load.array, load.shape)
    shape, first = load.result.shape, list(load.vector[:1])
    return next((a for a in range(len(shape)) if first and axis_bits(shape, a)[:1] == first), None)


def is_on_grid(op: TileAccess, facts: Facts) -> bool:
    """Whether the tile starts at a multiple of its shape. Two such are identical or disjoint."""
    return all(facts[start].divisor >= n for start, n in zip(op.origin, op.tile_type.shape))


def _tile_vector(op: TileAccess, facts: Facts) -> tuple[int, ...]:
    array, (dtype, shape) = op.array, op.tile_type
    axis = unit_axis(array, shape)
    if axis is None:
        return ()
    multiples = [op.origin[axis], *([array.extents[axis]] if op.checked else [])]
    multiples += [
        stride
        for other, (extent, stride) in enumerate(zip(array.extents, array.strides))
        if other != axis and constant_of(extent) != 1
    ]
    aligned = math.gcd(facts[array.base].divisor, VECTOR_BYTES) // dtype.itemsize or 1
    width = math.gcd(aligned, *(facts[value].divisor for value in multiples))
    return tuple(axis_bits(shape, axis)[: log2(width)])


def _indexed_vector(op: IndexedAccess, facts: Facts) -> tuple[int, ...]:
    offsets, itemsize = facts[op.offsets], moved_tile(op).dtype.itemsize
    aligned = math.gcd(facts[op.base].divisor, VECTOR_BYTES) // itemsize or 1
    run = _run(offsets.steps)[: log2(aligned)]
    while run:
        others = [step for n, step in enumerate(offsets.steps) if step and 1 << n not in run]
        whole = op.mask is None or all(facts[op.mask].steps[log2(bit)] == 0 for bit in run)
        if whole and math.gcd(offsets.divisor, *others) >= 1 << len(run):
            break
        run.pop()
    return tuple(run)


def _run(steps: tuple[int | None, ...]) -> list[int]:
    """The index bits whose steps are 1, 2, 4 and so on."""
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
        run = _run(facts[op.offsets].steps)
    else:
        axis = unit_axis(op.array, tile.shape)
        run = [] if axis is None else axis_bits(tile.shape, axis)
    return run + [bit for bit in powers(1, tile.size) if bit not in run], len(run)


def wastes_sectors(layout: Layout, order: list[int], contiguous: int, itemsize: int) -> bool:
    """Whether a warp's instruction would use less of each sector than a better layout allows."""
    run, sector = order[:contiguous], log2(SECTOR_BYTES // itemsize)
    own = len(leading(run, layout.registers))
    neighbours = len(leading(run[own:], layout.lanes))
    if own == len(run) <= sector:
        return False
    return own > sector or own + neighbours < min(len(run), max(sector, own + 1))
