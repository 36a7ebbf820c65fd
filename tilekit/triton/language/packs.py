"""Groups neighbouring elements, for code that takes several at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.types import Shape
from tilekit.language.broadcasting import broadcast, positions, reshaped
from tilekit.language.elementwise import select
from tilekit.language.tile import Tile
from tilekit.tiles.compute.subtiles import extract


def unpacked(x: Value, pack: int) -> list[Value]:
    """The first element of each group of `pack`, then the second of each, and so on."""
    if pack == 1:
        return [x]
    size = x.type.size
    if size < pack:  # Copies fill the only group.
        x = broadcast(reshaped(x, (size, 1)), (size, pack))
    groups = Tile(reshaped(x, (x.type.size // pack, pack)))
    return [extract(groups, (0, n), (groups.shape[0], 1)).value for n in range(pack)]


def packed(columns: Sequence[Value], shape: Shape) -> Value:
    """The reverse of `unpacked`."""
    if len({column.dtype for column in columns}) > 1:
        raise TileTypeError("the elements of one pack must have one dtype")
    if len(columns) == 1 or math.prod(shape) < len(columns):
        return reshaped(columns[0], shape)
    groups, place = columns[0], positions((1, len(columns)), 1)
    for number, column in enumerate(columns[1:], 1):
        groups = select(current().compare("eq", place, number), column, groups)
    return reshaped(groups, shape)
