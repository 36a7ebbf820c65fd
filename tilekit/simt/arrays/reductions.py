"""Functions that sum up an array, or one of its axes. The calling thread runs them as loops."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.errors import TileValueError
from tilekit.frontend.bytecode import syntax
from tilekit.frontend.staging import builtin, current, device_only
from tilekit.ir.types import float32, int64
from tilekit.language.arguments import constant_int
from tilekit.language.methods import method_of
from tilekit.language.operands import literal
from tilekit.signature.elements import CompoundDType
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.elements import for_each
from tilekit.simt.arrays.library import in_numpy, name_after
from tilekit.simt.arrays.new_arrays import allocate, array, dtype_of_result
from tilekit.simt.arrays.records import write
from tilekit.simt.numbers.compounds import convert
from tilekit.simt.numbers.scalars import element_dtype, widened

Function = Callable[..., Any]


def checked_axis(axis: object, ndim: int) -> int:
    if not -ndim <= (number := constant_int(axis, "`axis`")) < ndim:
        raise TileValueError(f"there is no axis {number} among {ndim}")
    return number % ndim


def _reduction(names: str, method: bool = False) -> Callable[[Function], Function]:
    """Register a function of all elements, and give it NumPy's `axis`."""

    def register(whole: Function) -> Function:
        name_after(names, whole)
        inlined = device_only(whole)

        def meaning(a: Any, axis: Any = None, **options: Any) -> Any:
            source = a if isinstance(a, Array) else array(a)
            reduce = functools.partial(current().call, inlined, **options)
            if axis is None:
                return reduce(source)
            return _along(checked_axis(axis, source.ndim), reduce, source)

        in_numpy(names, method=method)(meaning)
        return inlined

    return register


def _along(axis: int, reduce: Function, source: Array) -> Any:
    if source.ndim == 1:
        return reduce(source)
    rows = source.transpose(*(n for n in range(source.ndim) if n != axis), axis)
    first = [literal(0, int64)] * (rows.ndim - 1)
    result = allocate(rows.extents[:-1], dtype_of_result(lambda: reduce(rows.at(first))))
    for_each(result.extents, lambda indices: write(result, indices, reduce(rows.at(indices))))
    return result


@builtin
def accumulator(number: Any, a: Array) -> Any:
    """`number` in the dtype in which the elements of `a` are summed."""
    if isinstance(a.dtype, CompoundDType):
        return convert(number, a.dtype)
    is_half = a.dtype.is_float and a.dtype.bitwidth < 32
    return convert(number, float32 if is_half else widened(a.dtype))


@builtin
def _rounded(total: Any, a: Array) -> Any:
    """Floats of 16 bits are accumulated in float32, and rounded once."""
    return convert(total, widened(a.dtype)) if a.dtype.is_float else total


@device_only
def _fold(function: Function, result: Any, a: Any) -> Any:
    if a.ndim == 0:
        return function(result, a[()])
    for part in a:
        result = function(result, part) if a.ndim == 1 else _fold(function, result, part)
    return result


@device_only
def _first(a: Any) -> Any:
    if a.size == 0:
        raise ValueError("an empty array has no least or greatest element")
    return a[(0,) * a.ndim]


@device_only
def _unless_nan(function: Function) -> Function:
    return lambda result, x: function(result, x) if x == x else result


@device_only
def _mean(a: Any, passes: Function) -> Any:
    """`passes` wraps the step of a sum, and may leave elements out."""
    return _fold(passes(np.add), accumulator(0, a), a) / _fold(passes(lambda n, _: n + 1), 0, a)


@device_only
def _variance(passes: Function, a: Any, ddof: Any = 0) -> Any:
    mean = _mean(a, passes)

    def add_square(total: Any, x: Any) -> Any:
        return total + ((x - mean) * (x - mean).conjugate()).real

    count = _fold(passes(lambda n, _: n + 1), 0, a)
    return _fold(passes(add_square), 0.0, a) / max(count - ddof, 0)


@device_only
def _position_of(a: Any, beats: Function) -> Any:
    """As in NumPy, the first of equals wins, and a NaN beats everything."""
    best, position = _first(a), 0
    for i, x in enumerate(a.flat):
        if best == best and (x != x or beats(x, best)):
            best, position = x, i
    return position


def _total(a: Any, dtype: Any = None) -> Any:
    if dtype is None:
        return _rounded(_fold(np.add, accumulator(0, a), a), a)
    number = element_dtype(dtype)
    return _fold(lambda total, x: number(total + number(x)), number(0), a)


def _every(step: Function) -> Function:
    return step


_METHODS: dict[str, Function] = {
    "sum": _total,
    "prod": lambda a: _rounded(_fold(np.multiply, accumulator(1, a), a), a),
    "mean": lambda a: _fold(np.add, accumulator(0, a), a) / a.size,
    "var": lambda a, **options: _variance(_every, a, **options),
    "std": lambda a, **options: math.sqrt(_variance(_every, a, **options)),
    "min amin": lambda a: _fold(np.minimum, _first(a), a),
    "max amax": lambda a: _fold(np.maximum, _first(a), a),
    "argmin": lambda a: _position_of(a, np.less),
    "argmax": lambda a: _position_of(a, np.greater),
    "any": lambda a: _fold(np.logical_or, False, a),
    "all": lambda a: _fold(np.logical_and, True, a),
}
_FUNCTIONS: dict[str, Function] = {
    "nansum": lambda a: _rounded(_fold(_unless_nan(np.add), accumulator(0, a), a), a),
    "nanprod": lambda a: _rounded(_fold(_unless_nan(np.multiply), accumulator(1, a), a), a),
    "nanmean": lambda a: _mean(a, _unless_nan),
    "nanvar": lambda a, **options: _variance(_unless_nan, a, **options),
    "nanstd": lambda a, **options: math.sqrt(_variance(_unless_nan, a, **options)),
    "nanmin": lambda a: _fold(np.fmin, _first(a), a),
    "nanmax": lambda a: _fold(np.fmax, _first(a), a),
    "ptp": lambda a: np.subtract(a.max(), a.min()),
    "count_nonzero": lambda a: _fold(lambda count, x: count + bool(x), 0, a),
}
for _names, _whole in (_METHODS | _FUNCTIONS).items():
    _reduction(_names, method=_names in _METHODS)(_whole)


@_reduction("median")
def _median(a: Any) -> Any:
    if a.size == 0 or a.max() != a.max():
        return math.nan
    ordered = a.flatten()
    ordered.sort()
    return (float(ordered[(a.size - 1) // 2]) + float(ordered[a.size // 2])) / 2


@in_numpy("average")
@device_only
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    return np.mean(a, axis) if weights is None else np.sum(a * weights, axis) / weights.sum(axis)


@method_of(Array, "fill")
@device_only
def _fill(a: Any, value: Any) -> None:
    a[...] = value


@device_only
def _reduce(function: Function, result: Any, items: Any) -> Any:
    for item in items:
        result = function(result, item)
    return result


@device_only
def _extreme(function: Function, items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("an empty array has no least or greatest element")
    return _reduce(function, items[0], items)


@device_only
def _sum(items: Any, start: Any = 0) -> Any:
    if isinstance(items, np.ndarray) and items.ndim > 1:
        return start + np.sum(items, axis=0)
    return _reduce(operator.add, start, items)


# Python's own functions, which visit the first axis.
LOOPS: dict[Any, Function] = {
    sum: _sum,
    min: functools.partial(_extreme, min),
    max: functools.partial(_extreme, max),
    any: device_only(lambda items: _reduce(lambda found, x: found | bool(x), False, items)),
    all: device_only(lambda items: _reduce(lambda holds, x: holds & bool(x), True, items)),
    syntax.is_in: device_only(
        lambda item, a: _fold(lambda found, x: found | (x == item), False, a)
    ),
}
