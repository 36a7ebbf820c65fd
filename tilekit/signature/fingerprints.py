"""Tells apart functions, classes and members of one name, which a serialized kernel cannot hold."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from tilekit.frontend.values.aggregates import is_record
from tilekit.frontend.values.host_values import contents_of, is_ours
from tilekit.signature.digests import PLAIN, NoSource, digest_of

_PYTHON = "{}.{}".format(*sys.version_info)


class Fingerprint(NamedTuple):
    """Digests of one value. The first files of format 1 have only the shallow one."""

    python: str  # The version whose bytecode `shallow` and `by_bytecode` hash.
    shallow: str
    by_bytecode: str = ""
    by_source: str = ""  # Also empty if the source of some function cannot be found.

    def fits(self, value: object) -> bool:
        """Whether `value` does what the original did."""
        if isinstance(value, Fingerprint):  # A parameter's default, itself deserialized.
            return value == self
        if not self.by_bytecode:
            return self.python != _PYTHON or self.shallow == _shallow_digest(value)
        if self.python == _PYTHON:
            return self.by_bytecode == digest_of(value)
        return bool(self.by_source) and self.by_source == _source_digest(value)


def fingerprint_of(value: object) -> Fingerprint | None:
    """The digests of a constant, or None if its text alone identifies it."""
    if isinstance(value, Fingerprint):
        return value
    if isinstance(value, PLAIN) and not isinstance(value, enum.Enum):
        return None
    return Fingerprint(_PYTHON, _shallow_digest(value), digest_of(value), _source_digest(value))


def _source_digest(value: object) -> str:
    try:
        return digest_of(value, by_source=True)
    except NoSource:
        return ""


def _shallow_digest(value: object) -> str:
    return hashlib.sha256(ascii(_outline(value, ())).encode()).hexdigest()


def _outline(value: Any, enclosing: tuple[int, ...]) -> object:
    """Plain data that leaves out globals and most objects' state. Stored files fix its form."""
    if id(value) in enclosing:
        return "cycle", enclosing.index(id(value))

    def outlines(parts: Iterable[object]) -> list[object]:
        return [_outline(part, (*enclosing, id(value))) for part in parts]

    if is_ours(value) or is_ours(type(value)):  # By name: tilekit's code changes with releases.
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
    return repr(value) if isinstance(value, PLAIN) else _name(value)


def _name(value: object) -> str:
    return getattr(value, "__name__", type(value).__name__)
