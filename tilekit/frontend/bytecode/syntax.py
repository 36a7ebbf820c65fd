"""Functions for the Python syntax that the `operator` module does not cover.

These are Python's own meanings, which `static_eval` uses. `semantics` replaces some in kernels.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

ARITHMETIC = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "@": "matmul",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "lshift",
    ">>": "rshift",
}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

_NAMES = ARITHMETIC | COMPARISONS | {"[]": "getitem"}
_NAMES |= {f"{symbol}=": f"i{name}" for symbol, name in ARITHMETIC.items()}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    symbol: getattr(operator, f"__{name}__") for symbol, name in _NAMES.items()
}


def make_tuple(*items: object) -> tuple[object, ...]:
    return items


def make_list(*items: object) -> list[object]:
    return list(items)


def make_set(*items: object) -> set[object]:
    return set(items)


def make_dict(*keys_and_values: object) -> dict[object, object]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2]))


def make_dict_with_keys(*values_then_keys: Any) -> dict[object, object]:
    *values, keys = values_then_keys
    return dict(zip(keys, values))


def make_string(*pieces: str) -> str:
    return "".join(pieces)


def add_entry(entries: dict[object, object], key: object, value: object) -> None:
    entries[key] = value


def add_entries(entries: dict[Any, object], more: Mapping[Any, object]) -> None:
    if not isinstance(more, Mapping):
        raise TypeError(f"** needs a dict, not {type(more).__name__}")
    entries.update(more)


def add_keywords(keywords: dict[str, object], more: Mapping[str, object]) -> None:
    if isinstance(more, Mapping) and (repeated := keywords.keys() & more.keys()):
        raise TypeError(f"the keyword argument {min(repeated)!r} is given twice")
    add_entries(keywords, more)


def assign_item(value: object, container: Any, index: object) -> None:
    container[index] = value


def assign_attribute(value: object, owner: object, name: str) -> None:
    setattr(owner, name, value)


def is_none(value: object) -> bool:
    return value is None


def is_in(item: object, container: Any) -> bool:
    return item in container


def iterate(iterable: Iterable[object]) -> object:
    return iter(iterable)
