"""Functions that use the elements of a tile as indices."""

from __future__ import annotations

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.tiles import Histogram, Take
from tilekit.ir.types import int32, int64
from tilekit.language.arguments import checked_axis, checked_shape, constant_int
from tilekit.language.broadcasting import broadcast, broadcast_together, common_shape, positions
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, typed
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.memory.elements import checked_mask, integers, is_index_of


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
    shape = common_shape((*table.shape[:along], 1, *table.shape[along + 1 :]), chosen.shape)
    if table.shape[along] == 1:
        return Tile(broadcast(table, shape))
    if chosen.dtype.bitwidth < 32:
        chosen = converted(chosen, int32)
    coordinates = [positions(table.shape, each) for each in range(table.type.rank)]
    coordinates[along] = converted(current().binary("mod", chosen, table.shape[along]), int32)
    return Tile(current().emit(Take(table, tuple(broadcast_together(*coordinates)))))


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
