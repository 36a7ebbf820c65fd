"""Finds where a product's last step along the depth needs zeros, and has loads supply them.

Zeros that a load supplies cost nothing, and let TMA or `cp.async` take the tile straight to shared
memory. Zeros that are selected afterwards would send it through registers.
"""

from __future__ import annotations

from collections import defaultdict

from tilekit.ir.builder import Builder
from tilekit.ir.core import Op, Region
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Select
from tilekit.ir.ops.memory import Load, View
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.shapes import padded_extent, with_extent
from tilekit.ir.types import DType
from tilekit.passes.analysis.operands import path_from_load
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.units.tensor_cores import STEP_BYTES


def summed_depth(depth: int, dtype: DType) -> int:
    """How far along a padded depth a product goes: every unit can stop after a whole step."""
    step = STEP_BYTES // dtype.itemsize
    return min(-(-depth // step) * step, padded_extent(depth))


def zero_fill_loads(body: Region) -> set[tuple[Op, int]]:
    """Make loads end in zeros where a product needs them, before any tile is padded.

    Gives each operand that this served, as its `Mma` and its depth axis: -1 for `a`, -2 for `b`.
    """
    served: set[tuple[Op, int]] = set()
    axes: defaultdict[Op, set[int]] = defaultdict(set)
    for op in body.find(Mma):
        depth = op.a.shape[-1]
        for operand, axis in ((op.a, -1), (op.b, -2)):
            path = path_from_load(operand, operand.type.rank + axis)
            if path and summed_depth(depth, operand.dtype) > depth:
                served.add((op, axis))
                axes[path[0].load].add(path[0].axis)

    def zero_fill(op: Op, builder: Builder) -> None:
        if isinstance(op, Load) and op in axes:
            _end_array_with_tile(op, sorted(axes[op]), builder)

    rewrite(body, zero_fill)
    return served


def _end_array_with_tile(op: Load, axes: list[int], builder: Builder) -> None:
    """Cut the array off where the tile ends along `axes`, so that what follows reads as zeros."""
    array, extents, unpadded = op.array, list(op.array.extents), op.shape
    for axis in axes:
        origin, extent = op.origin[axis], extents[axis]
        start = builder.cast(origin, extent.dtype)
        # Written so that nothing overflows, even for an origin far outside the array.
        ends_inside = builder.compare("lt", start, builder.binary("sub", extent, op.shape[axis]))
        end = builder.binary("max", builder.binary("add", start, op.shape[axis]), 0)
        extents[axis] = builder.emit(Select(ends_inside, end, extent))
        unpadded = with_extent(unpadded, axis, padded_extent(op.shape[axis]))
    op.view = builder.emit(View(array.base, tuple(extents), array.strides, array.dtype))
    op.padding, op.unpadded = represent(0, array.dtype), unpadded
