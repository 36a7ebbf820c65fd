"""Rounds every extent up to a power of two, which is all that layouts can describe.

The elements that this adds are *padding*. They may hold anything, and elementwise ops compute on
them freely, since none traps. This pass deals with each op through which padding could show:

    reduce, scan, histogram         padding becomes an element that changes nothing
    gather, scatter, atomic, call   it is masked out
    load, store, mma                they are told the `unpadded` extents, and skip the rest
    reshape                         where padding would change places, elements are looked up

A print knows its tiles' true shapes from its message.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Constant, Iota, Number, Select, sole_binary
from tilekit.ir.ops.control import Block, If, Yield
from tilekit.ir.ops.foreign import ForeignOp
from tilekit.ir.ops.memory import IndexedAccess, Load, Store
from tilekit.ir.ops.tiles import Broadcast, Histogram, Mma, Reduce, Refit, Reshape, Scan, Take
from tilekit.ir.shapes import needs_padding, padded_shape, pads_alike
from tilekit.ir.types import Shape, TileType, bool_, int32
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.prepare.padded_products import summed_depth, zero_fill_loads


class _Shapes(NamedTuple):
    """The true shapes of an op's operands and results."""

    operands: list[Shape]
    results: list[Shape]


@kernel_pass(before={Stage.SIMPLIFIED})
def pad_tiles(kernel: Kernel) -> None:
    if not any(map(needs_padding, {x.shape for op in kernel.body.walk() for x in op.results})):
        return
    shapes = {
        op: _Shapes([x.shape for x in op.operands], [x.shape for x in op.results])
        for op in kernel.body.walk()
        if any(needs_padding(x.shape) for x in (*op.operands, *op.results))
    }
    zero_filled = zero_fill_loads(kernel.body)
    for op in kernel.body.walk():
        _pad_types(op)

    def hide_padding(op: Op, builder: Builder) -> Sequence[Value] | None:
        if op not in shapes:
            return None
        operands, results = shapes[op]
        match op:
            case Refit():
                return [op.x]
            case Reshape() if not pads_alike(operands[0], results[0]):
                return [_looked_up(op.x, operands[0], results[0], builder)]
            case Reduce() | Scan(reverse=True):
                return _combine_without_padding(op, operands[0], builder)
            case Histogram():
                op.x = _filled(op.x, operands[0], -1, builder)
            case IndexedAccess() | ForeignOp():
                inside = _inside(operands[-1], builder)
                op.mask = builder.binary("and", op.mask, inside) if op.mask else inside
            case Load() | Store():
                # Bounds are checked, so that it is safe for a load to read the padding after all.
                op.checked, op.unpadded = True, op.unpadded or (results or operands)[-1]
            case Mma():
                _multiply_without_padding(op, operands[0], operands[1], zero_filled, builder)
        return None

    rewrite(kernel.body, hide_padding)


def _pad_types(op: Op) -> None:
    """Pad the values that `op` defines, and the attributes that say what their types are."""
    for value in (*op.results, *(x for region in op.regions for x in region.arguments)):
        value.type = value.type.with_shape(padded_shape(value.shape))
    match op:
        case Constant():
            op.type = op.result.type
        case Iota():
            op.size = op.result.type.size
        case Histogram():
            op.bins = op.result.type.size
        case Reshape() | Broadcast() | Load():
            op.shape = op.result.shape
        case Block() | If():
            op.types = tuple(result.type for result in op.results)


def _coordinates(shape: Shape, axis: int, builder: Builder) -> Value:
    """Each element's coordinate on `axis`, in a tile of the padded `shape`."""
    padded = padded_shape(shape)
    upright = tuple(extent if each == axis else 1 for each, extent in enumerate(padded))
    vector = builder.emit(Reshape(builder.emit(Iota(padded[axis])), upright))
    return builder.emit(Broadcast(vector, padded))


def _inside(shape: Shape, builder: Builder, axis: int | None = None) -> Value:
    """Which elements are not padding: along `axis`, or by default along any."""
    inside = builder.constant(True, bool_, padded_shape(shape))
    for each, extent in enumerate(shape):
        if axis in (None, each) and extent < inside.shape[each]:
            is_before_end = builder.compare("lt", _coordinates(shape, each, builder), extent)
            inside = builder.binary("and", inside, is_before_end)
    return inside


def _filled(
    x: Value, shape: Shape, number: Number, builder: Builder, axis: int | None = None
) -> Value:
    """`x`, whose true shape is `shape`, with `number` in its padding."""
    filling = builder.constant(represent(number, x.dtype), x.dtype, x.shape)
    return builder.emit(Select(_inside(shape, builder, axis), x, filling))


def _looked_up(x: Value, old: Shape, new: Shape, builder: Builder) -> Value:
    """A reshape, in which each element finds its old coordinates from its row-major position."""
    position = builder.constant(0, int32, padded_shape(new))
    for axis, extent in enumerate(new):
        position = builder.binary("mul", position, extent)
        position = builder.binary("add", position, _coordinates(new, axis, builder))
    indices: list[Value] = []
    for extent in reversed(old):
        indices.insert(0, builder.binary("mod", position, extent))
        position = builder.binary("floordiv", position, extent)
    return builder.emit(Take(x, tuple(indices)))


def _multiply_without_padding(
    op: Mma, a: Shape, b: Shape, zero_filled: set[tuple[Op, int]], builder: Builder
) -> None:
    """Stop at the end of the last step that has real elements, and make the rest of it zeros."""
    depth = summed_depth(a[-1], op.a.dtype)
    op.unpadded = a[-2], b[-1], depth
    # Both sides need the zeros, since the other's padding could be infinite or NaN.
    if depth > a[-1] and (op, -1) not in zero_filled:
        op.a = _filled(op.a, a, 0, builder, len(a) - 1)
    if depth > a[-1] and (op, -2) not in zero_filled:
        op.b = _filled(op.b, b, 0, builder, len(b) - 2)


def _combine_without_padding(
    op: Reduce | Scan, shape: Shape, builder: Builder
) -> Sequence[Value] | None:
    if not needs_padding((shape[op.axis],)):
        return None
    if (identity := _identity(op.combine)) is not None:
        op.inputs = (_filled(op.inputs[0], shape, identity, builder, op.axis),)
        return None
    inputs = (*op.inputs, _inside(shape, builder, op.axis))
    flagged = dataclasses.replace(op, inputs=inputs, combine=_skipping_padding(op.combine))
    return builder.add(flagged).results[:-1]


def _identity(combine: Region) -> Number | None:
    """The element that changes nothing, if `combine` is a single op for which that is known."""
    if (only := sole_binary(combine)) is None:
        return None
    if only.x.dtype.is_float:
        zero = 0.0 if only.rounding == "rm" else -0.0  # The one that keeps the sign of a zero.
        extremes = {"min": math.nan, "max": math.nan, "min_nan": math.inf, "max_nan": -math.inf}
        return {"add": zero, "mul": 1.0, **extremes}.get(only.function)
    least, greatest = only.x.dtype.bounds
    bitwise = {"and": -1, "or": 0, "xor": 0}
    return {"add": 0, "mul": 1, "min": greatest, "max": least, **bitwise}.get(only.function)


def _skipping_padding(combine: Region) -> Region:
    """`combine` for items that end in a flag, which is false for padding.

    The identity that the user names would not do. Where padding meets padding it is combined with
    itself, and for a running mean, say, that divides zero by zero.
    """
    count = len(combine.arguments) // 2
    earlier, later = combine.arguments[:count], combine.arguments[count:]
    has_earlier, has_later = Value(TileType(bool_)), Value(TileType(bool_))
    *ops, last = combine.ops
    builder = Builder(ops)
    results = [
        builder.emit(Select(has_earlier, builder.emit(Select(has_later, both, first)), second))
        for both, first, second in zip(last.operands, earlier, later)
    ]
    builder.add(Yield((*results, builder.binary("or", has_earlier, has_later))))
    return Region([*earlier, has_earlier, *later, has_later], ops)
