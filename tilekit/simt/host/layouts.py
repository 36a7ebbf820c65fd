"""The shape, dtype and strides of a new array, from the ways in which programs give them."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from tilekit.runtime.arguments.array_view import ArrayView, row_major_strides
from tilekit.runtime.arguments.arrays import read_array
from tilekit.runtime.device_array import checked_shape
from tilekit.simt.numbers.scalars import numpy_dtype
from tilekit.usage_errors import UsageTypeError, UsageValueError

Shape = tuple[int, ...]


class Layout(NamedTuple):
    shape: Shape
    dtype: np.dtype
    strides: tuple[int, ...]  # In elements.

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @property
    def span(self) -> int:
        return span_of(self.shape, self.strides)


def array_layout(shape: Any, dtype: Any, strides: Any = None, order: str = "C") -> Layout:
    """Check the arguments of a function such as `device_array`. `strides` count bytes."""
    if order not in ("C", "F"):
        raise UsageValueError(f"the order must be 'C' or 'F', not {order!r}")
    extents, element = checked_shape(shape), numpy_dtype(dtype)
    if strides is None:
        return Layout(extents, element, dense_strides(extents, order))
    steps = [operator.index(step) for step in (strides if np.iterable(strides) else [strides])]
    if len(steps) != len(extents) or any(step < 0 or step % element.itemsize for step in steps):
        message = f"the strides {strides} do not step through {element} elements in {extents}"
        raise UsageValueError(message)
    return Layout(extents, element, tuple(step // element.itemsize for step in steps))


def dense_strides(shape: Shape, order: str) -> tuple[int, ...]:
    return row_major_strides(shape) if order == "C" else row_major_strides(shape[::-1])[::-1]


def span_of(shape: Shape, strides: tuple[int, ...]) -> int:
    """How many elements fit between the lowest and the highest of an array, both included."""
    return 0 if 0 in shape else 1 + sum((n - 1) * abs(step) for n, step in zip(shape, strides))


def is_dense(shape: Shape, strides: tuple[int, ...], order: str) -> bool:
    """Whether the elements follow each other in `order`, without gaps."""
    expected = dense_strides(shape, order)
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, expected))


def order_of(array: Any) -> Any:
    """The order "F" if `array` is column-major and not also row-major, and otherwise "C"."""
    if isinstance(array, np.ndarray):
        return "F" if array.flags.fnc else "C"
    view = view_of(array)
    orders = [order for order in "CF" if is_dense(view.shape, view.strides, order)]
    return [*orders, "C"][0]


def view_of(array: object) -> ArrayView:
    if (view := read_array(array)) is None:
        raise UsageTypeError(f"{type(array).__name__} is not an array")
    return view
