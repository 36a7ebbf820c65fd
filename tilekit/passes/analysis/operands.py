"""Where the operands of products come from, and what happens to them on the way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tilekit.ir import types
from tilekit.ir.core import Op, Value
from tilekit.ir.ops.arithmetic import Cast
from tilekit.ir.ops.control import Block, For, If, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.memory import Load, TileRead
from tilekit.ir.ops.tiles import Broadcast, Mma, Permute, Rearrangement, Reshape
from tilekit.layout.linear import LinearMap, axis_bits
from tilekit.passes.analysis.coalescing import contiguous_axis
from tilekit.passes.analysis.rewriting import Structure


def origins(tile: Value, *, broadcasts: bool = False) -> Iterator[tuple[Value, LinearMap]]:
    """`tile`, and each tile that it is computed from element by element.

    Each comes with the map from `tile`'s indices to its own. With `broadcasts`, the search also
    goes through broadcasts, to the smaller tiles that they repeat.
    """
    seen, pending = set(), [(tile, LinearMap.identity(tile.type.size))]
    while pending:
        value, indices = pending.pop()
        if value in seen or value.type.size != sum(indices) + 1:
            continue
        seen.add(value)
        yield value, indices
        op = value.producer
        if isinstance(op, Rearrangement):
            if broadcasts or not isinstance(op, Broadcast):
                pending.append((op.x, indices.then(op.source_index)))
        elif op and op.elementwise:
            pending += [(operand, indices) for operand in reversed(op.operands)]
        elif isinstance(op, If | Block | For):
            position = op.results.index(value)
            yields = (inner.ops[-1] for inner in op.regions)
            pending += [(y.values[position], indices) for y in yields if isinstance(y, Yield)]


class LoadedAxis(NamedTuple):
    """A tile on the way from a load to a product, and which of its axes is summed."""

    tile: Value
    axis: int

    @property
    def load(self) -> Load:
        assert isinstance(self.tile.producer, Load)
        return self.tile.producer


def path_from_load(tile: Value, axis: int) -> list[LoadedAxis]:
    """The tiles that lead from a load to `tile`. Empty unless the load's zeros would arrive."""
    here, before = LoadedAxis(tile, axis), []
    if tile.dtype is types.float8_e8m0fnu:  # It has no zero.
        return []
    match op := tile.producer:
        case Load() if op.pads_with_zero_bits:
            return [here]
        case Cast():
            before = path_from_load(op.x, axis)
        case Permute():
            before = path_from_load(op.x, op.axes[axis])
        case Reshape() if tile.shape[axis] > 1:
            old, new = ([a for a, n in enumerate(x.shape) if n > 1] for x in (op.x, tile))
            if [op.x.shape[a] for a in old] == [tile.shape[a] for a in new]:
                before = path_from_load(op.x, old[new.index(axis)])
    return before and [*before, here]


def follows_product(tile: Value) -> bool:
    """Whether `tile` is a product's result, or is computed from one element by element."""
    return any(isinstance(value.producer, Mma | Product) for value, _ in origins(tile))


def rounds_as_tma_does(op: Op) -> bool:
    """Whether `op` rounds float32 to tfloat32, which TMA can do while it copies."""
    if not isinstance(op, Cast) or op.rounding not in (None, "rn"):
        return False
    return (op.x.dtype, op.dtype) == (types.float32, types.tfloat32)


class Source:
    """How an operand lies in global memory, judged by the largest load that it is computed from.

    `inner_axis` is the operand's contiguous axis, -1 or -2. `itemsize` is that of the loaded dtype.
    """

    def __init__(self, operand: Value):
        self.itemsize, self.inner_axis = operand.dtype.itemsize, -1
        loaded = [
            (value, indices, axis)
            for value, indices in origins(operand, broadcasts=True)
            if isinstance(value.producer, TileRead)
            and (axis := contiguous_axis(value.producer)) is not None
        ]
        if loaded:
            value, indices, axis = max(loaded, key=lambda each: each[0].type.size)
            next_row = list(map(indices, axis_bits(operand.shape, -2)[:1]))
            self.itemsize = value.dtype.itemsize
            self.inner_axis = -2 if next_row == axis_bits(value.shape, axis)[:1] else -1


def passes_through_registers(op: Mma, depth_axis: int, structure: Structure) -> bool:
    """Whether a loop loads an operand, and must compute on it or transpose it before a wgmma.

    `depth_axis` picks the operand by the axis that is summed over: -1 for `a`, and -2 for `b`.
    """
    operand = op.a if depth_axis == -1 else op.b
    sources = [value.producer for value, _ in origins(operand, broadcasts=True) if value.producer]
    local = [source for source in sources if structure.region.get(source) is structure.region[op]]
    loads = [source for source in local if source.accesses()]
    if not (structure.loops(op) and loads and all(isinstance(x, TileRead) for x in loads)):
        return False
    if operand.dtype.itemsize != 2 and Source(operand).inner_axis != depth_axis:
        return True
    return any(source.elementwise and not rounds_as_tma_does(source) for source in local)
