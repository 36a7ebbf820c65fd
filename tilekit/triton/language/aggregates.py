"""Users' classes whose instances hold tensors, and the types of constants and tuples."""

from __future__ import annotations

import dataclasses
import inspect
from types import MethodType
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.values.objects import Aggregate
from tilekit.triton.language.constants import unwrapped


class UserAggregate(Aggregate):
    """The base of the classes that `_aggregate` makes."""

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__:  # type: ignore[attr-defined]
            raise TileTypeError(f"{type(self).__name__} has no field `{name}`")
        object.__setattr__(self, name, unwrapped(value))


class _Method:
    """Binds a `jit` function to instances. In any other class it stays a kernel to launch."""

    def __init__(self, function: Any):
        self._function = function

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._function if instance is None else MethodType(self._function, instance)


def _aggregate(cls: type) -> type:
    """Let kernels make and carry instances of a class, whose annotations name its fields.

    Its `__init__` runs as plain Python while the kernel compiles.
    """
    namespace: dict[str, Any] = {
        "__annotations__": inspect.get_annotations(cls),
        "__module__": cls.__module__,
    }
    members = inspect.getmembers_static(cls, lambda member: hasattr(member, "py_func"))
    namespace |= {name: _Method(function) for name, function in members}
    derived = type(cls.__name__, (UserAggregate, cls), namespace)
    return dataclasses.dataclass(derived, init="__init__" not in vars(cls), repr=False, eq=False)


@dataclasses.dataclass(frozen=True)
class constexpr_type:
    """The `.type` of a constant."""

    value: Any


@dataclasses.dataclass(frozen=True)
class tuple_type:
    """The `.type` of a tuple that holds tensors."""

    types: tuple[Any, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "types", tuple(self.types))

    def __getitem__(self, index: int) -> Any:
        return self.types[index]
