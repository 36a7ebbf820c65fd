"""Running combinations along an axis of a tile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilekit.frontend.staging import builtin, current
from tilekit.ir.modes import BinaryFunction
from tilekit.ir.ops.tiles import Scan
from tilekit.language.arguments import checked_axis, constant_bool
from tilekit.language.combining import (
    accumulated,
    binary_combiner,
    custom_combiner,
    custom_inputs,
    is_group,
    numbers,
    rounded,
)
from tilekit.language.elementwise import Precision
from tilekit.language.methods import method_of
from tilekit.language.modes import RoundingMode
from tilekit.language.tile import Tile


def _scan(
    function: BinaryFunction, x: object, axis: object, reverse: object, precision: Precision
) -> Tile:
    given = numbers(x)
    along = checked_axis(axis, given.type.rank)
    rounding, flush = precision.for_dtype(given.dtype)
    value = accumulated(function, given)
    combine = binary_combiner(function, value.dtype, rounding, flush)
    totals = current().emit(Scan((value,), along, combine, constant_bool(reverse, "`reverse`")))
    return Tile(rounded(totals, given.dtype, rounding))


@method_of(Tile)
@builtin
def cumsum(
    x: Tile,
    /,
    axis: int = 0,
    *,
    reverse: bool = False,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The sum of each element and those before it along `axis`, or after it with `reverse`.

    Bools count as int32. The other options are those of `add`.
    """
    return _scan("add", x, axis, reverse, Precision(rounding_mode, flush_to_zero))


@method_of(Tile)
@builtin
def cumprod(
    x: Tile,
    /,
    axis: int = 0,
    *,
    reverse: bool = False,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The running product along `axis`, with the arguments of `cumsum`."""
    return _scan("mul", x, axis, reverse, Precision(rounding_mode, flush_to_zero))


@builtin
def scan(
    x: Tile | tuple[Tile, ...],
    /,
    axis: int,
    func: Callable[..., Any],
    identity: float | tuple[float, ...],
    *,
    reverse: bool = False,
) -> Any:
    """The inclusive running combination along `axis`, by an associative function.

    `x`, `func` and `identity` are as in `reduce`. `func` need not be commutative: it gets what
    the scan has passed first, then what follows.
    """
    inputs = custom_inputs(x, identity)
    along = checked_axis(axis, inputs[0].type.rank)
    combine = custom_combiner(func, inputs, is_group(x))
    op = current().add(Scan(inputs, along, combine, constant_bool(reverse, "`reverse`")))
    return tuple(map(Tile, op.results)) if is_group(x) else Tile(op.result)
