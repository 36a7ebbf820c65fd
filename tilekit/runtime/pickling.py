"""Pickles kernels by value, with their functions and whatever attributes they were given."""

from __future__ import annotations

import io
import pickle
from abc import ABC, abstractmethod
from typing import Any

from tilekit.frontend.staging import Stageable

_State = tuple[bytes, list[object]]


class PickledByValue(ABC):
    """A kernel. Subclasses keep their working state in slots, since all of `vars` is pickled.

    `pickle` alone would not do: it finds a function by its name, which leads to the kernel instead.
    """

    __slots__ = ("__dict__", "__weakref__")

    @abstractmethod
    def _essentials(self) -> tuple[Any, ...]:
        """The arguments of `_restore`."""

    @abstractmethod
    def _restore(self, *essentials: Any) -> None:
        """Initialize an unpickled object."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), _dump((self._essentials(), vars(self)))

    def __setstate__(self, state: _State) -> None:
        essentials, attributes = _load(*state)
        self._restore(*essentials)
        vars(self).update(attributes)


def _dump(contents: object) -> _State:
    """Kernels and device variables are left to the enclosing pickle, so they stay shared."""
    import cloudpickle

    shared: list[object] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, Stageable | PickledByValue):
                return None
            shared.append(value)
            return len(shared) - 1

    Pickler(file := io.BytesIO()).dump(contents)
    return file.getvalue(), shared


def _load(data: bytes, shared: list[object]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return shared[position]

    return Unpickler(io.BytesIO(data)).load()
