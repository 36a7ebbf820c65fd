"""Loads and stores elements, or whole rows, at indices that a tile holds."""

from __future__ import annotations

from dataclasses import dataclass

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin
from tilekit.language.arguments import checked_shape, constant_int, describe
from tilekit.language.broadcasting import along_axis
from tilekit.language.modes import PaddingMode
from tilekit.language.operands import literal, one_for_each_axis, signed_scalar, typed
from tilekit.language.tile import Scalar, Tile, TileLike
from tilekit.tiles.memory.access_options import check_latency, padding, tma_allowed
from tilekit.tiles.memory.array import Array, checked_array
from tilekit.tiles.memory.elements import (
    Elements,
    coordinate,
    elements_at,
    indexed,
    integers,
    run_from,
)

Indices = TileLike | tuple[TileLike, ...]


@builtin
def gather(
    array: Array,
    indices: Indices,
    /,
    *,
    mask: TileLike | None = None,
    padding_value: TileLike = 0,
    check_bounds: bool = True,
    latency: int | None = None,
) -> Tile:
    """Read the elements that `indices` name: NumPy's `array[indices]`.

    There is an integer tile or scalar for each axis, and they broadcast to the result's shape.
    `padding_value` stands for elements where `mask` is false or an index lies outside the array,
    as a negative one does. `check_bounds=False` promises that none does.
    """
    check_latency(latency)
    return Tile(indexed(array, indices, check_bounds, mask).read(padding_value))


@builtin
def scatter(
    array: Array,
    indices: Indices,
    value: TileLike,
    /,
    *,
    mask: TileLike | None = None,
    check_bounds: bool = True,
    latency: int | None = None,
) -> None:
    """Write `value` to the elements that `gather` would read, skipping those that it would pad.

    Where indices repeat, one of the values is written.
    """
    check_latency(latency)
    indexed(array, indices, check_bounds, mask).write(value)


@dataclass(frozen=True)
class Slice:
    """`length` consecutive elements from `start`, for one axis in advanced indexing.

    `start` may be known only at run time. `length` is a constant.
    """

    start: Scalar
    length: int


def _rows(array: object, indices: object, latency: object, allow_tma: object) -> Elements:
    """The elements that one vector of indices, and a `Slice` for each other axis, name."""
    check_latency(latency)
    tma_allowed(allow_tma)
    source = checked_array(array)
    items = one_for_each_axis(indices, source.ndim, "`indices`")
    if source.ndim < 2 or sum(not isinstance(item, Slice) for item in items) != 1:
        raise TileTypeError(
            "advanced indexing takes one vector of indices, and a Slice for each other axis",
            hint="gather() and scatter() take indices for every axis",
        )
    coordinates = []
    for axis, item in enumerate(items):
        if isinstance(item, Slice):
            name = "the length of a Slice"
            (length,) = checked_shape(constant_int(item.length, name), name)
            start = coordinate(
                signed_scalar(item.start, "the start of a Slice"), 1, source.index_dtype
            )
            coordinates.append(run_from(start, length, axis, source.ndim))
            continue
        vector = integers(item, "the index that is not a Slice")
        if vector.type.rank != 1:
            raise TileTypeError(f"the indices must form a vector, unlike {describe(item)}")
        coordinates.append(along_axis(vector, axis, source.ndim))
    return elements_at(source, coordinates)


@builtin
def load_advanced_indexing(
    array: Array,
    indices: tuple[Tile | Slice, ...],
    /,
    *,
    padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
    latency: int | None = None,
    allow_tma: bool | None = None,
) -> Tile:
    """Read scattered rows: `(rows, Slice(s, n))` gives NumPy's `array[rows, s:s+n]`.

    One axis, which may be any, has a vector of indices, and each other axis has a `Slice`.
    """
    elements = _rows(array, indices, latency, allow_tma)
    fill = padding(padding_mode, elements.dtype)
    return Tile(elements.read(Tile(literal(0 if fill is None else fill, elements.dtype))))


@builtin
def store_advanced_indexing(
    array: Array,
    indices: tuple[Tile | Slice, ...],
    tile: Tile,
    /,
    *,
    latency: int | None = None,
    allow_tma: bool | None = None,
) -> None:
    """Write `tile` where `load_advanced_indexing` would read it, skipping what lies outside."""
    elements = _rows(array, indices, latency, allow_tma)
    shape = typed(tile).shape
    if shape != elements.offsets.shape:
        raise TileTypeError(f"the tile has shape {shape}, but the indices {elements.offsets.shape}")
    elements.write(tile)
