"""Signatures: all that a compiled kernel assumes about its arguments.

Every part of an argument has a path, such as `x`, `pair.0` or `config.scale`. The kernel's IR
parameters are named after those paths.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tilekit.ir.types import DType
from tilekit.signature.elements import RowDType


class AxisFacts(NamedTuple):
    """What is known at compile time about one extent or stride of an array."""

    constant: int | None = None
    divisor: int = 1
    minimum: int | None = None


class ScalarType(NamedTuple):
    """A number that is passed at run time. A `loose` one is a Python float, passed as float64."""

    dtype: DType
    divisor: int = 1
    loose: bool = False
    minimum: int | None = None

    def __repr__(self) -> str:
        if self.loose:
            return "float"
        facts = [f"multiple of {self.divisor}"] if self.divisor > 1 else []
        facts += [] if self.minimum is None else [f"at least {self.minimum}"]
        return f"{self.dtype}({', '.join(facts)})" if facts else f"{self.dtype}"


class ArrayType(NamedTuple):
    """A strided array. Arrays in different alias groups share no byte."""

    dtype: DType
    index_dtype: DType
    alignment: int
    extents: tuple[AxisFacts, ...]
    strides: tuple[AxisFacts, ...]
    alias_group: int = 0

    def __repr__(self) -> str:
        extents, strides = (", ".join(map(_brief, facts)) for facts in (self.extents, self.strides))
        return (
            f"{self.dtype}[{extents}](strides=[{strides}], align={self.alignment}, "
            f"index={self.index_dtype}, group={self.alias_group})"
        )


class ListType(NamedTuple):
    """A list of arrays, whose length is known at run time."""

    item: ArrayType

    def __repr__(self) -> str:
        return f"list[{self.item!r}]"


class ConstantType(NamedTuple):
    """A value that is compiled in. `text` tells apart what `==` does not, such as 1 and 1.0."""

    text: str
    value: Any = None  # A deserialized signature has only the text.

    def __repr__(self) -> str:
        return self.text

    @staticmethod
    def of(value: Any) -> ConstantType:
        if isinstance(value, enum.Enum):
            return ConstantType(f"{type(value).__qualname__}.{value.name}", value)
        if isinstance(value, float) and math.isnan(value):
            return ConstantType("nan", math.nan)  # One object, so that signatures compare equal.
        return ConstantType(getattr(value, "__qualname__", None) or repr(value), value)


class GroupType(NamedTuple):
    """A tuple, whose fields are named "0", "1" and so on, a named tuple or a frozen dataclass."""

    name: str
    fields: tuple[tuple[str, ArgumentType], ...]
    cls: type | None = None  # A deserialized signature has only the name.

    def __repr__(self) -> str:
        if self.name == "tuple":
            return repr(tuple(type for _, type in self.fields))
        return f"{self.name}({', '.join(f'{key}={type!r}' for key, type in self.fields)})"


LeafType = ScalarType | ArrayType | ListType | ConstantType
ArgumentType = LeafType | GroupType
Signature = tuple[ArgumentType, ...]


def leaves(fields: Iterable[tuple[str, ArgumentType]]) -> Iterator[tuple[str, LeafType]]:
    """The path and type of each part of the named arguments, in order."""
    for path, type in fields:
        if isinstance(type, GroupType):
            yield from leaves((f"{path}.{key}", field) for key, field in type.fields)
        else:
            yield path, type


def map_leaves(
    paths: Iterable[str], types: Iterable[ArgumentType], change: Callable[[str, LeafType], LeafType]
) -> Signature:
    """`types` with each part replaced by what `change` makes of its path and type."""
    changed: list[ArgumentType] = []
    for path, type in zip(paths, types):
        if isinstance(type, GroupType):
            keys = [key for key, _ in type.fields]
            fields = [field for _, field in type.fields]
            parts = map_leaves([f"{path}.{key}" for key in keys], fields, change)
            changed.append(type._replace(fields=tuple(zip(keys, parts))))
        else:
            changed.append(change(path, type))
    return tuple(changed)


def alias_groups(fields: Iterable[tuple[str, ArgumentType]]) -> dict[str, int]:
    """The alias group of each array and list, by path."""
    return {
        path: (type.item if isinstance(type, ListType) else type).alias_group
        for path, type in leaves(fields)
        if isinstance(type, ArrayType | ListType)
    }


def parameter_names(fields: Iterable[tuple[str, ArgumentType]]) -> Iterator[str]:
    """The names of the IR parameters of the named arguments, in order."""
    for path, type in leaves(fields):
        if isinstance(type, ScalarType) and isinstance(type.dtype, RowDType):
            yield from part_names(path, type.dtype)
        elif not isinstance(type, ConstantType):
            yield path
        if isinstance(type, ListType):
            yield length_name(path)
        if isinstance(type, ArrayType):
            yield from (extent_name(path, axis) for axis in range(len(type.extents)))
            yield from (stride_name(path, axis) for axis in range(len(type.strides)))


def extent_name(path: str, axis: int) -> str:
    return f"{path}.shape{axis}"


def stride_name(path: str, axis: int) -> str:
    return f"{path}.stride{axis}"


def part_names(path: str, dtype: RowDType) -> list[str]:
    return [f"{path}.part{position}" for position in range(dtype.count)]


def length_name(path: str) -> str:
    return f"{path}.length"


def _brief(known: AxisFacts) -> str:
    """A constant, or a multiple of `n` (positive), `m` (zero or more) or `k` (any integer)."""
    if known.constant is not None:
        return str(known.constant)
    unknown = "k" if known.minimum is None or known.minimum < 0 else "n" if known.minimum else "m"
    return f"{known.divisor}{unknown}" if known.divisor > 1 else unknown
