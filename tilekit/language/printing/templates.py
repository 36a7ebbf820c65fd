"""Reads the templates of `printf`."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.errors import TileTypeError
from tilekit.frontend.values.strings import FormattedString
from tilekit.ir.ops.output import Slot
from tilekit.ir.output_formats import CONVERSION, Conversion
from tilekit.ir.types import int64
from tilekit.language.arguments import describe
from tilekit.language.printing.text import (
    Part,
    check_field_size,
    printable_type,
    shown,
    text_of,
)

_KINDS = (
    dict.fromkeys("diuoxX", "an integer") | dict.fromkeys("eEfFgGaA", "a float") | {"s": "a string"}
)


def fill_template(template: str, arguments: Sequence[object]) -> list[Part]:
    matches = list(CONVERSION.finditer(template))
    conversions = [match for match in matches if match[0] != "%%"]
    for match in conversions:
        if match["letter"] not in _KINDS:
            raise TileTypeError(
                f"printf() does not support {match[0]!r}",
                hint=f"end a conversion with one of {''.join(_KINDS)}, write its width and "
                "precision as numbers, and write %% for a percent sign",
            )
    if len(conversions) != len(arguments):
        raise TileTypeError(
            f"printf() has too {'few' if len(arguments) < len(conversions) else 'many'} arguments: "
            f"its format takes {len(conversions)}, and it got {len(arguments)}"
        )

    parts: list[Part] = []
    numbered, done = enumerate(arguments, 1), 0
    for match in matches:
        parts.append(template[done : match.start()])
        parts += ["%"] if match[0] == "%%" else _converted(match[0], *next(numbered))
        done = match.end()
    return [*parts, template[done:]]


def _converted(text: str, number: int, argument: object) -> list[Part]:
    conversion, type = Conversion.parse(text), printable_type(argument)
    if type is not None:
        kind = "a float" if type.dtype.is_float else "an integer"
    else:
        kind = "a string" if isinstance(argument, str | FormattedString) else ""
    if kind != _KINDS[conversion.letter]:
        raise TileTypeError(
            f"{text} needs {_KINDS[conversion.letter]}, "
            f"but argument {number} after the format is {describe(argument)}"
        )
    if type is None:
        return _string(conversion, argument)
    check_field_size(conversion.width, conversion.precision, text)
    if isinstance(argument, int) and not int64.bounds[0] <= argument <= int64.bounds[1]:
        return [str(conversion).replace("ll", "") % argument]  # Too large for any C integer.
    return [shown(argument, Slot(type, str(conversion), is_c=True))]


def _string(conversion: Conversion, argument: object) -> list[Part]:
    parts = text_of(argument)
    if not conversion.width and conversion.precision is None:
        return parts
    if not all(isinstance(part, str) for part in parts):
        raise TileTypeError(f"{conversion} cannot pad or cut a string that holds run-time values")
    return [str(conversion) % "".join(map(str, parts))]
