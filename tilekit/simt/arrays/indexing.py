"""Subscripts: elements, sub-arrays and slices, with Python's meaning for negative numbers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.interpreter.merging import align
from tilekit.frontend.staging import Staged, current
from tilekit.frontend.values.aggregates import ir_values, map_leaves, with_ir_values
from tilekit.frontend.values.context import context
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.memory import Advance
from tilekit.ir.ops.thread_memory import CheckIndex
from tilekit.ir.types import bool_, constant_pointer, int64, uint64
from tilekit.language.arguments import describe
from tilekit.language.elementwise import select
from tilekit.language.operands import converted, literal
from tilekit.language.printing.checks import Shaped, check_in_bounds
from tilekit.runtime.borrowed import borrow
from tilekit.signature.elements import RecordDType
from tilekit.simt.arrays.array import Array, Indexable
from tilekit.simt.arrays.assignment import assign
from tilekit.simt.arrays.memory import frozen
from tilekit.simt.arrays.records import field_view, find_field, get_field, read, write
from tilekit.simt.numbers.scalars import integer


class Element(NamedTuple):
    """The first operands of an `ElementAccess`."""

    base: Value
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]


def get_item(container: object, index: object) -> Any:
    if isinstance(container, tuple) and container:
        return _tuple_item(container, index)
    if isinstance(container, Indexable):
        return read(container.element(index))
    array = as_array(container)
    if field := find_field(array, index):
        return get_field(array, field)
    items = _one_for_each_axis(array, index)
    if _names_an_element(items):
        return read(array, _element(array, items).indices)
    return _part(array, items)


def set_item(container: object, index: object, value: object) -> None:
    if isinstance(container, Indexable):
        container, index = container.element(index), ()
    array = writable(container)
    if field := find_field(array, index):
        array, index = field_view(array, field), ...
    items = _one_for_each_axis(array, index)
    if _names_an_element(items):
        value = frozen(value) if isinstance(value, np.void) else value
        write(array, _element(array, items).indices, value)
    else:
        assign(_part(array, items), value)


def set_attribute(owner: object, name: str, value: object) -> None:
    is_array = isinstance(owner, Array | np.ndarray | np.void)
    if not is_array or not isinstance(as_array(owner).dtype, RecordDType):
        message = f"cannot assign to the attribute `{name}` of {describe(owner)}"
        raise TileTypeError(message, hint="only the fields of a record can be assigned")
    set_item(owner, name, value)


def element_of(array: Array, index: object) -> Element:
    items = _one_for_each_axis(array, index)
    if not _names_an_element(items):
        message = f"an element of `{array.name}` has {array.ndim} integer indices"
        raise TileTypeError(f"{message}, unlike {describe(index)}")
    return _element(array, items)


def is_host_array(x: object) -> bool:
    """Whether `x` is an array that a kernel refers to: NumPy's, or a device array."""
    return any(hasattr(type(x), name) for name in ("__dlpack__", "copy_to_host")) or (
        not isinstance(x, Staged | tuple) and hasattr(x, "__cuda_array_interface__")
    )


def as_array(x: object) -> Array:
    """A NumPy array that a kernel refers to is compiled into it. A device array stays in place."""
    if isinstance(x, np.ndarray | np.void):
        return frozen(x)
    array = borrow(x) if is_host_array(x) else x
    if not isinstance(array, Array):
        raise TileTypeError(f"{describe(x)} is not an array")
    return array


def writable(x: object) -> Array:
    array = as_array(x)
    if array.base.dtype is constant_pointer:
        raise TileTypeError("a constant array cannot be written", hint="pass it as an argument")
    return array


def _one_for_each_axis(array: Array, index: object) -> list[object]:
    """Integers and slices, and None for each new axis."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    given = sum(item is not None for item in items) - len(ellipses)
    if given > array.ndim:
        raise TileTypeError(f"`{array.name}` has {array.ndim} axes, but got {given} indices")
    if len(ellipses) > 1:
        raise TileTypeError("a subscript can have only one `...`")
    rest = ellipses[0] if ellipses else len(items)
    items[rest : rest + 1] = [slice(None)] * (array.ndim - given)
    return items


def _names_an_element(items: Sequence[object]) -> bool:
    return not any(item is None or isinstance(item, slice) for item in items)


def _element(array: Array, items: Sequence[object]) -> Element:
    indices = _checked_indices(array, dict(enumerate(items)))
    return Element(array.base, tuple(indices.values()), array.element_strides)


def _checked_indices(array: Shaped, items: dict[int, object]) -> dict[int, Value]:
    """The position along each of some axes, counted from its start."""
    trace, given, positions, in_bounds = current(), {}, {}, literal(True, bool_)
    for axis, item in items.items():
        index, extent = integer(item, "an index"), array.extents[axis]
        given[axis] = converted(index, int64)
        positions[axis] = _from_start(given[axis], extent) if index.dtype.is_signed else given[axis]
        unsigned = converted(positions[axis], uint64), converted(extent, uint64)
        in_bounds = trace.binary("and", in_bounds, trace.compare("lt", *unsigned))
    if not constant_of(in_bounds):
        shown = tuple(given.get(axis) or literal(0, int64) for axis in range(len(array.extents)))
        if trace.kernel.options.debug:
            check_in_bounds(array, shown, in_bounds)
        else:
            trace.add(CheckIndex(in_bounds, shown, array.extents, array.name))
    return positions


def _from_start(index: Value, extent: Value) -> Value:
    trace = current()
    return select(trace.compare("lt", index, 0), trace.binary("add", index, extent), index)


def _part(array: Array, items: Sequence[object]) -> Array:
    trace = current()
    on_axes = enumerate(item for item in items if item is not None)
    fixed = {axis: item for axis, item in on_axes if not isinstance(item, slice)}
    starts = _checked_indices(array, fixed)
    extents, strides, axes = [], [], iter(range(array.ndim))
    for item in items:
        if item is None:
            extents.append(literal(1, int64))
            strides.append(literal(0, int64))
            continue
        axis = next(axes)
        if isinstance(item, slice):
            starts[axis], length, step = _slice(item, array.extents[axis])
            extents.append(length)
            strides.append(trace.binary("mul", array.element_strides[axis], step))
    offsets = [trace.binary("mul", starts[axis], array.element_strides[axis]) for axis in starts]
    offset = functools.reduce(functools.partial(trace.binary, "add"), offsets, literal(0, int64))
    base = trace.emit(Advance(array.base, trace.binary("mul", offset, array.unit)))
    return array.with_axes(extents, strides, base)


def _slice(part: slice, extent: Value) -> tuple[Value, Value, Value]:
    """The start, the length and the step, as `slice.indices` clamps them."""
    trace = current()
    step = literal(1, int64) if part.step is None else _bound(part.step)
    if constant_of(step) == 0:
        raise TileValueError("the step of a slice must not be zero")
    falls = trace.compare("lt", step, 0)
    least = select(falls, literal(-1, int64), literal(0, int64))
    greatest = trace.binary("add", extent, least)

    def clamped(bound: object, default: Value) -> Value:
        if bound is None:
            return default
        position = _from_start(_bound(bound), extent)
        return trace.binary("min", trace.binary("max", position, least), greatest)

    start = clamped(part.start, select(falls, greatest, least))
    stop = clamped(part.stop, select(falls, least, greatest))
    if part.start is part.stop is part.step is None:
        return start, extent, step
    length = trace.binary("ceildiv", trace.binary("sub", stop, start), step)
    return start, trace.binary("max", length, 0), step


def _bound(bound: object) -> Value:
    return converted(integer(bound, "a bound of a slice"), int64)


def _tuple_item(items: tuple[object, ...], index: object) -> Any:
    """The item at an index that is known only at run time. The items merge as branches' would."""
    trace = context()
    shaped = SimpleNamespace(name="(a tuple)", extents=(literal(len(items), int64),))
    (position,) = _checked_indices(shaped, {0: index}).values()
    staged = map_leaves(lambda x: as_array(x) if is_host_array(x) else x, items)
    first, *others = align(trace, "(an item of the tuple)", staged, [trace.ops] * len(items))
    chosen = ir_values(first)
    for number, item in enumerate(others, 1):
        is_wanted = trace.compare("eq", position, number)
        chosen = [select(is_wanted, *pair) for pair in zip(ir_values(item), chosen)]
    return with_ir_values(first, chosen)
