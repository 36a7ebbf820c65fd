"""Reductions and scans, built in and with the user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Region, Value
from tilekit.ir.modes import BinaryFunction
from tilekit.ir.ops.tiles import Reduce, Scan
from tilekit.ir.types import bfloat16, float32, int32, uint32
from tilekit.language.arguments import as_items, checked_axis
from tilekit.language.broadcasting import broadcast_together, reshaped
from tilekit.language.combining import binary_combiner, combiner, is_group
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal
from tilekit.language.tile import Tile
from tilekit.tiles.compute import reductions as of_tiles
from tilekit.triton.language import arithmetic, dtypes
from tilekit.triton.language.casts import cast
from tilekit.triton.language.math import exp, fdiv
from tilekit.triton.language.scalar_functions import ScalarFunction
from tilekit.triton.language.tensors import numbers_of, tensor

# Combines tensors of one shape by a region.
Combination = Callable[[Sequence[Value], Region], Sequence[Value]]


def _reduction(axis: object, keep_dims: object) -> Combination:
    def combine(inputs: Sequence[Value], region: Region) -> Sequence[Value]:
        shape = inputs[0].shape
        if axis is None:
            inputs, along = [reshaped(x, (x.type.size,)) for x in inputs], 0
            shape = (1,) * len(shape) if keep_dims else ()
        else:
            along = checked_axis(axis, len(shape))
            shape = (*shape[:along], *[1] * bool(keep_dims), *shape[along + 1 :])
        if inputs[0].shape[along] > 1:
            inputs = current().add(Reduce(tuple(inputs), along, region)).results
        return [reshaped(x, shape) for x in inputs]

    return combine


def _scan(axis: object, reverse: object) -> Combination:
    def combine(inputs: Sequence[Value], region: Region) -> Sequence[Value]:
        along = checked_axis(axis, inputs[0].type.rank)
        return current().add(Scan(tuple(inputs), along, region, bool(reverse))).results

    return combine


def _built_in(function: BinaryFunction, x: Value, combine: Combination) -> tensor:
    """Narrow floats are combined in float32, and rounded once."""
    wide = converted(x, float32) if x.dtype.is_float and x.dtype.bitwidth < 32 else x
    if x.dtype.is_bool:  # An int1 wraps, as any integer does.
        function = "xor" if function == "add" else "and" if function == "mul" else function
    (result,) = combine([wide], binary_combiner(function, wide.dtype))
    return tensor(converted(result, x.dtype))


def _custom(input: object, combine_fn: Any, combine: Combination) -> Any:
    inputs = broadcast_together(*(numbers_of(each, "each input") for each in as_items(input)))
    count, types = len(inputs), [x.dtype for x in inputs]
    function = ScalarFunction(combine_fn, types * 2)
    if function.result_count != count or not count:
        raise TileTypeError(f"`combine_fn` must return one scalar for each of the {count} inputs")
    if function.assertions:  # One more tensor carries a failure to the end.
        inputs.append(literal(0, int32, inputs[0].shape))

    def step(*both: Value) -> list[Value]:
        left, right = both[: len(inputs)], both[len(inputs) :]
        values, failed = function(*left[:count], *right[:count])
        results = list(map(converted, values, types))
        if function.assertions:
            earlier = current().binary("max", left[-1], right[-1])
            results.append(current().binary("max", earlier, failed))
        return results

    combined = combine(inputs, combiner([x.dtype for x in inputs], step))
    function.report(combined[-1])
    results = tuple(map(tensor, combined[:count]))
    return results if is_group(input) else results[0]


@method_of(tensor)
@builtin
def reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Combine the elements of a tensor, or of a tuple of them, along `axis` or along all axes.

    For N tensors, `combine_fn` takes N scalars and N more, and returns N.
    """
    return _custom(input, combine_fn, _reduction(axis, keep_dims))


@method_of(tensor)
@builtin
def associative_scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    """The inclusive running combination along `axis`, with the arguments of `reduce`."""
    return _custom(input, combine_fn, _scan(axis, reverse))


def _summands(input: object, dtype: dtypes.dtype | None) -> Value:
    x = numbers_of(input if dtype is None else cast(input, dtype))
    if dtype is None and not x.dtype.is_float and x.dtype.bitwidth < 32:
        return converted(x, int32 if x.dtype.is_signed else uint32)
    return x


def _without_bfloat16(input: object) -> tensor:
    x = numbers_of(input)
    return tensor(converted(x, float32) if x.dtype is bfloat16 else x)


@method_of(tensor)
@builtin
def sum(
    input: Any, axis: int | None = None, keep_dims: bool = False, dtype: dtypes.dtype | None = None
) -> tensor:
    """Add up along `axis`, or along all axes. Without a `dtype`, integers widen to 32 bits."""
    return _built_in("add", _summands(input, dtype), _reduction(axis, keep_dims))


@method_of(tensor)
@builtin
def cumsum(
    input: Any, axis: int = 0, reverse: bool = False, dtype: dtypes.dtype | None = None
) -> tensor:
    """The running sum along `axis`. It widens integers as `sum` does, and bfloat16 too."""
    return _built_in("add", _summands(_without_bfloat16(input), dtype), _scan(axis, reverse))


@method_of(tensor)
@builtin
def cumprod(input: Any, axis: int = 0, reverse: bool = False) -> tensor:
    """The running product along `axis`. bfloat16 becomes float32."""
    return _built_in("mul", _without_bfloat16(input).value, _scan(axis, reverse))


def _bitwise(function: BinaryFunction, input: object, axis: object, keep_dims: object) -> tensor:
    x = numbers_of(input)
    if x.dtype.is_float:
        raise TileTypeError(f"a reduction with `{function}` takes integers, not {x.dtype}")
    return _built_in(function, x, _reduction(axis, keep_dims))


@method_of(tensor)
@builtin
def xor_sum(input: Any, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The exclusive or of integers along `axis`, or along all axes."""
    return _bitwise("xor", input, axis, keep_dims)


@method_of(tensor)
@builtin
def reduce_or(input: Any, axis: int | None, keep_dims: bool = False) -> tensor:
    """The bitwise or of integers along `axis`."""
    return _bitwise("or", input, axis, keep_dims)


def _comparable(input: object) -> Value:
    x = numbers_of(input)
    return converted(x, float32 if x.dtype.is_float else int32) if x.dtype.bitwidth < 32 else x


def _extremes(function: BinaryFunction) -> tuple[Callable[..., Any], Callable[..., tensor]]:
    """`max` and `argmax`, or `min` and `argmin`."""

    def index(
        input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
    ) -> tensor:
        """The int32 index of the first extreme element along `axis`."""
        find = of_tiles.argmax if function == "max" else of_tiles.argmin
        return tensor(find(Tile(_comparable(input)), axis, keepdims=bool(keep_dims)).value)

    def extreme(
        input: Any,
        axis: int | None = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
    ) -> Any:
        """The extreme element along `axis`, or along all axes. It skips NaN."""
        best = _built_in(function, _comparable(input), _reduction(axis, keep_dims))
        if not return_indices:
            return best
        return cast(best, _without_bfloat16(input).dtype), index(input, axis, keep_dims=keep_dims)

    extreme.__name__ = extreme.__qualname__ = function
    index.__name__ = index.__qualname__ = f"arg{function}"
    return method_of(tensor)(builtin(extreme)), method_of(tensor)(builtin(index))


max, argmax = _extremes("max")
min, argmin = _extremes("min")


@method_of(tensor)
@builtin
def softmax(
    x: Any, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False
) -> tensor:
    """The softmax along `dim`, which by default is the first axis."""
    axis = 0 if dim is None else dim
    powers = exp(arithmetic.sub(x, max(x, axis, keep_dims=True)))
    return fdiv(powers, sum(powers, axis, keep_dims=True), ieee_rounding)
