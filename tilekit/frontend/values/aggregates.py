"""Takes tuples, dicts, dataclasses and closures apart, and puts them together again."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.objects import Aggregate, Cell, Closure
from tilekit.frontend.values.optionals import Maybe
from tilekit.frontend.values.strings import Field, FormattedString
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Number, constant_of


class Parts(NamedTuple):
    form: object  # Two aggregates merge part by part if their forms are equal.
    children: Sequence[Any]
    rebuild: Callable[[Sequence[Any]], object]


def is_number(value: object) -> bool:
    if isinstance(value, np.generic):
        return not isinstance(value, np.character)
    return type(value) in (int, float, bool, complex)


def is_record(value: object) -> bool:
    """Whether `value` is an instance of a frozen dataclass."""
    parameters = getattr(type(value), "__dataclass_params__", None)
    return parameters is not None and parameters.frozen and not isinstance(value, Staged)


def make_record(cls: type, fields: dict[str, object]) -> object:
    record: object = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def take_apart(value: Any) -> Parts | None:
    cls = type(value)
    if isinstance(value, Staged):
        return None
    if isinstance(value, Field):
        return Parts((cls, value.spec), [value.value], lambda new: Field(new[0], value.spec))
    if isinstance(value, tuple):
        return Parts((cls, len(value)), value, getattr(cls, "_make", tuple))
    if cls is list:
        return Parts((cls, len(value)), value, list)
    if cls is dict:
        return Parts((cls, *value), list(value.values()), lambda new: dict(zip(value, new)))
    if cls is slice:
        return Parts(cls, (value.start, value.stop, value.step), lambda new: slice(*new))
    if cls is MethodType:
        return Parts(value.__func__, [value.__self__], lambda new: cls(value.__func__, *new))
    if cls is functools.partial:
        children = value.func, value.args, value.keywords
        return Parts(cls, children, lambda new: cls(new[0], *new[1], **new[2]))
    if cls is Cell and value.frozen:
        return Parts(cls, [value.contents], lambda new: Cell(value.name).freeze(*new))
    if is_record(value) or isinstance(value, Aggregate | FormattedString):
        names = [field.name for field in dataclasses.fields(value)]
        fields = [getattr(value, name, UNBOUND) for name in names]
        return Parts(cls, fields, lambda new: make_record(cls, dict(zip(names, new))))
    return None


def leaves(value: object, enclosing: tuple[int, ...] = ()) -> Iterator[Any]:
    if (parts := take_apart(value)) is None:
        yield value
    elif id(value) not in enclosing:  # A recursive closure holds itself.
        for child in parts.children:
            yield from leaves(child, (*enclosing, id(value)))


def map_leaves(function: Callable[[Any], object], value: object) -> Any:
    if (parts := take_apart(value)) is None:
        return function(value)
    return parts.rebuild([map_leaves(function, child) for child in parts.children])


def ir_values(value: object) -> list[Value]:
    return [part for leaf in leaves(value) if isinstance(leaf, Staged) for part in leaf.flatten()]


def with_ir_values(value: object, replacements: Sequence[Value]) -> Any:
    """`value`, holding `replacements` in place of its `ir_values`."""
    remaining = iter(replacements)

    def replace(leaf: object) -> object:
        if isinstance(leaf, Staged):
            return leaf.rebuild([next(remaining) for _ in leaf.flatten()])
        return leaf

    return map_leaves(replace, value)


def known_number(value: Staged) -> Number | None:
    """The number in a scalar that has a dtype but is known at compile time."""
    parts = value.flatten()
    if len(parts) != 1 or parts[0].shape or parts[0].dtype.kind == "pointer":
        return None
    return constant_of(parts[0])


def reveal(value: Any) -> Any:
    """Turn scalars that are known at compile time into Python numbers, inside tuples too."""
    if isinstance(value, Staged):
        number = known_number(value)
        return value if number is None else number
    return tuple(map(reveal, value)) if type(value) is tuple else value


def is_constant(value: object) -> bool:
    return not any(isinstance(reveal(leaf), Staged) for leaf in leaves(value))


def same(first: Any, second: Any) -> bool:
    """Whether the two values are interchangeable in a kernel."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, float | complex | np.generic):
        return repr(first) == repr(second)  # Zeros differ by sign, and a NaN equals itself.
    if isinstance(first, MethodType):
        return first.__func__ is second.__func__ and first.__self__ is second.__self__
    return isinstance(first, int | str | bytes | range) and first == second


def describe(value: object) -> str:
    """Name a value for an error message."""
    if isinstance(value, Staged):
        return repr(value)
    if value is None or is_number(value) or isinstance(value, str):
        return repr(value)
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if type(value) in (tuple, list, dict):
        return f"a {type(value).__name__} of length {len(value)}"  # type: ignore[arg-type]
    if isinstance(value, Maybe):
        return f"{describe(value.value)} or None"
    if isinstance(value, Closure):
        return f"the function {value.__name__}"
    return str(getattr(value, "__name__", f"an object of type {type(value).__name__}"))
