"""Converts between constraints and the signatures that the compiler works with."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from tilekit.compilation.constraints import (
    ArrayConstraint,
    ConstantConstraint,
    DataclassConstraint,
    ListConstraint,
    ParameterConstraint,
    ScalarConstraint,
    TupleConstraint,
    field_names,
)
from tilekit.ir.types import float32
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    AxisFacts,
    ConstantType,
    GroupType,
    ListType,
    ScalarType,
    Signature,
    alias_groups,
)


def signature_of(constraints: Sequence[ParameterConstraint]) -> Signature:
    # Alias groups that share a member become one, since the IR puts a pointer in only one.
    merged: list[set[str]] = []
    for names in map(set, _alias_names(constraints)):
        joined = names.union(*(group for group in merged if group & names))
        merged = [group for group in merged if not group & names] + [joined]
    numbers: dict[object, int] = {}

    def number(names: Sequence[str]) -> int:
        group = next((min(group) for group in merged if group.intersection(names)), object())
        return numbers.setdefault(group, len(numbers))

    def convert(constraint: ParameterConstraint) -> ArgumentType:
        match constraint:
            case ConstantConstraint():
                return ConstantType.of(constraint.value)
            case ScalarConstraint():
                return ScalarType(constraint.dtype)
            case ArrayConstraint():
                return _array_type(constraint, number(constraint.alias_groups))
            case ListConstraint():
                return ListType(_array_type(constraint.element, number(_list_names(constraint))))
            case TupleConstraint():
                items = ((str(n), convert(item)) for n, item in enumerate(constraint.items))
                return GroupType("tuple", tuple(items), tuple)
            case DataclassConstraint(cls=cls):
                fields = zip(field_names(cls), map(convert, constraint.fields))
                return GroupType(cls.__qualname__, tuple(fields), cls)

    return tuple(map(convert, constraints))


def _list_names(constraint: ListConstraint) -> tuple[str, ...]:
    return *constraint.alias_groups, *constraint.element.alias_groups


def _alias_names(constraints: Sequence[ParameterConstraint]) -> Iterator[Sequence[str]]:
    for constraint in constraints:
        match constraint:
            case ArrayConstraint():
                yield constraint.alias_groups
            case ListConstraint():
                yield _list_names(constraint)
            case TupleConstraint(items=parts) | DataclassConstraint(fields=parts):
                yield from _alias_names(parts)


def _array_type(array: ArrayConstraint, alias_group: int) -> ArrayType:
    extents = zip(array.shape_constant, map(_power_of_two, array.shape_divisible_by))
    stride_divisors = map(_power_of_two, array.stride_divisible_by)
    return ArrayType(
        array.dtype,
        array.index_dtype,
        max(_power_of_two(array.base_addr_divisible_by), array.dtype.itemsize),
        tuple(AxisFacts(constant, divisor, 0) for constant, divisor in extents),
        tuple(
            map(AxisFacts, array.stride_constant, stride_divisors, array.stride_lower_bound_incl)
        ),
        alias_group,
    )


def _power_of_two(divisor: int) -> int:
    """The greatest power of two that divides `divisor`."""
    return divisor & -divisor


def constraints_of(signature: Signature, keep_unit_extents: bool) -> list[ParameterConstraint]:
    """The constraints that arguments of this signature meet."""
    paths = map(str, range(len(signature)))
    members = collections.Counter(alias_groups(zip(paths, signature)).values())

    def convert_array(type: ArrayType) -> ArrayConstraint:
        extents = [known.constant for known in type.extents]
        bounds = [
            known.minimum if known.constant is None else known.constant for known in type.strides
        ]
        is_forward = [bound is not None and bound > 0 for bound in bounds]
        return ArrayConstraint(
            type.dtype,
            len(type.extents),
            index_dtype=type.index_dtype,
            stride_lower_bound_incl=[0 if forward else None for forward in is_forward],
            alias_groups=[f"group{type.alias_group}"] if members[type.alias_group] > 1 else [],
            may_alias_internally=not all(is_forward),
            stride_constant=[known.constant for known in type.strides],
            shape_constant=[None if n == 1 and not keep_unit_extents else n for n in extents],
            stride_divisible_by=[known.divisor for known in type.strides],
            shape_divisible_by=[known.divisor for known in type.extents],
            base_addr_divisible_by=type.alignment,
        )

    def convert(type: ArgumentType) -> ParameterConstraint:
        match type:
            case ConstantType():
                return ConstantConstraint(type.value)
            case ScalarType():
                return ScalarConstraint(float32 if type.loose else type.dtype)
            case ArrayType():
                return convert_array(type)
            case ListType():
                element = convert_array(type.item)
                return ListConstraint(element, alias_groups=(), elements_may_alias=True)
            case GroupType(cls=cls):
                assert cls is not None
                parts = [convert(field) for _, field in type.fields]
                return TupleConstraint(parts) if cls is tuple else DataclassConstraint(cls, parts)

    return list(map(convert, signature))
