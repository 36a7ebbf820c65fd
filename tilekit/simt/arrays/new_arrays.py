"""Arrays that NumPy would allocate, such as `np.zeros(3)` and `x + y`. They are in local memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin, current, device_only
from tilekit.frontend.values.aggregates import leaves
from tilekit.frontend.values.context import context
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Bitcast, constant_of
from tilekit.ir.ops.memory import Advance
from tilekit.ir.ops.thread_memory import ARRAY_ALIGNMENT, LocalArray
from tilekit.ir.types import DType, bool_, generic_pointer, int64, uint64
from tilekit.language.arguments import describe
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal
from tilekit.simt.arrays.array import Array, product
from tilekit.simt.arrays.assignment import BUFFER_BYTES, assign, compute_each
from tilekit.simt.arrays.library import as_operand, in_numpy
from tilekit.simt.arrays.records import read
from tilekit.simt.arrays.views import extents_of, packed_row, require
from tilekit.simt.numbers.compounds import row_dtype_of
from tilekit.simt.numbers.scalars import dtype_of, element_dtype, is_real, without_ops


def allocate(extents: Sequence[Value], dtype: DType) -> Array:
    """An uninitialized array. One whose size is not a constant has a fixed capacity."""
    trace, capacity = current(), max(BUFFER_BYTES // dtype.itemsize, 1)
    for extent in extents:
        require(trace.compare("ge", extent, 0), "an array cannot have a negative extent")
    known = [constant_of(extent) for extent in extents]
    if None in known:
        problem = (
            f"a new array whose shape is not a constant can have at most {capacity} elements: "
            "use a ufunc with an output, or a loop"
        )
        # Each factor is capped, so that the product cannot overflow.
        size = product([trace.binary("min", extent, capacity + 1) for extent in extents])
        require(trace.compare("le", size, capacity), problem)
    count = capacity if None in known else math.prod(int(n or 0) for n in known)
    return Array.row_major(_unused_memory(count * dtype.itemsize), extents, dtype, "(a new array)")


def _unused_memory(size: int) -> Value:
    """Local memory to which nothing leads.

    A loop reuses the memory of a `LocalArray`, while `v = v + 1` still holds the array that the
    last iteration made there. Only a carried pointer can do so, so one more slot than there are
    such pointers leaves one free.
    """
    trace = context()
    held = [trace.emit(Bitcast(x, int64)) for x in trace.carried if x.dtype is generic_pointer]
    step = -(-max(size, 1) // ARRAY_ALIGNMENT) * ARRAY_ALIGNMENT
    slots, chosen = trace.emit(LocalArray(step * (len(held) + 1))), literal(0, int64)
    for slot in range(1, len(held) + 1):
        start = trace.binary("add", trace.emit(Bitcast(slots, int64)), slot * step)
        is_free = literal(True, bool_)
        for address in held:
            distance = converted(trace.binary("sub", address, start), uint64)
            is_free = trace.binary("and", is_free, trace.compare("ge", distance, step))
        chosen = select(is_free, literal(slot * step, int64), chosen)
    return trace.emit(Advance(slots, chosen))


def dtype_of_result(compute: Callable[[], Any]) -> DType:
    """The dtype of the number that `compute` gives. Its ops are dropped."""
    with current().region():
        result = compute()
    if isinstance(result, Array):
        return result.dtype
    return row_dtype_of(result) or dtype_of(without_ops(result))


@builtin
def map_elements(function: Any, *operands: Any) -> Any:
    """`function` of numbers, or a new array of it for arrays, which broadcast."""
    trace, given = current(), [as_operand(x) for x in operands]
    apply, zero = functools.partial(trace.call, function), literal(0, int64)

    def of_first_elements() -> Any:
        return apply(*(read(x, (zero,) * x.ndim) if isinstance(x, Array) else x for x in given))

    shapes = [x.extents for x in given if isinstance(x, Array)]
    if not any(shapes):
        return of_first_elements()
    extents = [
        functools.reduce(_broadcast_extent, (each[axis] for each in shapes if len(each) >= -axis))
        for axis in range(-max(map(len, shapes)), 0)
    ]
    result = allocate(extents, dtype_of_result(of_first_elements))
    compute_each(result, apply, *given)
    return result


def _broadcast_extent(first: Value, second: Value) -> Value:
    if constant_of(second) not in (None, 1):
        return second
    return select(current().compare("eq", first, 1), second, first)


@in_numpy("empty")
def empty(shape: Any, dtype: Any = None) -> Array:
    return allocate(extents_of(shape), element_dtype(np.float64 if dtype is None else dtype))


@in_numpy("full")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    result = empty(shape, dtype_of_result(lambda: fill_value) if dtype is None else dtype)
    compute_each(result, lambda element: element, fill_value)
    return result


@in_numpy("full_like")
def full_like(a: Array, fill_value: Any, dtype: Any = None) -> Array:
    return full(a.shape, fill_value, a.dtype if dtype is None else dtype)


in_numpy("zeros")(lambda shape, dtype=float: full(shape, 0, dtype))
in_numpy("ones")(lambda shape, dtype=float: full(shape, 1, dtype))
in_numpy("zeros_like")(lambda a, dtype=None: full_like(a, 0, dtype))
in_numpy("ones_like")(lambda a, dtype=None: full_like(a, 1, dtype))
in_numpy("empty_like")(lambda a, dtype=None: empty(a.shape, a.dtype if dtype is None else dtype))
in_numpy("copy ascontiguousarray", method=True)(lambda a: full_like(a, a))
method_of(Array, "astype")(lambda a, dtype: full_like(a, a, dtype))
# `flatten` is also how the front end takes an array apart, so a kernel finds it under this name.
method_of(Array, "flat_copy")(lambda a: packed_row(full_like(a, a)))


@in_numpy("array")
def array(object: Any, dtype: Any = None) -> Array:
    """A copy of an array, or an array of the numbers in nested tuples and lists."""
    if isinstance(object, Array):
        return full_like(object, object, dtype)
    shape, numbers = _shape_of(object), list(leaves(object))
    if dtype is None and numbers:
        dtype = dtype_of_result(lambda: current().language.common("", numbers)(numbers[0]))
    result = empty(shape, dtype)
    assign(packed_row(result), tuple(numbers))
    return result


def _shape_of(items: object) -> tuple[int, ...]:
    if not isinstance(items, tuple | list) and not is_real(items) and not row_dtype_of(items):
        raise TileTypeError(f"np.array() takes numbers, in tuples or lists, not {describe(items)}")
    if not isinstance(items, tuple | list):
        return ()
    if len(shapes := set(map(_shape_of, items))) > 1:
        raise TileValueError("the rows of an array must have one length")
    return len(items), *next(iter(shapes), ())


@in_numpy("asarray")
def _as_array(a: Any, dtype: Any = None) -> Array:
    is_ready = isinstance(a, Array) and (dtype is None or element_dtype(dtype) is a.dtype)
    return a if is_ready else array(a, dtype)


@in_numpy("arange")
@device_only
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    count = max(int(math.ceil((stop - start) / step)), 0)
    result = np.full(count, start + stop * step, dtype)
    for i in range(count):
        result[i] = start + i * step
    return result


@in_numpy("linspace")
@device_only
def _linspace(start: Any, stop: Any, num: Any = 50) -> Any:
    result = np.full(num, (stop - start) / 1.0)
    for i in range(num):
        result[i] = stop if i == num - 1 > 0 else start + i * ((stop - start) / max(num - 1, 1))
    return result


@in_numpy("eye")
@device_only
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:  # noqa: N803
    result = np.empty((N, N if M is None else M), dtype)
    for row, column in np.ndindex(result.shape):
        result[row, column] = column - row == k
    return result


in_numpy("identity")(device_only(lambda n, dtype=float: np.eye(n, dtype=dtype)))
