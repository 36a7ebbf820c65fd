"""Remembers what a kernel read from the host, so that a launch can notice a change.

One rule keeps code from going stale. Whatever a trace learns from the host, it learns in one of
three ways, and the last is the default:

1. From a place that a *guard* reads again: a global, a cell, or the items of a container.
2. From a call that a launch *repeats*, such as of `getattr`, and whose result it compares.
3. In any other way. Then each launch traces again, and the IR says whether the code still serves.

A guard compares a host value by identity alone, unless the value is a container. `host_operands`
and `host_calls` choose among the three ways when an operation reads inside such a value.
"""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable, Collection, Hashable, Iterable
from types import BuiltinMethodType, CellType, FunctionType, GenericAlias, MethodType, UnionType
from typing import Any

import numpy as np

from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.aggregates import is_record, same
from tilekit.frontend.values.host_values import (
    contents_of,
    field_names,
    has_hidden_methods,
    is_atom,
    is_ours,
    user_classes,
)

Reader = Callable[[], object]

# The front end treats an instance of a subclass of these as if it were of the base class.
_DATA = (tuple, list, dict, set, frozenset, str, int, float)
# Each read creates a new object of these types, so guards compare them with `==`, not `is`.
_COMPARED_BY_VALUE = (BuiltinMethodType, GenericAlias, UnionType, np.dtype)


class Dependencies:
    """Reads of the host, each with the value that it gave, in the order of the trace."""

    def __init__(self) -> None:
        self.expected: list[tuple[Reader, object]] = []
        # False if some read has no guard, so that every launch must trace again.
        self.is_complete = True
        self._reads: dict[Hashable, tuple[Reader, object]] = {}
        self._held: dict[int, object] = {}

    def unchanged(self) -> bool:
        for read, expected in self.expected:
            if (value := read()) is not expected and not _equivalent(value, expected):
                return False
        return True

    def seal(self) -> None:
        never = [(object, None)]  # A guard that always fails, since `object()` is never None.
        self.expected = list(self._reads.values() if self.is_complete else never)
        self._reads.clear()
        self._held.clear()

    def give_up(self) -> None:
        """Make each launch trace again."""
        self.is_complete = False

    def include(self, other: Dependencies) -> None:
        for key, (read, value) in other._reads.items():
            self._expect(key, read, value)
        self._held |= other._held
        self.is_complete &= other.is_complete

    def holds(self, value: object) -> bool:
        """Whether `value` came from the host, and so was not made by this trace."""
        return id(value) in self._held

    def read_global(self, function: FunctionType, name: str) -> object:
        for namespace in (function.__globals__, vars(builtins)):
            read = functools.partial(namespace.get, name, UNBOUND)
            if (value := self.read((id(namespace), name), read)) is not UNBOUND:
                break
        return value

    def read_cell(self, cell: CellType) -> object:
        return self.read((id(cell), "cell"), functools.partial(contents_of, cell))

    def read_attribute(self, owner: object, name: str) -> object:
        read = functools.partial(getattr, owner, name, UNBOUND)
        if is_ours(owner) and not isinstance(owner, FunctionType):
            if is_ours(value := read()) or is_ours(type(value)):
                return value  # A part of the compiler, and no state of the program.
        return self.read((id(owner), ".", name), read)

    def read_through(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        """Make a call that each launch repeats. Its operands must outlast the trace."""
        call = functools.partial(function, *args, **kwargs)
        value = call()
        self._expect(object(), functools.partial(_unless_failing, call), value)
        self.watch(value)
        return value

    def read(self, key: Hashable, read: Reader) -> object:
        value = read()
        self._expect(key, read, value)
        self.watch(value)
        return value

    def watch_function(self, function: FunctionType) -> None:
        self.read_attribute(function, "__code__")  # A notebook's autoreload replaces it in place.
        if function.__defaults__:
            self.read_attribute(function, "__defaults__")
        if function.__kwdefaults__:
            self.read_attribute(function, "__kwdefaults__")

    def watch_methods(self, cls: type) -> None:
        """Guard against a method being added to `cls`, or replaced."""
        for base in user_classes(cls):
            self._guard_items((id(base), "values"), vars(base).values())

    def watch(self, value: Any) -> None:
        """Record that `value` is from the host, and guard the parts that are read implicitly."""
        if is_atom(value) or isinstance(value, Staged) or self.holds(value):
            return
        self._held[id(value)] = value
        if isinstance(value, _DATA):
            self.watch_methods(type(value))
            self.is_complete &= not has_hidden_methods(type(value))
        for part in self._guard_parts(value):
            self.watch(part)

    def _guard_parts(self, value: Any) -> Iterable[object]:
        if isinstance(value, tuple | frozenset):
            return value
        if isinstance(value, dict):
            keys = self._guard_items((id(value), "keys"), value)
            return *keys, *self._guard_items((id(value), "values"), value.values())
        if isinstance(value, list | set):
            return self._guard_items((id(value), "items"), value)
        if isinstance(value, slice):
            return value.start, value.stop, value.step
        if isinstance(value, MethodType | BuiltinMethodType):
            return [value.__self__]
        if isinstance(value, functools.partial):
            for name in ("func", "args", "keywords"):
                self.read_attribute(value, name)
        elif isinstance(value, np.ndarray):
            self.read_through(operator.attrgetter("shape", "dtype"), value)
        elif is_record(value) and not is_ours(type(value)):
            for name in field_names(value):
                self.read_attribute(value, name)
        elif type(value).__module__ == "builtins" and hasattr(type(value), "__len__"):
            self.read_through(len, value)  # The truth of a `bytearray` or of a dict's view.
        return ()

    def _guard_items(self, key: Hashable, container: Collection[object]) -> tuple[object, ...]:
        items = tuple(container)
        if key not in self._reads:
            self._reads[key] = functools.partial(_still_holds, container, items), True
        return items

    def _expect(self, key: Hashable, read: Reader, value: object) -> None:
        if not _equivalent(self._reads.setdefault(key, (read, value))[1], value):
            self.give_up()  # Two reads in this one trace gave different values.


def _equivalent(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, _COMPARED_BY_VALUE):
        return bool(first == second)
    if isinstance(first, tuple) and not hasattr(first, "__dict__"):
        return len(first) == len(second) and all(map(_equivalent, first, second))
    return (is_atom(first) or isinstance(first, MethodType)) and same(first, second)


def _still_holds(container: Collection[object], items: tuple[object, ...]) -> bool:
    if len(container) != len(items):
        return False
    return all(map(operator.is_, container, items)) or _equivalent(tuple(container), items)


def _unless_failing(call: Reader) -> object:
    try:
        return call()
    # A read that now raises has changed. The next trace reports the error.
    except Exception as error:
        return error
