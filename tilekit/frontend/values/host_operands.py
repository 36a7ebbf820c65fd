"""Guards the host objects that a kernel passes to one of tilekit's own operations."""

from __future__ import annotations

import abc
import dataclasses
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from enum import Enum, EnumMeta
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GenericAlias,
    MethodDescriptorType,
    ModuleType,
    UnionType,
)
from typing import Any

import numpy as np

from tilekit.frontend.bytecode import syntax
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.aggregates import is_record, take_apart
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.frontend.values.host_values import (
    has_hidden_methods,
    is_atom,
    is_frozen_class,
    is_ours,
    special_methods,
)
from tilekit.frontend.values.objects import Closure, Generator

_MOST_COMPARED_BYTES = 1 << 16
_BUFFERS = (np.ndarray, np.recarray, np.void, np.record)

# Values that an operation can only compare or inline, and so need no guards on their contents.
_IDENTITIES = (Staged, Closure, Generator, FunctionType, BuiltinMethodType, ModuleType, CellType)

SAFE_TO_HASH = (BuiltinMethodType, FunctionType, MethodDescriptorType, type)

# Functions that never read inside their operands, or that guard each such read themselves.
_SELF_ACCOUNTING = {
    *(all, any, bool, callable, dataclasses.replace, dict, enumerate, functools.partial),
    *(functools.reduce, getattr, hasattr, len, list, list.append, list.extend, map, math.prod),
    *(operator.is_, operator.is_not, operator.not_, reversed, slice, sum, tuple, type, zip),
    *(iter, next),
    *(syntax.add_entries, syntax.add_entry, syntax.add_keywords, syntax.is_none, syntax.iterate),
    *(syntax.make_dict, syntax.make_dict_with_keys, syntax.make_list, syntax.make_tuple),
}


def inspected_operands(called: Any, operands: Sequence[object]) -> Sequence[object]:
    """The operands whose contents a call may read without recording a dependency."""
    if called is operator.getitem or called is isinstance:
        return operands[1:]
    if isinstance(called, SAFE_TO_HASH) and called in _SELF_ACCOUNTING:
        return ()
    if isinstance(called, type):
        is_constructor = dataclasses.is_dataclass(called) or issubclass(called, tuple)
        return () if is_constructor else operands
    return () if hasattr(called, "py_func") else operands  # A device function is inlined.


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
    """Whether guarding the parts of `value` covers all of its state. This adds those guards."""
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
    if isinstance(value, np.dtype):
        dependencies.read_attribute(value, "names")  # All that can change in a record's dtype.
        return True
    if cls in _BUFFERS and value.nbytes <= _MOST_COMPARED_BYTES and not value.dtype.hasobject:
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
