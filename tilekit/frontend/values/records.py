"""Users' frozen dataclasses, named tuples and enums."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from enum import Enum
from types import FunctionType
from typing import Any, cast

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.values.aggregates import describe, is_constant, is_record, make_record, reveal
from tilekit.frontend.values.context import context
from tilekit.frontend.values.host_values import is_generated, is_ours


def user_method(value: object, name: str) -> FunctionType | None:
    """The special method `name` of a dataclass instance or named tuple, if the user wrote one."""
    is_named_tuple = isinstance(value, tuple) and type(value) is not tuple
    if not (is_record(value) or is_named_tuple) or is_ours(type(value)):
        return None
    context().dependencies.read_attribute(type(value), name)
    method = inspect.getattr_static(type(value), name, None)
    return method if isinstance(method, FunctionType) and not is_generated(method) else None


def compared_fields(left: Any, right: Any) -> list[tuple[object, object]]:
    """What the comparisons that `dataclass` writes look at, in two instances of one class."""
    names = [field.name for field in dataclasses.fields(left) if field.compare]
    return [(getattr(left, name, None), getattr(right, name, None)) for name in names]


def check_dataclass(cls: Any) -> None:
    """Refuse a dataclass whose instances are not just their fields."""
    problem = None
    if not cls.__dataclass_params__.frozen:
        problem = "it is not frozen"
    elif "__dataclass_params__" not in vars(cls):
        problem = "it inherits from a dataclass without being one"
    elif cls.__new__ is not object.__new__:
        problem = "it has its own __new__"
    elif not all(field.init for field in dataclasses.fields(cls)):
        problem = "it has a field with init=False"
    if problem:
        raise TileTypeError(
            f"kernels cannot use the dataclass {cls.__name__}: {problem}",
            hint="use a plain `@dataclass(frozen=True)`",
        )


def construct_dataclass(cls: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    check_dataclass(cls)
    init = vars(cls).get("__init__")
    if not isinstance(init, FunctionType) or not is_generated(init):
        raise TileTypeError(
            f"kernels cannot create a {cls.__name__}, because `@dataclass` did not write its "
            "__init__",
            hint="move the extra work to `__post_init__` or to a function",
        )
    context().dependencies.watch_methods(cls)
    context().dependencies.watch_function(init)
    try:
        bound = inspect.signature(init).bind(None, *args, **kwargs)
    except TypeError as error:
        raise TileTypeError(f"{cls.__name__}(): {error}") from None
    given = set(bound.arguments)
    bound.apply_defaults()
    _, *names = bound.arguments

    fields = {}
    for field in dataclasses.fields(cls):
        fields[field.name] = bound.arguments[field.name]
        if field.name not in given and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = context().call(field.default_factory)
    record = make_record(cls, fields)
    if post_init := user_method(record, "__post_init__"):
        init_only = [bound.arguments[name] for name in names if name not in fields]
        context().call(post_init, record, *init_only)
    return record


def replace(record: Any, /, **changes: object) -> object:
    if not is_record(record):
        raise TileTypeError(f"replace() needs a frozen dataclass, not {describe(record)}")
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if unknown := changes.keys() - fields.keys():
        raise TileTypeError(f"the dataclass {type(record).__name__} has no field `{min(unknown)}`")
    return construct_dataclass(type(record), (), fields | changes)


def look_up_member(cls: type[Enum], value: object = UNBOUND, /) -> Enum:
    if value is UNBOUND or not is_constant(value):
        raise TileTypeError(f"{cls.__name__}() needs a value that is known at compile time")
    try:
        return cast(Enum, context().host.call(cls, [reveal(value)], {}))
    except ValueError:
        raise TileValueError(f"{cls.__name__} has no member with the value {value!r}") from None
