"""Joins tiles, and takes or replaces their parts.

Each works on a tile whose axes are split in two: which part, and where in the part.
"""

from __future__ import annotations

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.types import Shape, bool_, int32
from tilekit.language.arguments import checked_axis, describe, shape_of_rank
from tilekit.language.broadcasting import broadcast_together, positions, reshaped
from tilekit.language.combining import reduced
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import assigned, literal, reinterpreted, tile_index, typed
from tilekit.language.tile import Scalar, Tile, TileLike
from tilekit.signature.dtypes import unsigned_like
from tilekit.tiles.memory.elements import coordinate


def _is_part(split: Shape, axis: int, index: Value) -> Value:
    """Where the coordinate on `axis` is `index`, in a tile that broadcasts to `split`."""
    pair = broadcast_together(positions(split, axis), coordinate(index, 1, int32))
    return current().compare("eq", *pair)


def chosen_part(x: Value, split: Shape, choices: dict[int, Value]) -> Value:
    """`x` in the shape `split`, cut down to one coordinate on each axis in `choices`."""
    choices = {axis: position for axis, position in choices.items() if split[axis] > 1}
    if not choices:
        return reshaped(x, split)
    # The part is selected by an `or` with zeros, which keeps -0.0 and NaN bits. A sum would not.
    carrier = x.dtype if x.dtype.is_bool else unsigned_like(x.dtype)
    bits = reshaped(reinterpreted(x, carrier), split)
    for axis, position in choices.items():
        kept = select(_is_part(split, axis, position), bits, literal(0, carrier))
        bits = reduced("or", kept, axis)
    return reinterpreted(bits, x.dtype)


@builtin
def cat(tiles: tuple[Tile, ...], /, axis: int) -> Tile:
    """Join two tiles of one dtype and shape along `axis`. `concat` joins any tiles."""
    if not isinstance(tiles, tuple | list) or len(tiles) not in (1, 2):
        raise TileTypeError(f"cat() takes a tuple of two tiles, not {describe(tiles)}")
    first, second = typed(tiles[0]), typed(tiles[-1])
    if len(tiles) == 1:
        return Tile(first)
    if first.type != second.type:
        raise TileTypeError(f"cat() needs tiles of one type, not {first.type} and {second.type}")
    at = checked_axis(axis, first.type.rank)
    before, extent, after = first.shape[:at], first.shape[at], first.shape[at + 1 :]
    half = (*before, 1, extent, *after)
    in_first = _is_part((*before, 2, extent, *after), at, literal(0, int32))
    joined = select(in_first, reshaped(first, half), reshaped(second, half))
    return Tile(reshaped(joined, (*before, 2 * extent, *after)))


def _partition(whole: Shape, part: Shape, index: object) -> tuple[Shape, dict[int, Value]]:
    """`whole` with its axes split, and the index on each new axis that offers a choice."""
    split: list[int] = []
    choices = {}
    for extent, size, position in zip(whole, part, tile_index(index, len(whole))):
        if size > extent:
            raise TileTypeError(f"a part of shape {part} does not fit in a tile of shape {whole}")
        if extent % size:
            raise TileTypeError(
                f"parts of shape {part} do not divide a tile of shape {whole}",
                hint="a slice, such as x[:, 8:20], may have any bounds",
            )
        count, known = extent // size, constant_of(position)
        if known is not None and not 0 <= known < count:
            raise TileTypeError(
                f"index {known} is out of range: {count} parts of {size} make an axis of {extent}",
                hint="the index counts parts, not elements",
            )
        if count > 1:
            choices[len(split)] = position
            split.append(count)
        split.append(size)
    return tuple(split), choices


@method_of(Tile)
@builtin
def extract(x: Tile, /, index: Scalar | tuple[Scalar, ...], shape: int | Shape) -> Tile:
    """Cut a tile into parts of `shape`, and give the one at `index`, as `load` does for an array.

    The shape () gives one element as a scalar.
    """
    value = typed(x)
    result_shape = shape_of_rank(shape, value.type.rank)
    split, choices = _partition(value.shape, result_shape or (1,) * value.type.rank, index)
    return Tile(reshaped(chosen_part(value, split, choices), result_shape))


@method_of(Tile)
@builtin
def insert(x: Tile, /, index: Scalar | tuple[Scalar, ...], value: TileLike) -> Tile:
    """A copy of `x` in which `value` replaces the part that `extract` would give at `index`."""
    trace, whole = current(), typed(x)
    if isinstance(value, Tile) and value.dtype is not whole.dtype:
        raise TileTypeError(f"a {value.dtype} tile cannot be inserted into a {whole.dtype} tile")
    part = assigned(value, whole.dtype, "`value`")
    rank = whole.type.rank
    part_shape = shape_of_rank(part.shape, rank, "the shape of `value`") or (1,) * rank
    split, choices = _partition(whole.shape, part_shape, index)
    inside = trace.constant(True, bool_)
    for axis, position in choices.items():
        inside = trace.binary("and", *broadcast_together(inside, _is_part(split, axis, position)))
    spread = tuple(1 if axis in choices else extent for axis, extent in enumerate(split))
    merged = select(inside, reshaped(part, spread), reshaped(whole, split))
    return Tile(reshaped(merged, whole.shape))
