"""Hashes all that decides what a function does in a kernel, alike in every process.

Serialized kernels hold these digests, so a change to one makes them refuse their own functions.
"""

from __future__ import annotations

import dis
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tilekit.frontend.staging import Stageable
from tilekit.frontend.values.host_values import closure_variables
from tilekit.ir.types import DType

PLAIN = int | float | complex | str | bytes | np.generic | np.dtype | DType | None

# Functions and classes of these packages are hashed by name, so an upgrade changes no digest.
_LIBRARIES = sys.stdlib_module_names | {"tilekit", "numpy", "ml_dtypes", "torch", "jax", "cupy"}


class NoSource(Exception):
    """A function's text cannot be found."""


def digest_of(value: object, by_source: bool = False) -> str:
    """Hash `value`: functions by bytecode, or `by_source`, which is alike in every Python."""
    return _Digests(by_source).of(value)


class _Digests:
    def __init__(self, by_source: bool):
        self._by_source = by_source
        self._known: dict[int, tuple[object, str]] = {}  # Holds each object, so no id is reused.

    def of(self, value: object) -> str:
        if isinstance(value, PLAIN) and not isinstance(value, enum.Enum):
            return ascii(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, f"cycle through {type(value).__name__}"
            parts = [type(value).__name__, *map(self.of, self._parts(value))]
            self._known[id(value)] = value, hashlib.sha256(ascii(parts).encode()).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (tuple, list):
            return list(value)
        match value:
            case set() | frozenset():
                return sorted(map(self.of, value))
            case CodeType() if self._by_source:
                return [_source(value)]
            case CodeType():
                names = value.co_names, value.co_varnames, value.co_freevars
                return [value.co_code, value.co_exceptiontable, value.co_consts, names]
            case FunctionType():
                return _function_parts(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case ModuleType():
                return [value.__name__]
            case type():
                return _class_parts(value)
            case enum.Enum():
                return [type(value), value.name, value.value, _attributes(value)]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case functools.cached_property():
                return [value.func]
            case np.ndarray() if not value.dtype.hasobject:
                return [value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()]
        return _object_parts(value)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _function_parts(function: FunctionType) -> list[Any]:
    package = _package(function.__globals__.get("__name__"))  # A wrapper copies `__module__`.
    if package in _LIBRARIES:
        return [package, function.__name__, getattr(function, "__wrapped__", None)]
    codes = list(_nested_code(function.__code__))
    instructions = (each for code in codes for each in dis.get_instructions(code))
    names = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    read = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    read |= closure_variables(function)
    _add_from_modules(read, sorted({name for code in codes for name in code.co_names}))
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, _attributes(function), sorted(read.items())]


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _add_from_modules(read: dict[str, object], names: list[str]) -> None:
    """Add what a function may reach, through attributes of these `names`, in a user's modules."""
    pending, seen = sorted(read), set()
    while pending:
        module = read[path := pending.pop()]
        if isinstance(module, ModuleType) and _package(module.__name__) not in _LIBRARIES:
            if module not in seen:
                seen.add(module)
                found = {f"{path}.{n}": vars(module)[n] for n in names if n in vars(module)}
                read |= found
                pending += found


def _source(code: CodeType) -> str:
    try:
        text = inspect.getsource(code)
    except (OSError, SyntaxError):
        raise NoSource from None
    if code.co_name == "<lambda>" and text.count("lambda") != 1:  # The text is the whole line.
        raise NoSource
    return text.strip()


def _class_parts(cls: type) -> list[Any]:
    if _package(cls.__module__) in _LIBRARIES and not _is_made_at_run_time(cls):
        # One Python puts a class in `collections`, and another puts it in `_collections`.
        return [_package(cls.__module__).lstrip("_"), cls.__name__]
    members = getattr(cls, "__members__", {})  # Each Python stores enum members differently.
    attributes = [(name, value) for name, value in _attributes(cls) if name not in members]
    return [cls.__name__, cls.__bases__, attributes, list(members.items())]


def _is_made_at_run_time(cls: type) -> bool:
    """Whether `__module__` misleads, as for a class from `exec`, which claims `builtins`."""
    is_in_module = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    return not is_in_module and cls.__module__ in ("builtins", "types", "abc")


def _attributes(owner: object) -> list[tuple[str, object]]:
    """The user's attributes. Python's own, named like `_this_`, vary with its version."""
    return sorted(
        (name, value)
        for name, value in vars(owner).items()
        if name != "_abc_impl" and (not name[:1] == name[-1:] == "_" or _is_users_method(value))
    )


def _is_users_method(value: object) -> bool:
    if not isinstance(value, FunctionType):
        return False
    name = value.__code__.co_qualname
    is_generated = name.startswith("__create_fn__") or name.endswith("__annotate__")
    return not is_generated and _package(value.__globals__.get("__name__")) not in _LIBRARIES


def _object_parts(value: Any) -> list[Any]:
    """An object's class, and the state that a pickle would save."""
    if _package(type(value).__module__) == "tilekit":
        if wrapped := getattr(value, "py_func", None) or getattr(value, "__wrapped__", None):
            return [wrapped]
        if isinstance(value, Stageable):  # A deserialized kernel has device variables of its own.
            return [getattr(value, name, None) for name in ("shape", "dtype", "name")]
        return [getattr(value, name, None) for name in ("__name__", "name")]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Such as a lock or a file, which a kernel has no use for.
        return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)]
    if isinstance(recipe, str):
        module = _package(getattr(value, "__module__", None))
        return [module, recipe, getattr(value, "__wrapped__", None)]
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in recipe)]
