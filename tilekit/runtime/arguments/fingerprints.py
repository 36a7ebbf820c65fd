"""Tells apart functions and enum members of one name, which a serialized kernel cannot hold."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from tilekit.frontend.aggregates import is_record
from tilekit.frontend.dependencies import contents_of, is_ours
from tilekit.ir.types import DType

_PYTHON = "{}.{}".format(*sys.version_info)
_PLAIN = int | float | complex | str | bytes | np.generic | np.dtype | DType | None


class Fingerprint(NamedTuple):
    python: str  # The version whose bytecode is in the digest.
    digest: str

    def fits(self, value: object) -> bool:
        """Whether `value` may be the original. Under another Python, there is no telling."""
        other = fingerprint_of(value)
        return other is not None and (other.python != self.python or other == self)


def fingerprint_of(value: object) -> Fingerprint | None:
    """None means that the constant's text says all."""
    if isinstance(value, Fingerprint):
        return value
    if isinstance(value, _PLAIN) and not isinstance(value, enum.Enum):
        return None
    return Fingerprint(_PYTHON, hashlib.sha256(ascii(_outline(value, ())).encode()).hexdigest())


def _outline(value: Any, enclosing: tuple[int, ...]) -> object:
    """Plain data that is the same in every process. Like a compiled kernel, it ignores globals."""
    if id(value) in enclosing:
        return "cycle", enclosing.index(id(value))

    def outlines(parts: Iterable[object]) -> list[object]:
        return [_outline(part, (*enclosing, id(value))) for part in parts]

    if is_ours(value) or is_ours(type(value)):  # Later versions keep only the names.
        if hasattr(value, "__wrapped__"):
            return _outline(value.__wrapped__, enclosing)
        return "tilekit", value.name if isinstance(value, enum.Enum) else _name(value)
    match value:
        case enum.Enum():
            return outlines([value.name, value.value])
        case tuple() | list():
            return outlines(value)
        case dict():
            return outlines(value.items())
        case set() | frozenset():
            return sorted(outlines(value), key=repr)
        case CodeType():
            return outlines([value.co_code, value.co_consts, value.co_names, value.co_varnames])
        case FunctionType():
            cells = [contents_of(cell) for cell in value.__closure__ or ()]
            return outlines([value.__code__, value.__defaults__, value.__kwdefaults__, cells])
        case MethodType():
            return outlines([value.__func__, value.__self__])
    if is_record(value):
        return outlines(getattr(value, field.name) for field in dataclasses.fields(value))
    return repr(value) if isinstance(value, _PLAIN) else _name(value)


def _name(value: object) -> str:
    return getattr(value, "__name__", type(value).__name__)
