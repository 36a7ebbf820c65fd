"""Turns a signature into a kernel's IR parameters, and into the arguments that its code sees."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tilekit.frontend.staging import Staged, current
from tilekit.frontend.values.aggregates import make_record
from tilekit.ir.core import Parameter, Value
from tilekit.ir.types import DType, TileType, global_pointer, int32
from tilekit.signature.elements import CompoundDType, RowDType
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    AxisFacts,
    ConstantType,
    GroupType,
    ListType,
    ScalarType,
    extent_name,
    length_name,
    part_names,
    stride_name,
)
from tilekit.usage_errors import UsageTypeError


def declare_arguments(fields: Iterable[tuple[str, ArgumentType]]) -> dict[str, Any]:
    """Add parameters to the kernel being traced, and give the value of each named argument."""
    return {name: _declare(name, type) for name, type in fields}


def _declare(path: str, type: ArgumentType) -> Any:
    leaf = type.item if isinstance(type, ListType) else type
    if isinstance(leaf, ScalarType | ArrayType):
        refuse_compound(f"argument {path!r}", leaf.dtype)
    match type:
        case ConstantType():
            return type.value
        case ScalarType(dtype=RowDType() as dtype):
            parts = [_parameter(name, dtype.part) for name in part_names(path, dtype)]
            return current().language.compound_type(dtype, parts)
        case ScalarType(loose=True):
            return current().language.wrap_loose_float(_parameter(path, type.dtype))
        case ScalarType():
            return current().language.wrap(_parameter(path, type.dtype, type.divisor, type.minimum))
        case ArrayType():
            return _declare_array(path, type)
        case ListType():
            return _declare_list(path, type.item)
        case GroupType():
            return _declare_group(path, type)


def refuse_compound(subject: str, dtype: DType) -> None:
    """Tiles hold only the IR's own dtypes."""
    language = current().language
    if isinstance(dtype, CompoundDType) and language.model != "thread":
        message = f"{subject}: {dtype} is not supported in a {language.name} kernel"
        raise UsageTypeError(message, hint="view it as plain numbers, or use tilekit.simt")


def _declare_array(path: str, type: ArrayType) -> Any:
    def declare_axes(
        name: Callable[[str, int], str], axes: Iterable[AxisFacts]
    ) -> tuple[Value, ...]:
        values = []
        for axis, known in enumerate(axes):
            # A constant is passed too, so that the calling convention depends on the rank alone.
            value = _parameter(name(path, axis), type.index_dtype, known.divisor, known.minimum)
            if known.constant is not None:
                value = current().constant(known.constant, type.index_dtype)
            values.append(value)
        return tuple(values)

    base = _parameter(path, global_pointer, type.alignment, alias_group=type.alias_group)
    extents = declare_axes(extent_name, type.extents)
    strides = declare_axes(stride_name, type.strides)
    return current().language.array_type(base, extents, strides, type.dtype, path)


def _declare_list(path: str, item: ArrayType) -> Staged:
    language = current().language
    if language.list_type is None:
        message = f"argument {path!r} is a list, which a {language.name} kernel cannot take"
        raise UsageTypeError(message, hint="pass a tuple")
    # Alias analysis traces a pointer loaded from the table back to the table's parameter, so the
    # table takes the alias group of the arrays.
    table = _parameter(path, global_pointer, 8, alias_group=item.alias_group)
    length = _parameter(length_name(path), int32, minimum=0)
    return language.list_type(table, length, item, path)


def _declare_group(path: str, type: GroupType) -> Any:
    values = {key: _declare(f"{path}.{key}", field) for key, field in type.fields}
    if type.cls is tuple:
        return tuple(values.values())
    assert type.cls is not None
    if issubclass(type.cls, tuple):
        return tuple.__new__(type.cls, values.values())
    return make_record(type.cls, values)  # The caller has already run `__post_init__`.


def _parameter(
    name: str,
    dtype: DType,
    divisor: int = 1,
    minimum: int | None = None,
    alias_group: int | None = None,
) -> Value:
    value = Value(TileType(dtype))
    current().kernel.parameters.append(Parameter(name, value, divisor, minimum, alias_group))
    return value
