"""Reductions along the axes of a tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import SKIPPING_NAN, BinaryFunction
from tilekit.ir.ops.tiles import Reduce
from tilekit.ir.shapes import padded_extent
from tilekit.ir.types import Shape, int32
from tilekit.language.arguments import as_items, checked_axis, constant_bool
from tilekit.language.broadcasting import broadcast, positions, reshaped, row_major_positions
from tilekit.language.combining import (
    accumulated,
    binary_combiner,
    custom_combiner,
    custom_inputs,
    flattened,
    is_group,
    numbers,
    reduced,
    rounded,
)
from tilekit.language.elementwise import Precision, select
from tilekit.language.methods import method_of
from tilekit.language.modes import RoundingMode
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.compute.arithmetic import extremum

Axes = int | tuple[int, ...] | None


def checked_axes(axis: object, rank: int) -> Sequence[int]:
    if axis is None:
        return range(rank)
    axes = [checked_axis(item, rank) for item in as_items(axis)]
    if len(set(axes)) != len(axes):
        raise TileTypeError(f"`axis` is {axis}, which names an axis twice")
    return axes


def _result_shape(shape: Shape, axes: Sequence[int], keepdims: object) -> Shape:
    if constant_bool(keepdims, "`keepdims`"):
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _reduce(
    function: BinaryFunction, x: object, axis: object, keepdims: object, precision: Precision
) -> Tile:
    given = numbers(x)
    rounding, flush = precision.for_dtype(given.dtype)
    value = accumulated(function, given)
    if not value.dtype.is_float:
        function = SKIPPING_NAN.get(function, function)
    axes = checked_axes(axis, value.type.rank)
    shape = _result_shape(value.shape, axes, keepdims)
    if len(axes) == value.type.rank:
        value = flattened(value)
        axes = range(value.type.rank)[::-1]
    for each in axes:
        if value.shape[each] > 1:
            combine = binary_combiner(function, value.dtype, rounding, flush)
            value = current().emit(Reduce((value,), each, combine))
    return Tile(rounded(reshaped(value, shape), given.dtype, rounding))


@method_of(Tile)
@builtin
def sum(
    x: TileLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """Add up along an axis, a tuple of axes or, by default, all of them.

    The result has the dtype of `x`, but bools count as int32. 16-bit floats add in float32, and
    are rounded once. `keepdims` leaves the reduced axes in place with extent 1. The other options
    are those of `add`.
    """
    return _reduce("add", x, axis, keepdims, Precision(rounding_mode, flush_to_zero))


@method_of(Tile)
@builtin
def prod(
    x: TileLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """Multiply along axes, with the arguments of `sum`."""
    return _reduce("mul", x, axis, keepdims, Precision(rounding_mode, flush_to_zero))


@method_of(Tile)
@builtin
def max(
    x: TileLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    flush_to_zero: bool = False,
    propagate_nan: bool = False,
) -> Tile:
    """The greatest element along axes, chosen as in `sum`. Skips NaN unless `propagate_nan`."""
    function = extremum("max", propagate_nan)
    return _reduce(function, x, axis, keepdims, Precision(None, flush_to_zero))


@method_of(Tile)
@builtin
def min(
    x: TileLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    flush_to_zero: bool = False,
    propagate_nan: bool = False,
) -> Tile:
    """The least element along axes, chosen as in `sum`. Skips NaN unless `propagate_nan`."""
    function = extremum("min", propagate_nan)
    return _reduce(function, x, axis, keepdims, Precision(None, flush_to_zero))


def _index_of_best(
    function: BinaryFunction, x: object, axis: object, keepdims: object, propagate_nan: object
) -> Tile:
    """Find the best value, then its least index: a third of the work of reducing the pairs."""
    trace, value = current(), numbers(x)
    axes = range(value.type.rank) if axis is None else [checked_axis(axis, value.type.rank)]
    shape = _result_shape(value.shape, axes, keepdims)
    if axis is None:
        value = flattened(value)
        axes = range(value.type.rank)[::-1]

    def over_axes(function: BinaryFunction, tile: Value) -> Value:
        for each in axes:
            tile = reduced(function, tile, each)
        return tile

    nan_wins = constant_bool(propagate_nan, "`propagate_nan`") and value.dtype.is_float
    best = over_axes(extremum(function, nan_wins), value)
    is_best = trace.compare("eq", value, broadcast(best, value.shape))
    if nan_wins:
        is_best = trace.binary("or", is_best, trace.compare("ne", value, value))
    indices = row_major_positions(value.shape) if axis is None else positions(value.shape, axes[0])
    beyond = padded_extent(math.prod(value.shape[each] for each in axes))
    candidates = select(is_best, indices, trace.constant(beyond, int32))
    # If all are NaN, none matches and the minimum is `beyond`, which the `and` turns into 0.
    first = trace.binary("and", over_axes("min", candidates), beyond - 1)
    return Tile(reshaped(first, shape))


@method_of(Tile)
@builtin
def argmax(
    x: TileLike, /, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Tile:
    """The int32 index of the first greatest element along `axis`, or in the flattened tile.

    A NaN counts as the least element, or as the greatest with `propagate_nan`.
    """
    return _index_of_best("max", x, axis, keepdims, propagate_nan)


@method_of(Tile)
@builtin
def argmin(
    x: TileLike, /, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Tile:
    """The int32 index of the first least element along `axis`, or in the flattened tile.

    A NaN counts as the greatest element, or as the least with `propagate_nan`.
    """
    return _index_of_best("min", x, axis, keepdims, propagate_nan)


@builtin
def reduce(
    x: TileLike | tuple[TileLike, ...],
    /,
    axis: int,
    func: Callable[..., Any],
    identity: float | tuple[float, ...],
    *,
    keepdims: bool = False,
) -> Any:
    """Combine the elements along `axis` with an associative and commutative function.

    For one tile, `func(a, b)` combines two scalars, and `identity` is the constant that changes
    nothing. For a tuple of N tiles, which broadcast together, `func` takes N scalars and N more
    and returns a tuple of N, and both `identity` and the result are tuples. `func` cannot branch,
    loop or touch memory.
    """
    inputs = custom_inputs(x, identity)
    along = checked_axis(axis, inputs[0].type.rank)
    shape = _result_shape(inputs[0].shape, [along], keepdims)
    op = current().add(Reduce(inputs, along, custom_combiner(func, inputs, is_group(x))))
    results = tuple(Tile(reshaped(result, shape)) for result in op.results)
    return results if is_group(x) else results[0]
