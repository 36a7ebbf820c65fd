"""Splits a function into the data that it captures, and a template that stands for the rest."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from types import CellType, CodeType, FunctionType
from typing import Any, TypeGuard

import numpy as np

from tilekit.frontend.bytecode.decoding import global_names
from tilekit.frontend.staging import is_device_only
from tilekit.frontend.values.aggregates import is_record, same
from tilekit.frontend.values.host_values import closure_variables, user_function
from tilekit.simt.kernels import Declarations, DeviceFunction

_ARRAY_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "copy_to_host")


class Template(ABC):
    """Equal templates compile to the same code."""

    @abstractmethod
    def rebuild(self, captured: Any) -> Any:
        """The original object, holding the attributes of `captured` in place of its data."""


@dataclass(frozen=True)
class _Argument(Template):
    name: str

    def rebuild(self, captured: Any) -> Any:
        return getattr(captured, self.name)


class _Constant(Template):
    def __init__(self, value: object):
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def rebuild(self, captured: Any) -> Any:
        return self.value


Variables = tuple[tuple[str, Template], ...]


class _Function(Template):
    def __init__(self, code: CodeType, **variables: Variables):
        self.code, self.variables = code, variables
        # Equal code objects may still differ in their file, which errors name.
        self._key = code, code.co_filename, *variables.values()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Function) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def rebuild(self, captured: Any) -> FunctionType:
        values = {
            kind: {name: part.rebuild(captured) for name, part in variables}
            for kind, variables in self.variables.items()
        }
        cells = values["cells"]
        closure = [CellType(cells[n]) if n in cells else CellType() for n in self.code.co_freevars]
        defaults = tuple(values["defaults"].values())
        function = FunctionType(self.code, values["globals"], None, defaults, tuple(closure))
        function.__kwdefaults__ = values["keyword_defaults"]
        return function


@dataclass(frozen=True)
class _Jitted(Template):
    function: Template
    declared: Declarations

    def rebuild(self, captured: Any) -> DeviceFunction:
        return DeviceFunction(self.function.rebuild(captured), self.declared)


def split_captures(function: object) -> tuple[Template, dict[str, object]]:
    """The template, and by name the arrays and numbers that `function` and its helpers capture."""
    splitter = _Splitter()
    return splitter.split("body", function), splitter.captured


class _Splitter:
    def __init__(self) -> None:
        self.captured: dict[str, object] = {}
        self._enclosing: list[FunctionType] = []

    def split(self, name: str, value: Any, takes_numbers: bool = True) -> Template:
        if _is_data(value) and (takes_numbers or _has_array(value)):
            while name in self.captured:
                name += "_"
            self.captured[name] = value
            return _Argument(name)
        # As in Numba, the numbers that a declared device function captures are its constants.
        if isinstance(value, DeviceFunction) and self._can_split(value.py_func):
            return _Jitted(self._split_function(value.py_func, takes_numbers=False), value.declared)
        if is_device_only(value) and self._can_split(value.__wrapped__):
            return self._split_function(value.__wrapped__, takes_numbers=False)
        if self._can_split(value):
            return self._split_function(value, takes_numbers=True)
        return _Constant(value)

    def _can_split(self, value: object) -> TypeGuard[FunctionType]:
        is_users = isinstance(value, FunctionType) and user_function(value) is not None
        return is_users and value not in self._enclosing

    def _split_function(self, function: FunctionType, takes_numbers: bool) -> Template:
        def split_all(values: dict[str, object], takes_numbers: bool = takes_numbers) -> Variables:
            return tuple((n, self.split(n, value, takes_numbers)) for n, value in values.items())

        code, namespace = function.__code__, function.__globals__
        used_globals = {name: namespace[name] for name in global_names(code) if name in namespace}
        positional = code.co_varnames[: code.co_argcount]
        defaults = function.__defaults__ or ()
        is_body = not self._enclosing  # A helper's global numbers are its constants.
        self._enclosing.append(function)
        template = _Function(
            code,
            cells=split_all(closure_variables(function)),
            globals=split_all(used_globals, takes_numbers and is_body),
            defaults=split_all(dict(zip(positional[len(positional) - len(defaults) :], defaults))),
            keyword_defaults=split_all(function.__kwdefaults__ or {}),
        )
        self._enclosing.pop()
        return template


def _parts(value: Any) -> list[object] | None:
    if is_record(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    is_named = isinstance(value, tuple) and hasattr(value, "_fields")
    return list(value) if is_named or type(value) is tuple else None


def _has_array(value: object) -> bool:
    if (parts := _parts(value)) is not None:
        return any(map(_has_array, parts))
    return any(hasattr(type(value), protocol) for protocol in _ARRAY_PROTOCOLS)


def _is_data(value: object) -> bool:
    if _has_array(value):
        return True
    if (parts := _parts(value)) is not None:
        return all(map(_is_data, parts))
    return isinstance(value, int | float | np.number | np.bool_) and not isinstance(value, Enum)
