"""A launch's arguments with some parts taken out, to be put back later or elsewhere.

A framework's graph carries only arrays and numbers, so the rest of a launch waits in a template.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tilekit.frontend.values.aggregates import is_record, make_record
from tilekit.runtime.arguments.reading import is_read_by_fields
from tilekit.signature.types import ConstantType


class Slot(NamedTuple):
    """Marks the place of a part that was taken out."""

    number: int


def parts_of(value: Any) -> Sequence[Any] | None:
    """The parts of a tuple, a list or a frozen dataclass. Anything else is a leaf, and has None."""
    if type(value) in (tuple, list):
        return value
    if not (is_record(value) and is_read_by_fields(value)):
        return None
    return [getattr(value, field.name) for field in dataclasses.fields(value)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Rebuild `value` around `function(leaf)`."""
    if (parts := parts_of(value)) is None:
        return function(value)
    mapped = [map_leaves(function, part) for part in parts]
    if isinstance(value, tuple | list):
        return type(value)(mapped)
    # Bypass the constructor, since a `__post_init__` would not expect a `Slot` in a field.
    names = [field.name for field in dataclasses.fields(value)]
    return make_record(type(value), dict(zip(names, mapped)))


def take_out(args: Sequence[Any], wanted: Callable[[Any], bool]) -> tuple[Any, list[Any]]:
    """A template of `args`, and the wanted leaves that fill it."""
    parts: list[Any] = []

    def replace(leaf: Any) -> Any:
        if not wanted(leaf):
            return leaf
        parts.append(leaf)
        return Slot(len(parts) - 1)

    return map_leaves(replace, tuple(args)), parts


def fill(template: Any, parts: Sequence[Any]) -> tuple[Any, ...]:
    return map_leaves(lambda leaf: parts[leaf.number] if type(leaf) is Slot else leaf, template)


def identity(template: Any) -> Hashable:
    """A key that tells templates apart, even where Python counts 1, 1.0 and True as equal."""
    parts = parts_of(template)
    return ConstantType.of(template) if parts is None else (type(template), *map(identity, parts))
