"""Functions that rearrange the axes of a tile."""

from __future__ import annotations

import math

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import allowed_in_static_eval, builtin, current
from tilekit.ir.ops.tiles import Permute
from tilekit.ir.types import Shape
from tilekit.language.arguments import (
    as_items,
    checked_axis,
    checked_permutation,
    checked_shape,
    constant_ints,
    describe,
)
from tilekit.language.broadcasting import broadcast, reshaped
from tilekit.language.methods import method_of
from tilekit.language.operands import typed
from tilekit.language.tile import Tile, TileLike


@method_of(Tile)
@allowed_in_static_eval
@builtin
def reshape(x: TileLike, /, shape: int | Shape, *more: int) -> Tile:
    """The same elements, in row-major order, under another shape. One extent may be -1.

    The extents may also be given one by one, as in `x.reshape(4, -1)`.
    """
    value, asked = typed(x), constant_ints((shape, *more) if more else shape, "`shape`")
    if asked.count(-1) > 1 or any(extent < -1 or extent == 0 for extent in asked):
        raise TileTypeError(f"`shape` is {asked}, but extents are positive, apart from one -1")
    inferred = value.type.size // abs(math.prod(asked))
    extents = tuple(inferred if extent == -1 else extent for extent in asked)
    if math.prod(extents) != value.type.size:
        raise TileTypeError(f"a tile of shape {value.shape} cannot be reshaped to {asked}")
    return Tile(reshaped(value, extents))


@method_of(Tile)
@builtin
def ravel(x: TileLike, /) -> Tile:
    """The elements as a vector, in row-major order."""
    return reshape(x, (-1,))


@method_of(Tile)
@allowed_in_static_eval
@builtin
def item(x: Tile, /) -> Tile:
    """The only element of a tile, as a scalar."""
    return reshape(x, ())


@builtin
def expand_dims(x: TileLike, /, axis: int) -> Tile:
    """Add an axis of extent 1 at position `axis`. Indexing does the same: `x[:, None]`."""
    value = typed(x)
    at = checked_axis(axis, value.type.rank + 1)
    return Tile(reshaped(value, (*value.shape[:at], 1, *value.shape[at:])))


@method_of(Tile)
@builtin
def squeeze(x: TileLike, /, axis: int | tuple[int, ...] | None = None) -> Tile:
    """Drop an axis of extent 1, a tuple of them or, by default, all of them."""
    value = typed(x)
    axes = [each for each, extent in enumerate(value.shape) if extent == 1]
    named = axes if axis is None else [checked_axis(a, value.type.rank) for a in as_items(axis)]
    if not set(named) <= set(axes):
        raise TileTypeError(f"`axis` is {axis}, but the extent there in {value.shape} is not 1")
    return Tile(reshaped(value, tuple(n for a, n in enumerate(value.shape) if a not in named)))


@builtin
def broadcast_to(x: TileLike, /, shape: Shape) -> Tile:
    """Repeat a tile along new leading axes and its axes of extent 1, as in NumPy."""
    return Tile(broadcast(typed(x), checked_shape(shape)))


@method_of(Tile)
@builtin
def permute(x: TileLike, /, axes: tuple[int, ...]) -> Tile:
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of `x`."""
    value = typed(x)
    order = checked_permutation(axes, value.type.rank, "`axes`")
    return Tile(current().emit(Permute(value, order)))


@method_of(Tile)
@builtin
def transpose(x: Tile, /, axis0: int | None = None, axis1: int | None = None) -> Tile:
    """Swap two axes. They need not be named for a matrix."""
    rank = typed(x).type.rank
    if rank < 2:
        raise TileTypeError(f"transpose() needs two axes or more, unlike {describe(x)}")
    if rank == 2 and axis0 is None and axis1 is None:
        return permute(x, (1, 0))
    if axis0 is None or axis1 is None:
        raise TileTypeError("transpose() needs both `axis0` and `axis1`, or neither for a matrix")
    first, second = checked_axis(axis0, rank, "`axis0`"), checked_axis(axis1, rank, "`axis1`")
    axes = list(range(rank))
    axes[first], axes[second] = second, first
    return permute(x, tuple(axes))


@builtin
def matrix_transpose(x: Tile, /) -> Tile:
    """Swap the last two axes, as `x.mT` does."""
    return transpose(x, -2, -1)


@builtin
def _reversed_axes(x: Tile) -> Tile:
    """The tile with its axes in reverse order: for a matrix, its transpose."""
    return permute(x, tuple(reversed(range(x.ndim))))


Tile.T, Tile.mT = property(_reversed_axes), property(matrix_transpose)  # type: ignore[assignment]
