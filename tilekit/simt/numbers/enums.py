"""Members of an enum that are chosen at run time, as the state of a state machine is."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from enum import Enum
from typing import Any, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged
from tilekit.ir.core import Value
from tilekit.simt.numbers.scalars import Scalar, cast, operand, unify


class Member(Staged):
    """A member of an enum of numbers, held as its value. An `IntEnum` needs only a `Scalar`."""

    shape = ()

    def __init__(self, enum: type[Enum], value: Scalar):
        self.enum, self.value = enum, value

    def __repr__(self) -> str:
        return f"<a member of {self.enum.__name__}>"

    def flatten(self) -> Sequence[Value]:
        return self.value.flatten()

    def rebuild(self, values: Sequence[Value]) -> Self:
        return type(self)(self.enum, self.value.rebuild(values))

    def structure(self) -> Hashable:
        return self.enum


def enum_of(x: object) -> type[Enum] | None:
    """The enum of a member that is not itself a number."""
    if isinstance(x, Member):
        return x.enum
    return type(x) if isinstance(x, Enum) and not isinstance(x, int | float) else None


def as_member(x: Any) -> Member:
    if isinstance(x, Member):
        return x
    values = [member.value for member in type(x)]
    if not all(isinstance(value, int | float) for value in values):
        name = type(x).__name__
        raise TileTypeError(f"a member of {name} cannot vary at run time: not all are numbers")
    return Member(type(x), Scalar(cast(x.value, unify(*map(operand, values)))))
