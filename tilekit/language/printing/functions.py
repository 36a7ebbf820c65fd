"""Printing from a kernel."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.frontend.values.strings import Field, FormattedString, Text, concatenate
from tilekit.ir.ops.output import Print
from tilekit.language.arguments import describe
from tilekit.language.printing.checks import fail_assertion
from tilekit.language.printing.templates import fill_template
from tilekit.language.printing.text import (
    Part,
    assemble,
    block_indices,
    field_text,
    joined,
    repr_of,
    text_of,
)


@builtin
def print(
    *args: object, sep: Text | None = " ", end: Text | None = "\n", flush: bool = False
) -> None:
    """Print as Python does, once for each block. The built-in `print` means the same in a kernel.

    A tile prints as nested lists, a bool in it as 0 or 1, and a float as `%f` would. A format spec
    in an f-string applies to each element. No other block's output cuts into one call's, and all
    of it is written when the launch returns, whatever `flush` says.
    """
    separator, ending = _option("sep", sep, " "), _option("end", end, "\n")
    _write([*joined(map(text_of, args), separator), *ending])


@builtin
def printf(format: str, *args: object) -> Any:
    """Print as C does, once for each block. A conversion applies to each element of a tile.

    Integers have the width and sign of their dtype, whatever the conversion says, and `%s` takes a
    constant string. In the thread language the result is the number of arguments.
    """
    if not isinstance(format, str):
        hint = (
            "give an f-string to print() instead" if isinstance(format, FormattedString) else None
        )
        raise TileTypeError(
            f"the format must be a constant string, not {describe(format)}", hint=hint
        )
    _write(fill_template(format, args))
    return len(args) if current().kernel.model == "thread" else None


@builtin
def debug_print(label: Text, /, *values: object, **named: object) -> None:
    """Print `label`, and under it a line `name = value` for each value, all in one piece.

    A value is named after its variable or its keyword. Any other is named by its position.
    """
    if not isinstance(label, str | FormattedString):
        raise TileTypeError(
            f"the label must be a string, not {describe(label)}",
            hint='write debug_print("label", a, b)',
        )
    names = current().argument_names()[1:]
    lines = [text_of(label)]
    for position, value in enumerate(values):
        name = names[position] if len(names) == len(values) else None
        lines.append([f"{name or f'argument {position + 1}'} = ", *repr_of(value)])
    lines += ([f"{name} = ", *repr_of(value)] for name, value in named.items())
    _write([*joined(lines, ["\n"]), "\n"])


def _option(name: str, text: object, default: str) -> list[Part]:
    if text is not None and not isinstance(text, str | FormattedString):
        raise TileTypeError(f"`{name}` must be a string or None, not {describe(text)}")
    return text_of(default if text is None else text)


def _write(parts: Iterable[Part]) -> None:
    values, message = assemble(parts)
    if message.parts:
        current().add(Print(block_indices(), values, message))


@builtin
def _format(value: object, spec: str = "") -> Text:
    if not isinstance(spec, str):
        raise TileTypeError(f"the format spec must be a constant string, not {describe(spec)}")
    return _as_string(field_text(value, spec))


@builtin
def _repr(value: object, /) -> Text:
    return _as_string(repr_of(value))


@builtin
def _str(value: object = "", /) -> Text:
    return _as_string(text_of(value))


def _as_string(parts: list[Part]) -> Text:
    def piece(part: Part) -> Text:
        if isinstance(part, str):
            return part
        return FormattedString((Field(current().language.wrap(part.value), part.slot.spec),))

    return concatenate(map(piece, parts))


OVERRIDES: dict[Any, Callable[..., Any]] = {
    builtins.print: print,
    format: _format,
    repr: _repr,
    str: _str,
    AssertionError: fail_assertion,
}
