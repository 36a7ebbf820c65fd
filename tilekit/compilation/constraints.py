"""Constraints: what an exported kernel may assume about each of its arguments."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilekit.ir.types import DType, int32, int64
from tilekit.runtime.arguments.reading import constant_type
from tilekit.signature.dtypes import find_dtype
from tilekit.usage_errors import UsageTypeError, UsageValueError

ConstantValue = bool | int | float | str | None | enum.Enum | DType
PerAxis = Sequence[int | None] | int | None


@dataclass(frozen=True)
class ScalarConstraint:
    """A number that is passed at run time."""

    dtype: DType

    def __post_init__(self) -> None:
        _assign(self, dtype=_dtype(self.dtype))


@dataclass(frozen=True, init=False)
class ArrayConstraint:
    """An array. A fact about the axes is one value for all, or a sequence with one for each.

    Args:
        dtype: The dtype of the elements.
        ndim: The rank.
        index_dtype: int32 or int64, the dtype in which extents and strides are passed.
        stride_lower_bound_incl: The least that a stride can be. None allows any.
        alias_groups: Names. Two arguments may overlap only if they have one in common.
        may_alias_internally: Whether two indices of the array may reach one element.
        stride_constant: The strides that are known, in elements.
        shape_constant: The extents that are known.
        stride_divisible_by: A divisor of the stride, in elements.
        shape_divisible_by: A divisor of the extent.
        base_addr_divisible_by: The alignment of the first element, in bytes.
    """

    dtype: DType
    ndim: int
    index_dtype: DType
    stride_lower_bound_incl: tuple[int | None, ...]
    alias_groups: tuple[str, ...]
    may_alias_internally: bool
    stride_constant: tuple[int | None, ...]
    shape_constant: tuple[int | None, ...]
    stride_divisible_by: tuple[int, ...]
    shape_divisible_by: tuple[int, ...]
    base_addr_divisible_by: int

    def __init__(
        self,
        dtype: Any,
        ndim: int,
        *,
        index_dtype: Any,
        stride_lower_bound_incl: PerAxis,
        alias_groups: Sequence[str],
        may_alias_internally: bool,
        stride_constant: PerAxis = None,
        shape_constant: PerAxis = None,
        stride_divisible_by: Sequence[int] | int = 1,
        shape_divisible_by: Sequence[int] | int = 1,
        base_addr_divisible_by: int = 1,
    ):
        _require_integer("ndim", ndim, least=0)
        _require_integer("base_addr_divisible_by", base_addr_divisible_by, least=1)
        if find_dtype(index_dtype) not in (int32, int64):
            raise UsageValueError(f"index_dtype must be int32 or int64, not {index_dtype!r}")
        strides = _per_axis("stride_constant", stride_constant, ndim)
        extents = _per_axis("shape_constant", shape_constant, ndim, least=0)
        _assign(
            self,
            dtype=_dtype(dtype),
            ndim=ndim,
            index_dtype=find_dtype(index_dtype),
            stride_lower_bound_incl=_lower_bounds(stride_lower_bound_incl, strides),
            alias_groups=_group_names(alias_groups),
            may_alias_internally=bool(may_alias_internally),
            stride_constant=strides,
            shape_constant=extents,
            stride_divisible_by=_divisors("stride", stride_divisible_by, strides),
            shape_divisible_by=_divisors("shape", shape_divisible_by, extents),
            base_addr_divisible_by=base_addr_divisible_by,
        )


@dataclass(frozen=True)
class ListConstraint:
    """A list of arrays that all meet `element`. `alias_groups` are those of the list's table."""

    element: ArrayConstraint
    _: dataclasses.KW_ONLY
    alias_groups: Sequence[str]
    elements_may_alias: bool

    def __post_init__(self) -> None:
        if not isinstance(self.element, ArrayConstraint):
            raise UsageTypeError(f"a list's element must be an ArrayConstraint, not {self.element}")
        _assign(self, alias_groups=_group_names(self.alias_groups))


@dataclass(frozen=True)
class TupleConstraint:
    """A tuple, with a constraint for each item."""

    items: Sequence[Any]

    def __post_init__(self) -> None:
        _assign(self, items=tuple(map(as_constraint, self.items)))


@dataclass(frozen=True)
class DataclassConstraint:
    """An instance of the frozen dataclass `cls`, with a constraint for each field in order."""

    cls: type
    fields: Sequence[Any]

    def __post_init__(self) -> None:
        if len(self.fields) != len(names := field_names(self.cls)):
            raise UsageTypeError(f"{self.cls.__name__} needs a constraint for each of {names}")
        _assign(self, fields=tuple(map(as_constraint, self.fields)))

    @staticmethod
    def create(cls: type, /, **fields: Any) -> DataclassConstraint:
        """Give the constraints by the names of the fields."""
        if fields.keys() != set(names := field_names(cls)):
            raise UsageTypeError(f"{cls.__name__} has the fields {names}, not {list(fields)}")
        return DataclassConstraint(cls, [fields[name] for name in names])


@dataclass(frozen=True, eq=False)
class ConstantConstraint:
    """A value that is compiled in, and not passed."""

    value: Any

    def __post_init__(self) -> None:
        _assign(self, value=constant_type(self.value).value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConstantConstraint):
            return NotImplemented
        return constant_type(self.value) == constant_type(other.value)

    def __hash__(self) -> int:
        return hash(constant_type(self.value))


ParameterConstraint = (
    ScalarConstraint
    | ArrayConstraint
    | ListConstraint
    | TupleConstraint
    | DataclassConstraint
    | ConstantConstraint
)


def as_constraint(value: Any) -> ParameterConstraint:
    """A tuple or a dataclass stands for the constraint on its parts, and the rest for constants."""
    if isinstance(value, ParameterConstraint):
        return value
    if isinstance(value, tuple):
        return TupleConstraint(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        cls = type(value)
        return DataclassConstraint(cls, [getattr(value, name) for name in field_names(cls)])
    return ConstantConstraint(value)


def field_names(cls: type) -> list[str]:
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise UsageTypeError(f"{cls!r} is not a dataclass")
    return [field.name for field in dataclasses.fields(cls)]


def _assign(constraint: object, **fields: Any) -> None:
    vars(constraint).update(fields)  # A frozen dataclass refuses `setattr`.


def _dtype(spelling: Any) -> DType:
    if (dtype := find_dtype(spelling)) is None:
        raise UsageTypeError(f"{spelling!r} is not a dtype")
    return dtype


def _group_names(names: Sequence[str]) -> tuple[str, ...]:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise UsageTypeError(f"alias_groups must be a sequence of strings, not {names!r}")
    return tuple(names)


def _require_integer(name: str, value: object, least: int | None) -> None:
    if type(value) is not int:
        raise UsageTypeError(f"{name} takes integers, not {value!r}")
    if least is not None and value < least:
        raise UsageValueError(f"{name} must be at least {least}, not {value}")


def _per_axis(
    name: str, given: PerAxis, rank: int, least: int | None = None
) -> tuple[int | None, ...]:
    values = tuple(given) if isinstance(given, Sequence) else (given,) * rank
    if len(values) != rank:
        raise UsageValueError(f"{name} has {len(values)} entries, but the array has rank {rank}")
    for value in values:
        if value is not None:
            _require_integer(name, value, least)
    return values


def _lower_bounds(given: PerAxis, strides: tuple[int | None, ...]) -> tuple[int | None, ...]:
    """The bounds, without those that a constant makes redundant."""
    bounds = _per_axis("stride_lower_bound_incl", given, len(strides))
    for axis, (bound, stride) in enumerate(zip(bounds, strides)):
        if bound is not None and stride is not None and stride < bound:
            raise UsageValueError(f"stride_constant[{axis}] is {stride}, below its bound {bound}")
    return tuple(bound if stride is None else None for bound, stride in zip(bounds, strides))


def _divisors(kind: str, given: PerAxis, constants: tuple[int | None, ...]) -> tuple[int, ...]:
    """The divisors, without those that a constant makes redundant."""
    divisors = [n or 1 for n in _per_axis(f"{kind}_divisible_by", given, len(constants), least=1)]
    for axis, (divisor, constant) in enumerate(zip(divisors, constants)):
        if constant is not None and constant % divisor:
            message = f"{kind}_constant[{axis}] is {constant}, which is not divisible by {divisor}"
            raise UsageValueError(message)
    return tuple(n if constant is None else 1 for n, constant in zip(divisors, constants))
