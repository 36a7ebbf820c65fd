"""How a kernel's objects read when they are printed."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tilekit.errors import Location, TileTypeError
from tilekit.frontend.limits import check_widths
from tilekit.frontend.staging import Staged, current
from tilekit.frontend.values.records import is_generated
from tilekit.frontend.values.strings import Field, FormattedString
from tilekit.ir.core import Value
from tilekit.ir.ops.control import BlockId
from tilekit.ir.ops.output import Message, Slot
from tilekit.ir.output_formats import FLOAT_LETTERS, Spec
from tilekit.ir.output_text import render_value
from tilekit.ir.types import TileType, float64, int64
from tilekit.language.arguments import describe
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import find_dtype

# A field's padding and digits must fit in a thread's local memory, or in the driver's buffer.
WIDEST_FIELD = 4096


class Shown(NamedTuple):
    """A run-time value in a text."""

    value: Value
    slot: Slot


Part = str | Shown


def run_time_value(x: object) -> Value | None:
    """The IR value of a tile, or of a scalar in the thread language."""
    if isinstance(x, LooseFloat):
        return x.exact
    return x.value if isinstance(x, Tile) else None


def printable_type(x: object) -> TileType | None:
    """The type in which a tile or a number is formatted."""
    if (value := run_time_value(x)) is not None:
        return value.type
    if isinstance(x, np.generic):
        dtype = find_dtype(x.dtype)
        return TileType(dtype) if dtype else None
    if isinstance(x, int | float):
        return TileType(float64 if isinstance(x, float) else int64)
    return None


def shown(x: Any, slot: Slot) -> Part:
    """A tile in a slot, or a constant number as the text that the slot would give it."""
    if (value := run_time_value(x)) is not None:
        return Shown(value, slot)
    return render_value(slot, [float(x) if slot.type.dtype.is_float else int(x)])


def text_of(x: object) -> list[Part]:
    """What `str` gives."""
    if isinstance(x, FormattedString):
        return [part for piece in x.parts for part in _piece_text(piece)]
    return [str(x)] if isinstance(x, str | Enum) else _structure(x) or [str(x)]


def repr_of(x: object) -> list[Part]:
    """What `repr` gives."""
    if isinstance(x, FormattedString):
        return _quoted(text_of(x))
    if isinstance(x, str):
        return [repr(x if isinstance(x, Enum) else str(x))]
    return [repr(x)] if isinstance(x, Enum) else _structure(x) or [repr(x)]


def field_text(x: object, spec: str) -> list[Part]:
    """What `{x:spec}` gives in an f-string."""
    if isinstance(x, Enum | str):
        return [_formatted(x, spec)]
    if (type := printable_type(x)) is not None:
        return [shown(x, python_slot(type, spec))]
    if isinstance(x, complex):
        return [_formatted(x, spec)]
    if isinstance(x, Staged) and (text := x.text(spec)):
        return text_of(text)
    parts = text_of(x)
    if spec:
        kind = "a tuple value" if isinstance(x, tuple) else describe(x)
        hint = "give the spec to each number or constant string in it"
        raise TileTypeError(f"cannot apply format spec to {kind}", hint=hint)
    return parts


def _piece_text(piece: str | Field) -> list[Part]:
    return [piece] if isinstance(piece, str) else field_text(piece.value, piece.spec)


def _structure(x: Any) -> list[Part] | None:
    """The text of an object that is or may hold a run-time value."""
    if isinstance(x, np.generic | Staged) and (type := printable_type(x)) is not None:
        return [shown(x, python_slot(type, ""))]
    if isinstance(x, Staged) and (text := x.text("")):
        return text_of(text)
    if isinstance(x, tuple) and hasattr(x, "_fields"):
        return _call_text(x.__class__.__name__, x, x._fields)
    if isinstance(x, tuple):
        return ["(", *joined(map(repr_of, x), [", "]), ",)" if len(x) == 1 else ")"]
    if isinstance(x, list):
        return ["[", *joined(map(repr_of, x), [", "]), "]"]
    if isinstance(x, dict):
        items = ([*repr_of(key), ": ", *repr_of(item)] for key, item in x.items())
        return ["{", *joined(items, [", "]), "}"]
    if dataclasses.is_dataclass(x) and not inspect.isclass(x) and not isinstance(x, Staged):
        return _dataclass_text(x)
    return None


def _dataclass_text(x: Any) -> list[Part]:
    cls = type(x)
    owner = next(base for base in cls.__mro__ if "__repr__" in vars(base))
    custom = [n for n in ("__str__", "__format__") if getattr(cls, n) is not getattr(object, n)]
    if owner is not object and not is_generated(vars(owner)["__repr__"]):
        custom.append("__repr__")
    if custom:
        raise TileTypeError(
            "Printing dataclasses with custom __repr__/__str__/__format__ is not supported, "
            f"and {cls.__name__} defines {custom[0]}",
            hint="print its fields instead",
        )
    if owner is object:
        return [f"<{cls.__qualname__} object>"]
    names = [field.name for field in dataclasses.fields(owner) if field.repr]
    return _call_text(cls.__qualname__, x, names)


def _call_text(name: str, x: object, fields: Iterable[str]) -> list[Part]:
    arguments = ([f"{field}=", *repr_of(getattr(x, field))] for field in fields)
    return [f"{name}(", *joined(arguments, [", "]), ")"]


def _quoted(parts: list[Part]) -> list[Part]:
    """The `repr` of a string. Its literal text alone decides which quotes it gets."""
    quote = repr("".join(part for part in parts if isinstance(part, str)))[0]

    def escaped(text: str) -> str:
        return "".join("\\" + c if c == quote else repr(c)[1:-1] for c in text)

    return [quote, *(escaped(part) if isinstance(part, str) else part for part in parts), quote]


def joined(texts: Iterable[list[Part]], separator: list[Part]) -> Iterator[Part]:
    for position, text in enumerate(texts):
        yield from [*separator, *text] if position else text


def python_slot(type: TileType, text: str) -> Slot:
    """The slot for an f-string's spec, which must be one that the device can follow."""
    dtype, spec = type.dtype, Spec.parse(text)
    if dtype.is_bool and not text and current().language.model == "thread":
        return Slot(type, "")
    if spec is None:
        raise TileTypeError(f"the format spec {text!r} cannot be used on the device")
    check_field_size(spec.width, spec.precision, text)
    defaults = {"": "f", "n": "g"} if dtype.is_float else dict.fromkeys(("", "n", "i", "u"), "d")
    spec = spec._replace(letter=defaults.get(spec.letter, spec.letter))
    if not (dtype.is_float and spec.letter in "aA"):
        _formatted(0.0 if dtype.is_float else 0, str(spec), f"{dtype} with the spec {text!r}")
    if spec.letter in FLOAT_LETTERS and spec.conversion(dtype) is None:
        raise TileTypeError(
            f"the format spec {text!r} asks for something that C's printf cannot do with a float",
            hint="floats take a sign, #, 0, < or >, a width, a precision, and e, f, g or %",
        )
    if spec.fill == "\0":
        raise TileTypeError(f"the format spec {text!r} pads with NUL, which ends a C string")
    return Slot(type, str(spec))


def check_field_size(width: int, precision: int | None, spec: str) -> None:
    if max(width, precision or 0) > WIDEST_FIELD:
        raise TileTypeError(f"{spec!r} asks for more than {WIDEST_FIELD} characters for one number")


def _formatted(x: object, spec: str, subject: str | None = None) -> str:
    check_widths([spec])
    try:
        return format(x, spec)
    except ValueError as error:
        raise TileTypeError(f"cannot format {subject or repr(x)}: {error}") from None


def here() -> Location:
    trace = current()
    return trace.location or Location("<unknown>", trace.kernel.name, 0)


def block_indices() -> tuple[Value, ...]:
    return tuple(current().emit(BlockId(axis)) for axis in range(3))


def assemble(parts: Iterable[Part]) -> tuple[tuple[Value, ...], Message]:
    """The values and the message of an op that writes `parts` from the current line."""
    values: list[Value] = []
    merged: list[str | Slot] = []
    for part in parts:
        if isinstance(part, Shown):
            values.append(part.value)
            merged.append(part.slot)
        elif merged and isinstance(merged[-1], str):
            merged[-1] += part
        elif part:
            merged.append(part)
    return tuple(values), Message(tuple(merged), here())
