"""Methods that visit a whole array. The calling thread runs them alone, as plain loops.

They are written in the thread language, and inlined as a user's functions are.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.frontend.staging import current, device_only
from tilekit.ir.types import float32
from tilekit.language.methods import method_of
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.indexing import as_array
from tilekit.simt.numbers.scalars import Scalar, cast, widened


def _widened(number: int, array: Array) -> Scalar:
    is_half = array.dtype.is_float and array.dtype.bitwidth < 32
    return Scalar(cast(number, float32 if is_half else widened(array.dtype)))


def _rounded(total: Scalar, array: Array) -> Scalar:
    """Floats of 16 bits are accumulated in float32, and rounded once."""
    return Scalar(cast(total, widened(array.dtype)))


@device_only
def _fold(function: Callable[[Any, Any], Any], result: Any, array: Any) -> Any:
    if array.ndim == 0:
        return function(result, array[()])
    for part in array:
        result = function(result, part) if array.ndim == 1 else _fold(function, result, part)
    return result


@method_of(Array, "sum")
@device_only
def _sum(array: Any) -> Any:
    return _rounded(_fold(np.add, _widened(0, array), array), array)


@method_of(Array, "prod")
@device_only
def _prod(array: Any) -> Any:
    return _rounded(_fold(np.multiply, _widened(1, array), array), array)


@method_of(Array, "mean")
@device_only
def _mean(array: Any) -> Any:
    return _fold(np.add, _widened(0, array), array) / array.size


@method_of(Array, "min")
@device_only
def _min(array: Any) -> Any:
    return _fold(np.minimum, array[(0,) * array.ndim], array)


@method_of(Array, "max")
@device_only
def _max(array: Any) -> Any:
    return _fold(np.maximum, array[(0,) * array.ndim], array)


@method_of(Array, "any")
@device_only
def _any(array: Any) -> Any:
    return _fold(np.logical_or, False, array)


@method_of(Array, "all")
@device_only
def _all(array: Any) -> Any:
    return _fold(np.logical_and, True, array)


@method_of(Array, "fill")
@device_only
def _fill(array: Any, value: Any) -> None:
    array[...] = value


def _call_method(name: str, array: object) -> Any:
    return current().call(getattr(as_array(array), name))


OVERRIDES: dict[Any, Callable[..., Any]] = {
    getattr(np, name): functools.partial(_call_method, name)
    for name in ("sum", "prod", "mean", "min", "max", "any", "all")
}
