"""Functions that use the elements of a tile as indices."""

from __future__ import annotations

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.tiles import Histogram, Take
from tilekit.ir.shapes import with_extent
from tilekit.ir.types import int32, int64
from tilekit.language.arguments import checked_axis, checked_shape, constant_int
from tilekit.language.broadcasting import (
    along_axis,
    broadcast,
    common_shape,
    positions,
    reshaped,
)
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, typed
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.memory.elements import checked_mask, integers, is_index_of


def wrapped_index(index: Value, extent: int) -> Value:
    """`index` modulo `extent`, as int32."""
    wide = converted(index, int32) if index.dtype.bitwidth < 32 else index
    return converted(current().binary("mod", wide, extent), int32)


def taken(x: Value, indices: Value, axis: int) -> Value:
    """`take_along_axis` for int32 indices. One that is out of range gives anything."""
    shape = common_shape(with_extent(x.shape, axis, 1), indices.shape)
    if x.shape[axis] == 1:
        return broadcast(x, shape)
    coordinates = [indices if a == axis else positions(x.shape, a) for a in range(x.type.rank)]
    return current().emit(Take(x, tuple(broadcast(each, shape) for each in coordinates)))


@method_of(Tile)
@builtin
def take_along_axis(x: Tile, indices: Tile, /, axis: int = -1) -> Tile:
    """The elements of `x` at `indices` along `axis`, as in NumPy. The other axes broadcast.

    An index is taken modulo the extent, so -1 is the last element and none is out of range.
    """
    table, chosen = typed(x), integers(indices, "`indices`")
    along = checked_axis(axis, table.type.rank)
    if chosen.type.rank != table.type.rank:
        raise TileTypeError(
            f"`indices` has shape {chosen.shape}, but it needs as many axes as {table.shape}"
        )
    return Tile(taken(table, wrapped_index(chosen, table.shape[along]), along))


@method_of(Tile)
@builtin
def take(x: Tile, indices: TileLike, /, axis: int = 0) -> Tile:
    """`x` with `axis` replaced by the axes of `indices`, which wrap as in `take_along_axis`."""
    table, chosen = typed(x), integers(indices, "`indices`")
    along = checked_axis(axis, table.type.rank)
    vector = along_axis(wrapped_index(chosen, table.shape[along]), along, table.type.rank)
    shape = with_extent(table.shape, along, *chosen.shape)
    return Tile(reshaped(taken(table, vector, along), shape))


@builtin
def histogram(x: TileLike, /, bins: int, *, mask: TileLike | None = None) -> Tile:
    """How many of the integers in `x` are 0, 1, ..., `bins` - 1, as a vector of int32.

    Other values are not counted, nor are elements where `mask` is false.
    """
    values = integers(x, "the argument of histogram()")
    (count,) = checked_shape(constant_int(bins, "`bins`"), "`bins`")
    ignored = literal(-1, int32)
    numbers = converted(values, int32)
    if values.dtype.bitwidth == 64:  # A large value could wrap into a bin.
        numbers = select(is_index_of(values, literal(count, int64)), numbers, ignored)
    if mask is not None:
        numbers = select(checked_mask(mask, values.shape), numbers, ignored)
    return Tile(current().emit(Histogram(numbers, count)))
