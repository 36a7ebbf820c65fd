"""Accounts for the host objects that a kernel hands to one of tilekit's own operations."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from enum import Enum, EnumMeta
from types import BuiltinMethodType, CellType, FunctionType, GenericAlias, ModuleType, UnionType
from typing import Any

import numpy as np

from tilekit.frontend.aggregates import is_record, take_apart
from tilekit.frontend.dependencies import Dependencies
from tilekit.frontend.host_values import (
    has_hidden_methods,
    is_atom,
    is_frozen_class,
    is_ours,
    special_methods,
)
from tilekit.frontend.objects import Closure, Generator
from tilekit.frontend.staging import Staged

_MOST_COMPARED_BYTES = 1 << 16

# An operation only compares these, or inlines them.
_IDENTITIES = (Staged, Closure, Generator, FunctionType, BuiltinMethodType, ModuleType, CellType)


def watch_operands(dependencies: Dependencies, operands: Iterable[Any], inlines: bool) -> None:
    """Guard all that an operation could find in `operands`, or else give up.

    An operation that `inlines` the special methods of records never calls them as plain Python.
    """
    for value in operands:
        if isinstance(value, _IDENTITIES) or is_atom(value):
            continue
        if not _is_transparent(dependencies, value, inlines):
            dependencies.give_up()
        elif isinstance(value, set | frozenset | list):
            watch_operands(dependencies, value, inlines)
        elif isinstance(value, dict):
            watch_operands(dependencies, [*value, *value.values()], inlines)
        elif parts := take_apart(value):
            watch_operands(dependencies, parts.children, inlines)


def _is_transparent(dependencies: Dependencies, value: Any, inlines: bool) -> bool:
    """Whether `value` is no more than its parts, given the guards that this adds."""
    cls = type(value)
    if (
        is_ours(cls)
        or is_ours(value)
        or cls.__module__ == "typing"
        or cls in (GenericAlias, UnionType)
    ):
        return True
    if isinstance(value, type):
        if not is_frozen_class(value):
            dependencies.read_attribute(value, "__mro__")
        if cls is abc.ABCMeta:  # Any class may yet be registered as its subclass.
            dependencies.read("registrations", abc.get_cache_token)
        return cls in (type, EnumMeta, abc.ABCMeta)
    if cls is np.ndarray and value.nbytes <= _MOST_COMPARED_BYTES and not value.dtype.hasobject:
        dependencies.read((id(value), "bytes"), value.tobytes)
        return True
    if isinstance(value, Enum):
        dependencies.read_attribute(value, "_value_")
    elif not isinstance(value, list | dict | set | frozenset) and take_apart(value) is None:
        return False
    dependencies.watch_methods(cls)
    if inlines and (is_record(value) or isinstance(value, tuple)):
        return not has_hidden_methods(cls)
    return special_methods(cls) <= {"__init__", "__new__"}
