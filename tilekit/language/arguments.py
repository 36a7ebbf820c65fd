"""Checks the arguments that must be known at compile time."""

from __future__ import annotations

from enum import Enum
from typing import TypeVar

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged
from tilekit.ir.shapes import padded_extent
from tilekit.ir.types import Shape
from tilekit.language.tile import Tile

E = TypeVar("E", bound=Enum)

_CONSTANT_HINT = "to pass a constant to a kernel, annotate the parameter with `Constant`"


def describe(value: object) -> str:
    """A value as a message names it."""
    if isinstance(value, Tile) and value.shape:
        return f"a tile of type {value.value.type}"
    if isinstance(value, Tile) and value.constant is None:
        return f"a run-time {value.dtype}"
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))}{',' * (len(value) == 1)})"
    if value is None or isinstance(value, int | float | str | Enum | np.generic | Staged):
        return repr(value)
    return f"an object of type {type(value).__name__}"


def unwrap_constant(value: object) -> object:
    """The Python number in a typed constant. Anything else is returned as it is."""
    if isinstance(value, Tile) and value.constant is not None:
        return value.constant
    return value.item() if isinstance(value, np.generic) else value


def _not_constant(name: str, expected: str, value: object) -> TileTypeError:
    hint = _CONSTANT_HINT if isinstance(value, Tile) and not value.shape else None
    return TileTypeError(f"{name} must be {expected}, not {describe(value)}", hint=hint)


def constant_int(value: object, name: str) -> int:
    number = unwrap_constant(value)
    if isinstance(number, bool) or not isinstance(number, int):
        raise _not_constant(name, "a constant integer", value)
    return int(number)


def constant_bool(value: object, name: str) -> bool:
    truth = unwrap_constant(value)
    if not isinstance(truth, bool):
        raise _not_constant(name, "a constant bool", value)
    return truth


def constant_number(value: object, name: str) -> int | float:
    number = unwrap_constant(value)
    if not isinstance(number, int | float):
        raise _not_constant(name, "a constant number", value)
    return number


def constant_enum(value: object, kind: type[E], name: str) -> E:
    """A member of `kind`, which may be given by its name."""
    member = kind.__members__.get(value) if isinstance(value, str) else value
    if not isinstance(member, kind):
        raise TileTypeError(f"{name} must be a {kind.__name__}, not {describe(value)}")
    return member


def as_items(value: object) -> tuple[object, ...]:
    """The items of a sequence, or a lone value as the only item."""
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def constant_ints(value: object, name: str) -> tuple[int, ...]:
    return tuple(constant_int(item, f"each item of {name}") for item in as_items(value))


def checked_shape(value: object, name: str = "`shape`") -> Shape:
    """A tile's shape. An integer stands for a single axis."""
    shape = constant_ints(value, name)
    if any(extent < 1 for extent in shape):
        raise TileTypeError(f"{name} is {shape}, but a tile's extents must be positive")
    return shape


def power_of_two_shape(value: object, name: str = "`shape`") -> Shape:
    """`checked_shape`, for a language whose extents must be powers of two."""
    shape = checked_shape(value, name)
    for extent in shape:
        if extent != padded_extent(extent):
            raise TileTypeError(
                f"{name} is {shape}, but {extent} is not a power of two",
                hint=f"use {padded_extent(extent)}, and mask what lies beyond {extent}",
            )
    return shape


def shape_of_rank(value: object, rank: int, name: str = "`shape`") -> Shape:
    """The shape of a tile of something with `rank` axes. It may be (), for a single element."""
    shape = checked_shape(value, name)
    if len(shape) not in (0, rank):
        raise TileTypeError(f"{name} is {shape}, but it needs an extent for each of {rank} axes")
    return shape


def checked_axis(value: object, rank: int, name: str = "`axis`") -> int:
    """An axis as a non-negative number. Negative ones count from the end."""
    axis = constant_int(value, name)
    if not -rank <= axis < rank:
        raise TileTypeError(f"{name} is {axis}, which is out of range for {rank} axes")
    return axis % rank


def checked_permutation(value: object, rank: int, name: str) -> tuple[int, ...]:
    given = constant_ints(value, name)
    axes = tuple(checked_axis(axis, rank, f"an item of {name}") for axis in given)
    if sorted(axes) != list(range(rank)):
        raise TileTypeError(f"{name} is {given}, but it must name each of {rank} axes once")
    return axes
