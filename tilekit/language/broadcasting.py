"""Gives IR values the shapes that an op needs, by NumPy's rules."""

from __future__ import annotations

import math
from itertools import zip_longest

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Iota
from tilekit.ir.ops.tiles import Broadcast, Reshape
from tilekit.ir.shapes import pads_alike
from tilekit.ir.types import Shape, int32


def common_shape(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    extents = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        extents.append(max(column))
        if any(extent not in (1, extents[-1]) for extent in column):
            listed = " and ".join(map(str, shapes))
            raise TileTypeError(f"shapes {listed} do not broadcast to one shape")
    return tuple(reversed(extents))


def reshaped(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else current().emit(Reshape(x, shape))


def broadcast(x: Value, shape: Shape, name: str = "the tile") -> Value:
    if x.shape == shape:
        return x
    padded = (1,) * (len(shape) - len(x.shape)) + x.shape
    if len(padded) > len(shape) or any(old not in (1, new) for old, new in zip(padded, shape)):
        raise TileTypeError(f"{name} has shape {x.shape}, which does not broadcast to {shape}")
    return current().emit(Broadcast(reshaped(x, padded) if x.shape else x, shape))


def broadcast_together(*values: Value) -> list[Value]:
    shape = common_shape(*(value.shape for value in values))
    return [broadcast(value, shape) for value in values]


def along_axis(x: Value, axis: int, rank: int) -> Value:
    """A vector as a tile of `rank` axes, with extent 1 on all but `axis`."""
    return reshaped(x, tuple(x.type.size if i == axis else 1 for i in range(rank)))


def positions(shape: Shape, axis: int) -> Value:
    """Each element's int32 coordinate on `axis`, in a tile that broadcasts to `shape`."""
    return along_axis(current().emit(Iota(shape[axis])), axis, len(shape))


def row_major_positions(shape: Shape) -> Value:
    """Each element's int32 position in the flattened tile."""
    trace, size = current(), math.prod(shape)
    if shape and pads_alike(shape, (size,)):
        return reshaped(trace.emit(Iota(size)), shape)
    position = trace.constant(0, int32, shape)
    for axis, extent in enumerate(shape):
        coordinate = broadcast(positions(shape, axis), shape)
        position = trace.binary("add", trace.binary("mul", position, extent), coordinate)
    return position
