"""Records, and views of their fields.

As in NumPy, a record refers to its array's memory. A kernel holds it as an array with no axes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.memory import Advance
from tilekit.ir.types import int64
from tilekit.language.arguments import describe, unwrap_constant
from tilekit.language.methods import method_of
from tilekit.language.operands import literal
from tilekit.runtime.arguments.array_view import row_major_strides
from tilekit.signature.elements import Field, RecordDType, RowDType
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.elements import Indices, for_each, read_value, write_value
from tilekit.simt.numbers.vectors import Vector

_MOST_UNROLLED = 16  # A longer array in a record is copied by a loop.


def is_record(x: object) -> bool:
    return isinstance(x, Array) and isinstance(x.dtype, RecordDType) and not x.ndim


def read(array: Array, indices: Indices = ()) -> Any:
    """The value of an element, or the record that it is."""
    return array.at(indices) if isinstance(array.dtype, RecordDType) else read_value(array, indices)


def write(array: Array, indices: Indices, value: object) -> None:
    if isinstance(array.dtype, RecordDType):
        # Reading all the fields before writing any lets neighbours share an access.
        for target, item in list(_assignments(array.at(indices), value)):
            _write_each(target, item)
    elif array.dtype.kind == "vector" and is_record(value):
        write_value(array, indices, tuple(map(read, _fields(value))))
    else:
        write_value(array, indices, value)


def find_field(array: Array, key: object) -> Field | None:
    """The field that a subscript names. In a single record, a number is a field's position."""
    if not isinstance(array.dtype, RecordDType):
        return None
    fields, key = array.dtype.fields, unwrap_constant(key)
    if isinstance(key, str) and key in fields:
        return fields[key]
    if type(key) is int and not array.ndim and -len(fields) <= key < len(fields):
        return list(fields.values())[key]
    if isinstance(key, str) or not array.ndim and key not in ((), Ellipsis):
        hint = f"its fields are {', '.join(fields)}, and a kernel must know which when it compiles"
        raise TileTypeError(f"`{array.name}` has no field {describe(key)}", hint=hint)
    return None


def field_view(array: Array, field: Field) -> Array:
    """One field of every element. The axes of an array field come last."""
    trace, size = current(), field.dtype.itemsize
    alignment = math.gcd(array.alignment, field.offset, field.dtype.alignment)
    is_whole = alignment == field.dtype.alignment and (array.unit % size == 0 or not array.ndim)
    unit = size if is_whole else alignment
    extents = [*array.extents, *(literal(extent, int64) for extent in field.shape)]
    strides = [trace.binary("mul", stride, array.unit // unit) for stride in array.element_strides]
    strides += (literal(stride * size // unit, int64) for stride in row_major_strides(field.shape))
    base = trace.emit(Advance(array.base, literal(field.offset, int64)))
    return Array(base, extents, strides, field.dtype, f"{array.name}.{field.name}", unit)


def get_field(array: Array, field: Field) -> Any:
    view = field_view(array, field)
    return view if view.ndim else read(view)


@method_of(Array)
def attribute(array: Array, name: str) -> Any:
    """A field is also an attribute, unless an array of records has a NumPy attribute like it."""
    if isinstance(array.dtype, RecordDType) and name in array.dtype.fields:
        is_own = hasattr(np.ndarray, name) and (name == "dtype" or _is_property(name))
        if not (array.ndim and is_own):
            return get_field(array, array.dtype.fields[name])
    if name in ("real", "imag") and isinstance(dtype := array.dtype, RowDType):
        if dtype.kind == "complex":
            return field_view(
                array, Field(name, dtype.part, dtype.part.itemsize * (name == "imag"))
            )
    if name == "flatten":
        return array.flat_copy
    return array if name == "real" else super(Array, array).attribute(name)


def _is_property(name: str) -> bool:
    return isinstance(getattr(Array, name, None), property)


def _fields(record: Any) -> tuple[Array, ...]:
    return tuple(field_view(record, field) for field in record.dtype.fields.values())


def _assignments(target: Array, value: Any) -> Iterator[tuple[Array, object]]:
    """Break an assignment to a part of a record into those to elements and to long arrays."""
    shape = _shape_in_record(target)
    if isinstance(value, Array) and value.ndim and _shape_in_record(value) != shape:
        raise _cannot_assign(value, target)
    if shape and math.prod(shape) > _MOST_UNROLLED and not isinstance(value, tuple):
        yield target, value
    elif shape:
        items = _items(value, shape[0], target)
        for position, item in enumerate(items):
            yield from _assignments(target.at([literal(position, int64)]), item)
    elif isinstance(target.dtype, RecordDType):
        fields = _fields(target)
        for field, item in zip(fields, _items(value, len(fields), target)):
            yield from _assignments(field, item)
    else:
        yield target, read(value) if isinstance(value, Array) else value


def _items(value: Any, count: int, target: Array) -> list[Any]:
    """What goes to each of `count` fields or rows. As in NumPy, fields match by position."""
    if isinstance(value, Array) and value.ndim:
        return [value.at([literal(position, int64)]) for position in range(count)]
    if is_record(value) and not target.ndim:
        value = _fields(value)
    elif isinstance(value, Vector):
        value = tuple(value)
    if not isinstance(value, tuple):
        return [value] * count
    if len(value) != count:
        raise _cannot_assign(value, target)
    return list(value)


def _write_each(target: Array, value: object) -> None:
    def write_one(indices: Indices) -> None:
        item = read(value, indices[: value.ndim]) if isinstance(value, Array) else value
        write(target, indices, item)

    for_each(target.extents, write_one)


def _shape_in_record(array: Array) -> tuple[Any, ...]:
    return tuple(map(constant_of, array.extents))


def _cannot_assign(value: object, target: Array) -> TileTypeError:
    message = f"{describe(value)} does not match the fields or the shape of `{target.name}`"
    return TileTypeError(message, hint="assign to one field at a time")
