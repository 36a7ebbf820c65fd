"""Calls that run as plain Python while a kernel compiles, and what a launch does about them.

A call is *closed* if all that it can reach is guarded or cannot change, as for `max(K, 4)` or a
helper that does arithmetic on globals. It costs a launch nothing more. A launch repeats any other
call whose operands outlast the trace, and otherwise traces again.
"""

from __future__ import annotations

import builtins
import dis
import functools
from collections.abc import Iterator, Mapping, Sequence
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from tilekit.frontend.staging import Staged, builtin_functions
from tilekit.frontend.values.aggregates import is_record, take_apart
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.frontend.values.host_values import (
    contents_of,
    field_names,
    is_atom,
    is_frozen_class,
    module_of,
    user_function,
)
from tilekit.frontend.values.objects import Aggregate

_PURE_MODULES = ("builtins", "math", "cmath", "itertools", "_operator", "_functools", "functools")
_OUR_PURE_PACKAGES = tuple(
    f"tilekit.{name}" for name in ("frontend.", "language.", "ir.", "errors", "triton.language.")
)
_IMPURE_BUILTINS = [
    getattr(builtins, name)
    for name in "__import__ breakpoint delattr dir eval exec getattr globals hasattr input "
    "locals open setattr vars".split()
]
_CONTAINERS = (tuple, list, set, frozenset)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ESCAPES = ("IMPORT_NAME", "LOAD_NAME", "LOAD_BUILD_CLASS", "STORE_GLOBAL", "DELETE_GLOBAL")


class HostCalls:
    def __init__(self, dependencies: Dependencies):
        self.dependencies = dependencies
        self.temporary: set[FunctionType] = set()  # Functions that the kernel itself has made.
        # The results of closed calls, by `id`. Most are iterators.
        self._results: dict[int, object] = {}

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        operands = function, *args, *kwargs.values()
        if self.is_closed(operands):
            return self._remember(function(*args, **kwargs))
        if self._outlasts(operands):
            return self.dependencies.read_through(function, *args, **kwargs)
        self.dependencies.give_up()
        return function(*args, **kwargs)

    def attribute(self, owner: object, name: str) -> object:
        """`getattr`, which depends on that one attribute and not on the rest of `owner`."""
        if name in field_names(owner) or type(owner) in (*_CONTAINERS, dict):
            return getattr(owner, name)
        if not name.startswith("_") and self.is_closed(owner):
            return self._remember(getattr(owner, name))
        if isinstance(owner, ModuleType) and hasattr(owner, name):
            return self.dependencies.read_attribute(owner, name)
        return self.call(getattr, (owner, name), {})

    def _remember(self, result: object) -> object:
        self._results[id(result)] = result
        return result

    def is_closed(self, value: object) -> bool:
        """Whether all that `value` can reach is constant or can be guarded. If so, guard it."""
        guards, pending, seen = Dependencies(), [value], {}
        while pending:
            value = pending.pop()
            if id(value) in seen or isinstance(value, Staged) or _is_constant(value):
                continue
            seen[id(value)] = value
            if (reached := self._reach(value, guards)) is None:
                return False
            pending += reached
        self.dependencies.include(guards)
        return True

    def _reach(self, value: Any, guards: Dependencies) -> Sequence[object] | None:
        """The objects that Python code can reach from `value`, or None if they are unknown."""
        if type(value) in _CONTAINERS:
            return list(value)
        if type(value) is dict:
            return list(value.items())
        if type(value) is MethodType:
            return value.__func__, value.__self__
        if type(value) is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
            return [value.__self__]
        if type(value) in (slice, functools.partial) and (parts := take_apart(value)):
            return parts.children
        if id(value) in self._results:
            return ()
        if function := user_function(value) or self._made_here(value):
            return self._reach_of_function(function, guards)
        return None

    def _made_here(self, value: object) -> FunctionType | None:
        return value if type(value) is FunctionType and value in self.temporary else None

    def _reach_of_function(
        self, function: FunctionType, guards: Dependencies
    ) -> Sequence[object] | None:
        if (paths := _paths_read(function.__code__)) is None:
            return None
        is_temporary = function in self.temporary
        if not is_temporary:
            guards.watch_function(function)
            guards.watch(vars(function))
        cells = map(contents_of if is_temporary else guards.read_cell, function.__closure__ or ())
        captured = dict(zip(function.__code__.co_freevars, cells))
        reached: list[object] = [function.__defaults__, function.__kwdefaults__, vars(function)]
        for is_global, name, attributes in paths:
            value = guards.read_global(function, name) if is_global else captured.get(name)
            for attribute in attributes:
                if not isinstance(value, ModuleType):
                    break
                value = guards.read_attribute(value, attribute)
            reached.append(value)
        return reached

    def _outlasts(self, value: Any) -> bool:
        """Whether `value` outlives the trace, so that a launch can repeat a call on it."""
        if isinstance(value, Staged | Iterator):
            return False
        if isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, ModuleType):
            return self._outlasts(value.__self__)
        if isinstance(value, tuple | slice | MethodType) or is_record(value):
            parts = take_apart(value)
            return parts is not None and all(map(self._outlasts, parts.children))
        return self.dependencies.holds(value) or _is_constant(value) or value is getattr


def _is_constant(value: Any) -> bool:
    """Whether `value` cannot change, and reads nothing but its arguments if it is called."""
    if is_atom(value):
        return True
    if isinstance(value, BuiltinMethodType):
        return value.__module__ in _PURE_MODULES and value not in _IMPURE_BUILTINS
    if isinstance(value, MethodDescriptorType):
        return _is_constant(value.__objclass__)
    if isinstance(value, type) and is_frozen_class(value):
        return value.__module__ in _PURE_MODULES
    if isinstance(value, ModuleType):
        return False
    if isinstance(value, FunctionType):
        return value in builtin_functions or module_of(value).startswith(_OUR_PURE_PACKAGES)
    return module_of(value).startswith(_OUR_PURE_PACKAGES) and not isinstance(value, Aggregate)


@functools.lru_cache(maxsize=1024)
def _paths_read(code: CodeType) -> list[tuple[bool, str, list[str]]] | None:
    """Each global or cell that `code` loads: whether it is a global, its name, and its attributes.

    None means that the code has another way out, such as an import or `__globals__`.
    """
    paths: list[tuple[bool, str, list[str]]] = []
    attributes: list[str] = []
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind in _ESCAPES or kind in _ATTRIBUTE_LOADS and name.startswith(("_", "gi_", "tb_")):
            return None
        if kind in _ATTRIBUTE_LOADS:
            attributes.append(name)
        elif kind != "EXTENDED_ARG":
            attributes = []
            if kind in ("LOAD_GLOBAL", "LOAD_DEREF"):
                paths.append((kind == "LOAD_GLOBAL", name, attributes))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if (inner := _paths_read(constant)) is None:
                return None
            paths += inner
    return paths
