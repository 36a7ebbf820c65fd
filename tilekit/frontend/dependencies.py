"""Remembers what a kernel read from the host, so that a launch can notice a change."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Hashable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tilekit.frontend.aggregates import is_record, same, take_apart
from tilekit.frontend.instructions import UNBOUND


def is_ours(value: object) -> bool:
    """Whether `value` is one of tilekit's own modules, classes or functions."""
    if isinstance(value, FunctionType):
        module = value.__globals__.get("__name__")  # A wrapper copies `__module__`.
    elif isinstance(value, ModuleType):
        module = value.__name__
    else:
        module = value.__module__ if isinstance(value, type) else None
    return str(module).partition(".")[0] == "tilekit"


class Dependencies:
    """Globals, closure cells, attributes and containers, each with the value that was read."""

    def __init__(self) -> None:
        self._readers: dict[Hashable, Callable[[], object]] = {}
        self.expected: list[tuple[Callable[[], object], object]] = []
        self._containers: dict[int, object] = {}
        self.temporary: set[FunctionType] = set()  # Functions that the kernel itself has made.

    def unchanged(self) -> bool:
        for read, expected in self.expected:
            if (value := read()) is not expected and not same(value, expected):
                return False
        return True

    def seal(self) -> None:
        """Note the values now, after any `static_eval` has had its effects on them."""
        values = [(read, read()) for read in self._readers.values()]
        # A property that makes a new object each time would look like a change at every launch.
        self.expected = [(read, value) for read, value in values if same(read(), value)]
        self._readers.clear()
        self._containers.clear()
        self.temporary.clear()

    def read_global(self, function: FunctionType, name: str) -> object:
        namespace = function.__globals__
        value = self._watch((id(namespace), name), functools.partial(namespace.get, name, UNBOUND))
        return vars(builtins).get(name, UNBOUND) if value is UNBOUND else value

    def read_cell(self, cell: CellType) -> object:
        return self._watch(id(cell), functools.partial(contents_of, cell))

    def read_attribute(self, owner: object, name: str) -> object:
        read = functools.partial(getattr, owner, name, UNBOUND)
        return read() if is_ours(owner) else self._watch((id(owner), name), read)

    def read_through(self, function: Callable[..., Any], owner: object, *constants: object) -> Any:
        """Apply `len`, a subscript or the like to a host object of any class."""
        value = function(owner, *constants)
        read = functools.partial(_unless_failing, function, owner, *constants)
        self._readers[id(owner), function, repr(constants)] = read
        self._watch_contents(value)
        return value

    def watch_function(self, function: FunctionType) -> None:
        self.read_attribute(function, "__code__")  # A notebook's autoreload replaces it in place.
        if function.__defaults__:
            self.read_attribute(function, "__defaults__")
        if function.__kwdefaults__:
            self.read_attribute(function, "__kwdefaults__")

    def follow(self, *values: object) -> None:
        """Watch what plain Python may read, if it calls functions among `values` on the others.

        That is each global and cell of a user's function that can be reached, and each attribute
        that one of those functions names.
        """
        if not any(map(user_function, values)):
            return
        names: set[str] = set()
        reached = {id(value): value for value in values}
        previous = None
        while previous != (len(reached), len(names)):
            previous = len(reached), len(names)
            for value in list(reached.values()):
                reached.update((id(each), each) for each in self._neighbours(value, names))

    def _neighbours(self, value: object, names: set[str]) -> Iterator[object]:
        if isinstance(value, MethodType):
            yield value.__self__
        if function := user_function(value):
            own_names = set(_names_in(function.__code__))
            names |= own_names
            for name in own_names & function.__globals__.keys():
                yield self.read_global(function, name)
            if function in self.temporary:
                yield from map(contents_of, function.__closure__ or ())
            else:
                self.watch_function(function)
                yield from map(self.read_cell, function.__closure__ or ())
        elif not is_ours(value) and not is_ours(type(value)):
            owners = [value, *type(value).__mro__[:-1]]
            namespaces = {id(owner): getattr(owner, "__dict__", {}) for owner in owners}
            for name in names & {name for each in namespaces.values() for name in each}:
                for key, namespace in namespaces.items():
                    read = functools.partial(namespace.get, name, UNBOUND)
                    yield self._watch((key, "__dict__", name), read)

    def _watch(self, key: Hashable, read: Callable[[], object]) -> object:
        self._readers[key] = read
        value = read()
        self._watch_contents(value)
        return value

    def _watch_contents(self, value: Any) -> None:
        is_container = isinstance(value, tuple | list | dict | set) or is_record(value)
        if not is_container or id(value) in self._containers:
            return
        self._containers[id(value)] = value
        if isinstance(value, list | dict | set):
            self._readers[id(value)] = functools.partial(_snapshot, value)
        parts = take_apart(value)  # It leaves sets, and subclasses of list and dict, whole.
        for child in parts.children if parts else _snapshot(value):
            self._watch_contents(child)


def _unless_failing(function: Callable[..., object], *operands: object) -> object:
    try:
        return function(*operands)
    except Exception:  # That is a change too, and compiling again will report it.
        return UNBOUND


def contents_of(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def closure_variables(function: FunctionType) -> dict[str, object]:
    """What `function` captures, by name, apart from variables that are not yet assigned."""
    values = map(contents_of, function.__closure__ or ())
    pairs = zip(function.__code__.co_freevars, values)
    return {name: value for name, value in pairs if value is not UNBOUND}


def _snapshot(container: Any) -> tuple[object, ...]:
    return tuple(container.items() if isinstance(container, dict) else container)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def user_function(value: object) -> FunctionType | None:
    """The function that calling or reading `value` runs, unless it is a library's."""
    if isinstance(value, MethodType | staticmethod | classmethod):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    if not isinstance(value, FunctionType) or is_ours(value):
        return None
    return None if value.__code__.co_filename.startswith(_library_folders()) else value


@functools.cache
def _library_folders() -> tuple[str, ...]:
    import sysconfig

    return sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen"
