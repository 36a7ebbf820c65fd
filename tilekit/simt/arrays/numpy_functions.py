"""NumPy's functions that are neither ufuncs nor reductions, written in the thread language."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.errors import TileValueError
from tilekit.frontend.staging import builtin, current, device_only
from tilekit.language.arguments import as_items, describe
from tilekit.language.methods import method_of
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.assignment import assign_each, broadcast
from tilekit.simt.arrays.indexing import get_item, writable
from tilekit.simt.arrays.library import in_numpy, name_after
from tilekit.simt.arrays.new_arrays import dtype_of_result, map_elements
from tilekit.simt.arrays.reductions import accumulator, checked_axis
from tilekit.simt.arrays.views import extents_of

# On each element


def _on_elements(names: str, method: bool = False) -> Callable[[Any], Any]:
    """Register a function of numbers, which arrays then broadcast through."""

    def register(function: Callable[..., Any]) -> Any:
        def meaning(*operands: Any, out: Any = None, **options: Any) -> Any:
            def apply(*numbers: Any) -> Any:
                named = dict(zip(options, numbers[len(operands) :]))
                return current().call(device_only(function), *numbers[: len(operands)], **named)

            if out is None:
                return map_elements(apply, *operands, *options.values())
            assign_each(writable(out), apply, *operands, *options.values())
            return out

        name_after(names, function)
        return in_numpy(names, method=method)(meaning)

    return register


@builtin
def _kind(x: Any) -> str:
    return dtype_of_result(lambda: x).kind


@_on_elements("clip", method=True)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, apply in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        a = a if bound is None else apply(a, bound)
    return a


@_on_elements("round around", method=True)
def _round(a: Any, decimals: Any = 0) -> Any:
    if _kind(a) == "complex":
        return complex(round(a.real, decimals), round(a.imag, decimals))
    return round(a, decimals)


@_on_elements("isclose")
def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    is_near = np.isfinite(b) and abs(a * 1.0 - b) <= atol + rtol * abs(b * 1.0)
    return bool(a == b or is_near or equal_nan and a != a and b != b)


@_on_elements("nan_to_num")
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if _kind(x) != "float":
        return x
    most = np.finfo(type(x)).max
    if math.isinf(x):
        given = posinf if x > 0 else neginf
        return type(x)(math.copysign(most, x) if given is None else given)
    return x if x == x else type(x)(nan)


_on_elements("where")(lambda condition, x, y: x if condition else y)
_on_elements("sinc")(lambda x: math.sin(math.pi * x) / (math.pi * x) if x else 1.0)
_on_elements("isposinf")(lambda x: x == math.inf)
_on_elements("isneginf")(lambda x: x == -math.inf)
_on_elements("iscomplex")(lambda x: x.imag != 0)
_on_elements("isreal")(lambda x: x.imag == 0)
for _name in ("conj", "conjugate"):
    method_of(Array, _name)(device_only(lambda a: np.conjugate(a)))

# Questions

in_numpy("shape")(lambda a: getattr(a, "shape", ()))
in_numpy("ndim")(lambda a: len(getattr(a, "shape", ())))
in_numpy("size")(lambda a: a.size if isinstance(a, Array) else 1)
in_numpy("isscalar")(lambda element: not isinstance(element, Array | tuple | list | None))
in_numpy("iscomplexobj")(lambda x: _kind(x) == "complex")
in_numpy("isrealobj")(lambda x: _kind(x) != "complex")


@method_of(Array, "item")
@device_only
def _item(a: Any, *index: Any) -> Any:
    if not index and a.size != 1:
        raise ValueError("item() without an index needs an array of one element")
    return a[index] if len(index) > 1 else a.flat[index[0] if index else 0]


@device_only
def _holds_for_pairs(test: Any, a: Any, b: Any) -> Any:
    holds = True
    for index in np.ndindex(a.shape):
        holds &= test(a[index], b[index])
    return holds


@in_numpy("array_equal")
@device_only
def _array_equal(a1: Any, a2: Any) -> Any:
    return a1.shape == a2.shape and _holds_for_pairs(lambda x, y: x == y, a1, a2)


@in_numpy("allclose")
@device_only
def _all_close(a: Any, b: Any, *tolerances: Any, **options: Any) -> Any:
    if np.ndim(a) and np.shape(a) == np.shape(b):  # This needs no new array, so any size will do.
        return _holds_for_pairs(lambda x, y: np.isclose(x, y, *tolerances, **options), a, b)
    return np.all(np.isclose(a, b, *tolerances, **options))


# Views

in_numpy("transpose")(lambda a, axes=None: a.T if axes is None else a.transpose(axes))
in_numpy("reshape")(lambda a, shape: a.reshape(shape))
in_numpy("ravel")(lambda a: a.ravel())
in_numpy("broadcast_to")(lambda array, shape: broadcast(array, extents_of(shape), "that shape"))


@in_numpy("swapaxes", method=True)
def _swap_axes(a: Array, axis1: Any, axis2: Any) -> Array:
    first, second = (checked_axis(axis, a.ndim) for axis in (axis1, axis2))
    return a.transpose([{first: second, second: first}.get(n, n) for n in range(a.ndim)])


@in_numpy("flip")
def _flip(m: Array, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else [checked_axis(n, m.ndim) for n in as_items(axis)]
    return get_item(m, tuple(slice(None, None, -1 if n in axes else None) for n in range(m.ndim)))


in_numpy("flipud")(functools.partial(_flip, axis=0))
in_numpy("fliplr")(functools.partial(_flip, axis=1))


@in_numpy("expand_dims")
def _expand_dims(a: Array, axis: Any) -> Any:
    return get_item(a, (*[slice(None)] * checked_axis(axis, a.ndim + 1), None))


@in_numpy("diagonal", method=True)
def _diagonal(a: Array) -> Array:
    if a.ndim != 2:
        raise TileValueError(f"only a matrix has a diagonal, unlike {describe(a)}")
    trace = current()
    return a.with_axes([trace.binary("min", *a.extents)], [trace.binary("add", *a.element_strides)])


in_numpy("trace", method=True)(device_only(lambda a: a.diagonal().sum()))
in_numpy("fill_diagonal")(device_only(lambda a, val: a.diagonal().fill(val)))

# Order


@device_only
def _precedes(x: Any, y: Any) -> Any:
    """NumPy sorts NaNs last."""
    return np.less(x, y) or x == x and y != y


@device_only
def _sort_row(row: Any, precedes: Any) -> None:
    """Shell's sort, which needs no memory."""
    gap = len(row)
    while gap > 1:
        gap = (gap + 1) // 3 or 1
        for start in range(gap, len(row)):
            item, place = row[start], start
            while place >= gap and precedes(item, row[place - gap]):
                row[place] = row[place - gap]
                place -= gap
            row[place] = item


@method_of(Array, "sort")
@device_only
def _sort(a: Any) -> None:
    for index in np.ndindex(a.shape[:-1]):
        _sort_row(a[index], _precedes)


@in_numpy("sort")
@device_only
def _sorted(a: Any) -> Any:
    result = a.copy()
    result.sort()
    return result


@in_numpy("argsort", method=True)
@device_only
def _argsort(a: Any) -> Any:
    """Equal elements keep their order."""
    result = np.full(a.shape, np.arange(a.shape[-1]))
    for index in np.ndindex(a.shape[:-1]):
        _sort_positions(result[index], a[index])
    return result


@device_only
def _sort_positions(positions: Any, row: Any) -> None:
    def precedes(i: Any, j: Any) -> Any:
        return _precedes(row[i], row[j]) or i < j and not _precedes(row[j], row[i])

    _sort_row(positions, precedes)


@in_numpy("searchsorted", method=True)
@device_only
def _search_sorted(a: Any, v: Any, side: Any = "left") -> Any:
    is_left = {"left": True, "right": False}[side]

    def position(x: Any) -> Any:
        low, high = 0, len(a)
        while low < high:
            middle = (low + high) >> 1
            if _precedes(a[middle], x) if is_left else not _precedes(x, a[middle]):
                low = middle + 1
            else:
                high = middle
        return low

    return map_elements(position, v)


@in_numpy("interp")
@device_only
def _interpolate(x: Any, xp: Any, fp: Any) -> Any:
    if len(xp) == 0 or len(xp) != len(fp):
        raise ValueError("interp() needs as many values as points, and at least one")

    def at(point: Any) -> Any:
        left = np.searchsorted(xp, point, "right") - 1
        if left < 0 or left == len(xp) - 1 or xp[left] == point:
            return fp[max(left, 0)] * 1.0 if point == point else math.nan
        slope = (fp[left + 1] * 1.0 - fp[left]) / (xp[left + 1] * 1.0 - xp[left])
        return slope * (point * 1.0 - xp[left]) + fp[left]

    return map_elements(at, x)


# New arrays


@device_only
def _scan(function: Any, total: Any, a: Any) -> Any:
    result = np.full(a.size, total)
    for i, x in enumerate(a.flat):
        result[i] = total = function(total, x)
    return result


in_numpy("cumsum", method=True)(device_only(lambda a: _scan(np.add, accumulator(0, a), a)))
in_numpy("cumprod", method=True)(device_only(lambda a: _scan(np.multiply, accumulator(1, a), a)))
in_numpy("diff")(device_only(lambda a: a[..., 1:] - a[..., :-1]))
in_numpy("take", method=True)(
    device_only(lambda a, indices: map_elements(lambda i: a.flat[i], indices))
)


@in_numpy("cross")
@device_only
def _cross(a: Any, b: Any) -> Any:
    (ax, ay, az), (bx, by, bz) = a, b
    return np.array((ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx))
