"""Pickles kernels by value, with their functions and whatever attributes they were given."""

from __future__ import annotations

import functools
import io
import pickle
import sys
from abc import ABC, abstractmethod
from types import CodeType
from typing import Any, Self

from tilekit.frontend.staging import Stageable
from tilekit.runtime.pickled_names import current_name, import_pickled_module, public_path
from tilekit.usage_errors import UsageValueError

_Python = tuple[int, int]
_State = tuple[bytes, list[object], _Python | None]


class PickledByValue(ABC):
    """A kernel. Subclasses keep their working state in slots, since all of `vars` is pickled.

    `pickle` alone would not do: it saves a function by name, and that name now leads to the kernel.
    """

    __slots__ = ("__dict__", "__weakref__")

    @abstractmethod
    def _essentials(self) -> tuple[Any, ...]:
        """The arguments of `_restore`."""

    @abstractmethod
    def _restore(self, *essentials: Any) -> None:
        """Initialize an unpickled object."""

    def __reduce__(self) -> tuple[Any, ...]:
        path = public_path(type(self))
        cls = _PublicName(path) if path else type(self)
        return object.__new__, (cls,), _dump((self._essentials(), self._uncached(vars(self))))

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))  # `copy.copy` would pass it the `_PublicName` as it is.
        copy.__setstate__(self.__reduce__()[2])
        return copy

    def __setstate__(self, state: _State) -> None:
        essentials, attributes = _load(*state)
        self._restore(*essentials)
        vars(self).update(self._uncached(attributes))

    @classmethod
    def _uncached(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        """Leave out cached properties, which each release of tilekit works out in its own way."""
        return {
            name: value
            for name, value in attributes.items()
            if not isinstance(getattr(cls, name, None), functools.cached_property)
        }


class _PublicName:
    """Unpickles as the object at a public path."""

    def __init__(self, path: str):
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        return pkgutil.resolve_name, (self.path,)


def _dump(contents: object) -> _State:
    """Kernels and device variables are left to the enclosing pickle, so they stay shared."""
    import cloudpickle

    shared: list[object] = []

    class Pickler(cloudpickle.Pickler):
        python: _Python | None = None  # The release whose bytecode has been written, if any.

        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, Stageable | PickledByValue) or public_path(value):
                return None
            shared.append(value)
            return len(shared) - 1

        def reducer_override(self, value: object) -> Any:
            if isinstance(value, CodeType):
                self.python = sys.version_info[:2]
            path = public_path(value)
            return _PublicName(path).__reduce__() if path else super().reducer_override(value)

    pickler = Pickler(file := io.BytesIO())
    pickler.dump(contents)
    return file.getvalue(), shared, pickler.python


def _load(data: bytes, shared: list[object], python: _Python | None = None) -> Any:
    if python and python != sys.version_info[:2]:
        written, running = ("{}.{}".format(*each) for each in (python, sys.version_info))
        raise UsageValueError(
            f"this kernel was pickled as bytecode of Python {written}, which {running} cannot read",
            hint="load it with the same Python, or serialize a compiled kernel",
        )

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return shared[position]

        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == ("cloudpickle.cloudpickle", "subimport"):
                return import_pickled_module
            return super().find_class(*current_name(module, name))

    return Unpickler(io.BytesIO(data)).load()
