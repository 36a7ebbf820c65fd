"""Joins the steps of a loop of shallow products, so that each loads rows of 128 bytes.

    for k in range(n):        total += a[rows, 32 * k : 32 * k + 32] @ b[32 * k : 32 * k + 32]
        becomes
    for k in range(0, n, 2):  total += a[rows, 32 * k : 32 * k + 64] @ b[32 * k : 32 * k + 64]

TMA moves a short row no faster than a full one, and every step costs a round of barriers. The
arrays are cut off where the loop stops, so that a last step which goes too far adds only zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Binary, Cast, Compare, Select, constant_of
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.memory import Load, View
from tilekit.ir.ops.rings import ROAMING_STRIDES
from tilekit.ir.ops.tiles import Mma, Reshape
from tilekit.ir.shapes import with_extent
from tilekit.ir.types import TENSOR_MAP_AXES, int32
from tilekit.layout.shared import ROW_BYTES, VECTOR_BYTES
from tilekit.passes.analysis.operands import LoadedAxis, path_from_load, rounds_as_tma_does
from tilekit.passes.analysis.ranges import Ranges, is_brief
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.units import WGMMA


class _Plan(NamedTuple):
    paths: Sequence[Sequence[LoadedAxis]]  # For each operand, from its load onwards.
    factor: int


@kernel_pass(needs={Stage.VECTORS, Stage.HOISTED}, before={Stage.UNITS})
def deepen_steps(kernel: Kernel) -> None:
    """Deepen each loop that only sums products of loaded tiles. Their vectors are then stale."""
    structure, ranges = Structure(kernel.body), Ranges(kernel)

    def deepen(loop: Op, builder: Builder) -> None:
        if isinstance(loop, For) and not is_brief(loop, ranges):
            if plan := _plan(loop, structure):
                product = loop.body.ops[-2]
                kernel.remark(product, f"this loop multiplies {plan.factor} steps at a time")
                for path in plan.paths:
                    _cut_off_array(path[0], loop, builder)
                    _lengthen(path, plan.factor)
                loop.step = builder.binary("mul", loop.step, plan.factor)

    rewrite(kernel.body, deepen)


def _plan(loop: For, structure: Structure) -> _Plan | None:
    if not (product := _only_sum(loop)):
        return None
    factor = ROW_BYTES // (product.a.shape[-1] * product.a.dtype.itemsize)
    if factor < 2 or constant_of(loop.start) != 0 or loop.index.dtype is not int32:
        return None
    operands = (product.a, -1), (product.b, -2)
    paths = [path_from_load(x, x.type.rank + axis) for x, axis in operands]
    if not all(path and _walks(path[0], loop) for path in paths):
        return None
    tiles = [step.tile for path in paths for step in path]
    if any(len(structure.users[tile]) > 1 for tile in (*tiles, *loop.carried)):
        return None
    # Any other op with an effect would notice the missing steps.
    loading = {tile.producer for tile in tiles}
    is_alone = all(op.pure or op in loading for op in loop.body.ops[:-2])
    is_direct = all(rounds_as_tma_does(op) for op in loading if isinstance(op, Cast))
    return _Plan(paths, factor) if is_alone and is_direct else None


def _only_sum(loop: For) -> Mma | None:
    """The wgmma that ends the loop, if the loop carries its sum and nothing else."""
    match loop.body.ops:
        case [*_, Mma() as op, Yield() as end] if WGMMA.fits(op) and not op.unpadded:
            if list(loop.carried) == [op.accumulator] and end.values == (op.result,):
                return op
    return None


def _walks(loaded: LoadedAxis, loop: For) -> bool:
    """Whether each step loads the next tile along the axis, in a way that TMA could."""
    load, depth, local = loaded.load, loaded.tile.shape[loaded.axis], loop.body.local_values()
    start, step = load.origin[loaded.axis], constant_of(loop.step) or 0
    return (
        step > 0
        and step * _multiple_of(loop.index, start) == depth
        and [x for x in load.operands if x in local] == [start]
        and load.checked
        and not (load.is_ordered or load.unpadded)
        and load.result.dtype.itemsize << len(load.vector) == VECTOR_BYTES
        and len(load.shape) + len(ROAMING_STRIDES) <= TENSOR_MAP_AXES
    )


def _multiple_of(index: Value, start: Value) -> int:
    """The constant that `index` is multiplied by to give `start`, or else 0."""
    match start.producer:
        case Binary(function="mul", x=x, y=y) if x is index:
            return int(constant_of(y) or 0)
        # An index so large that its product would overflow leads outside every array instead.
        case Select(condition=Value(producer=Compare(predicate="le", x=x, y=limit)), x=product):
            least, greatest = int32.bounds
            size = _multiple_of(index, product) if x is index else 0
            is_guard = size and constant_of(limit) == greatest // size
            return size if is_guard and constant_of(start.producer.y) == least else 0
    return int(start is index)


def _cut_off_array(loaded: LoadedAxis, loop: For, builder: Builder) -> None:
    """Make all that lies past the loop's last tile read as zeros."""
    load, depth = loaded.load, loaded.tile.shape[loaded.axis]
    array, extents = load.array, list(load.array.extents)
    load.padding, extent = represent(0, array.dtype), extents[loaded.axis]
    unit = depth // int(constant_of(loop.step) or 1)  # The elements for each count of the index.
    if _covers(loop.stop, extent, unit):
        return
    steps = builder.binary("ceildiv", builder.binary("max", loop.stop, 0), loop.step)
    steps = builder.cast(steps, extent.dtype)
    stops_early = builder.compare("lt", steps, builder.binary("ceildiv", extent, depth))
    end = builder.binary("mul", steps, depth)
    extents[loaded.axis] = builder.emit(Select(stops_early, end, extent))
    load.view = builder.emit(View(array.base, tuple(extents), array.strides, array.dtype))


def _covers(stop: Value, extent: Value, unit: int) -> bool:
    match stop.producer:
        case Binary(function="ceildiv", x=x, y=y) if x is extent:
            return constant_of(y) == unit
    return stop is extent


def _lengthen(path: Sequence[LoadedAxis], factor: int) -> None:
    for tile, axis in path:
        tile.type = tile.type.with_shape(with_extent(tile.shape, axis, factor * tile.shape[axis]))
        if isinstance(tile.producer, Load | Reshape):
            tile.producer.shape = tile.shape
