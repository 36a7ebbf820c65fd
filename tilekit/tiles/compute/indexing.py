"""NumPy's subscripts on tiles, and the functions that cut, reverse and join them along an axis.

A part that starts at a multiple of its padded length differs from the whole only in which index
bits it has, so it stays in registers. Any other part is looked up in shared memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import allowed_in_static_eval, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.shapes import padded_extent, padded_shape, with_extent
from tilekit.ir.types import int32
from tilekit.language.arguments import (
    as_items,
    checked_axis,
    constant_int,
    describe,
    unwrap_constant,
)
from tilekit.language.broadcasting import broadcast, positions, reshaped
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, operand, typed
from tilekit.language.padding import padded, refitted
from tilekit.language.promotion import dtype_of, promote
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.compute.lookups import take, taken, wrapped_index
from tilekit.tiles.compute.shapes import expand_dims, ravel
from tilekit.tiles.compute.subtiles import chosen_part
from tilekit.tiles.memory.elements import integers


def _spaced(x: Value, axis: int, start: int, step: int, count: int) -> Value:
    """`count` elements along `axis`, looked up from `start` on. Those beyond `x` are arbitrary."""
    steps = current().binary("mul", positions(with_extent(x.shape, axis, count), axis), step)
    return taken(x, current().binary("add", steps, start), axis)


def _sliced(x: Value, axis: int, chosen: range) -> Value:
    """The elements whose coordinate on `axis` is in `chosen`."""
    if chosen == range(x.shape[axis]):
        return x
    step, length = chosen.step if len(chosen) > 1 else 1, padded_extent(len(chosen))
    block, phase = divmod(chosen.start, length * step)
    whole = padded(x)
    if (
        step < 0
        or step != padded_extent(step)
        or phase >= step
        or length * step > whole.shape[axis]
    ):
        return _spaced(x, axis, chosen.start, step, len(chosen))
    split = with_extent(whole.shape, axis, whole.shape[axis] // (length * step), length, step)
    part = chosen_part(whole, split, {axis: literal(block, int32), axis + 2: literal(phase, int32)})
    shape = with_extent(x.shape, axis, len(chosen))
    return refitted(reshaped(part, padded_shape(shape)), shape)


def _at(x: Value, axis: int, key: object) -> Value:
    """The elements at one coordinate on `axis`, which keeps extent 1."""
    index, extent = unwrap_constant(key), x.shape[axis]
    if isinstance(index, Tile) and not index.shape and index.dtype.is_integer:
        return chosen_part(x, x.shape, {axis: wrapped_index(index.value, extent)})
    if isinstance(index, bool) or not isinstance(index, int):
        raise TileTypeError(
            f"a tile cannot be indexed with {describe(key)} here",
            hint="use integers, slices, `None` and `...`, or one tile of integers among slices; "
            "see also take_along_axis() and where()",
        )
    if not -extent <= index < extent:
        raise TileTypeError(f"index {index} is out of range for an axis of extent {extent}")
    return chosen_part(x, x.shape, {axis: literal(index % extent, int32)})


def _range(key: slice, extent: int) -> range:
    parts = (key.start, key.stop, key.step)
    start, stop, step = (x if x is None else constant_int(x, "a slice's bound") for x in parts)
    if step == 0 or not (chosen := range(extent)[start:stop:step]):
        text = ":".join("" if x is None else str(x) for x in (start, stop, step)).removesuffix(":")
        raise TileTypeError(f"the slice {text} has no elements on an axis of extent {extent}")
    return chosen


@method_of(Tile, "__getitem__")
@allowed_in_static_eval
@builtin
def subscript(x: Tile, index: object, /) -> Tile:
    """`x[index]`, with NumPy's integers, slices, `None` and `...`. Slices must be constant."""
    keys = list(index) if isinstance(index, tuple) else [index]
    ellipses = [position for position, key in enumerate(keys) if key is ...]
    spare = x.ndim - sum(key is not None and key is not ... for key in keys)
    if spare < 0 or len(ellipses) > 1:
        raise TileTypeError(f"this index names more axes than a tile of shape {x.shape} has")
    at = ellipses[0] if ellipses else len(keys)
    keys[at : at + 1] = [slice(None)] * spare
    value, axes, shape = x.value, iter(range(x.ndim)), []
    # With two keys that are not slices, NumPy would broadcast them together and move their axes.
    is_single = sum(key is not None and not isinstance(key, slice) for key in keys) == 1
    for key in keys:
        if key is None:
            shape.append(1)
        elif isinstance(key, slice):
            chosen = _range(key, x.shape[axis := next(axes)])
            value = _sliced(value, axis, chosen)
            shape.append(len(chosen))
        elif is_single and isinstance(key, Tile) and key.shape and key.dtype.is_integer:
            value = take(Tile(value), ravel(key), next(axes)).value
            shape += key.shape
        else:
            value = _at(value, next(axes), key)
    return Tile(reshaped(value, tuple(shape)))


@builtin
def unstack(x: Tile, /, axis: int = 0) -> tuple[Tile, ...]:
    """The tiles that `stack` would join into `x`: one for each coordinate on `axis`."""
    value = typed(x)
    along = checked_axis(axis, value.type.rank)
    shape = with_extent(value.shape, along)
    return tuple(Tile(reshaped(_at(value, along, n), shape)) for n in range(value.shape[along]))


@builtin
def flip(x: Tile, /, axis: int | tuple[int, ...] | None = None) -> Tile:
    """The elements in reverse order along an axis, a tuple of axes or, by default, all."""
    value = typed(x)
    for each in range(value.type.rank) if axis is None else as_items(axis):
        along = checked_axis(each, value.type.rank)
        value = _sliced(value, along, range(value.shape[along])[::-1])
    return Tile(value)


@builtin
def roll(x: Tile, /, shift: TileLike, axis: int) -> Tile:
    """Move the elements `shift` places along `axis`. Those that leave one end enter the other."""
    value = typed(x)
    along = checked_axis(axis, value.type.rank)
    extent, places = value.shape[along], positions(value.shape, along)
    distance = wrapped_index(integers(shift, "`shift`"), extent)
    sources = current().binary("sub", places, broadcast(distance, places.shape, "`shift`"))
    return Tile(taken(value, wrapped_index(sources, extent), along))


def _placed(x: Value, axis: int, start: int, extent: int) -> Value:
    """A tile with `extent` along `axis`, that holds `x` from `start` on, and anything elsewhere."""
    whole, shape = padded(x), with_extent(x.shape, axis, extent)
    length = whole.shape[axis]
    if start % length:
        return _spaced(x, axis, -start, 1, extent)
    single = reshaped(whole, with_extent(whole.shape, axis, 1, length))
    repeats = with_extent(whole.shape, axis, padded_extent(extent) // length, length)
    return refitted(reshaped(broadcast(single, repeats), padded_shape(shape)), shape)


def _tiles_to_join(tiles: object, function: str) -> list[Value]:
    """The tiles, in the dtype that they promote to."""
    if not isinstance(tiles, tuple | list) or not tiles:
        raise TileTypeError(f"{function}() takes a tuple of tiles, not {describe(tiles)}")
    given = [operand(tile, "each tile") for tile in tiles]
    widest = given[0]
    for other in given[1:]:
        widest = literal(0, promote(widest, other))
    return [converted(x, dtype_of(widest)) for x in given]


@builtin
def concat(tiles: Sequence[Tile], /, axis: int = 0) -> Tile:
    """Join any number of tiles along `axis`, on which alone their shapes may differ."""
    parts = _tiles_to_join(tiles, "concat")
    along = checked_axis(axis, parts[0].type.rank)
    if len({(x.type.rank, with_extent(x.shape, along)) for x in parts}) > 1:
        shapes = " and ".join(str(x.shape) for x in parts)
        raise TileTypeError(f"tiles of shapes {shapes} cannot be joined along axis {along}")
    extent, start = sum(x.shape[along] for x in parts), 0
    joined = _placed(parts[0], along, 0, extent)
    for earlier, part in pairwise(parts):
        start += earlier.shape[along]
        is_earlier = current().compare("lt", positions(joined.shape, along), start)
        joined = select(is_earlier, joined, _placed(part, along, start, extent))
    return Tile(joined)


@builtin
def stack(tiles: Sequence[TileLike], /, axis: int = 0) -> Tile:
    """Join any number of tiles of one shape along a new axis."""
    parts = _tiles_to_join(tiles, "stack")
    if len({x.shape for x in parts}) > 1:
        shapes = " and ".join(str(x.shape) for x in parts)
        raise TileTypeError(f"stack() takes tiles of one shape, not {shapes}")
    return concat([expand_dims(Tile(x), axis) for x in parts], axis)
