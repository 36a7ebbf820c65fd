"""Python's format specs, C's printf conversions, and how to turn a spec into a conversion."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from tilekit.ir.types import DType, uint64

FLOAT_LETTERS = "eEfFgGaA%"
UNSIGNED_LETTERS = "oxX"

# What a `c` spec shows for a number that is no character, or that would end a C string.
REPLACEMENT_CHARACTER = 0xFFFD
SURROGATES = range(0xD800, 0xE000)
CODE_POINTS = range(1, 0x110000)

CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>[0-9]*)(?:\.(?P<precision>[0-9]*))?"
    r"(?:hh|ll|[hljztL])?(?P<letter>.?)",
    re.DOTALL,
)
_SPEC = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ]?)(?P<alternate>#?)(?P<zero>0?)"
    r"(?P<width>[0-9]*)(?P<grouping>[,_]?)(?:\.(?P<precision>[0-9]+))?(?P<letter>[a-yA-Z%]?)",
    re.DOTALL,
)


class Conversion(NamedTuple):
    """A C conversion such as `%+8.3f`. It has no length modifier: every argument is 64 bits."""

    flags: str
    width: int
    precision: int | None
    letter: str

    @staticmethod
    @functools.cache
    def parse(text: str) -> Conversion:
        match = CONVERSION.fullmatch(text)
        assert match is not None
        precision = None if match["precision"] is None else int(match["precision"] or 0)
        return Conversion(match["flags"], int(match["width"] or 0), precision, match["letter"])

    def __str__(self) -> str:
        precision = "" if self.precision is None else f".{self.precision}"
        length = "ll" if self.letter in "diuoxX" else ""
        return f"%{self.flags}{self.width or ''}{precision}{length}{self.letter}"

    def reading(self, dtype: DType) -> Conversion:
        """This conversion, with a decimal letter that agrees with the sign of `dtype`."""
        if self.letter not in "diu":
            return self
        return self._replace(letter="u" if dtype is uint64 else "d")


class Spec(NamedTuple):
    """A Python format spec for a number, with the defaults of fill and alignment filled in."""

    fill: str
    align: str
    sign: str
    alternate: bool
    width: int
    grouping: str
    precision: int | None
    letter: str

    @staticmethod
    @functools.cache
    def parse(text: str) -> Spec | None:
        match = _SPEC.fullmatch(text)
        if match is None:
            return None
        pads_with_zeros = match["zero"] and not match["fill"]
        return Spec(
            fill=match["fill"] or ("0" if pads_with_zeros else " "),
            align=match["align"] or ("=" if pads_with_zeros else ">"),
            sign=match["sign"],
            alternate=bool(match["alternate"]),
            width=int(match["width"] or 0),
            grouping=match["grouping"],
            precision=None if match["precision"] is None else int(match["precision"]),
            letter=match["letter"],
        )

    def __str__(self) -> str:
        padding = "" if (self.fill, self.align) == (" ", ">") else self.fill + self.align
        flags = self.sign + "#" * self.alternate
        precision = "" if self.precision is None else f".{self.precision}"
        return f"{padding}{flags}{self.width or ''}{self.grouping}{precision}{self.letter}"

    def conversion(self, dtype: DType) -> Conversion | None:
        """The C conversion that gives the same text for finite numbers, if there is one.

        For the letter `%`, the caller multiplies the number by 100 and writes the percent sign.
        """
        padding = _C_PADDING.get(self.fill + self.align) if self.width else ""
        if padding is None or self.grouping:
            return None
        sign = self.sign.replace("-", "")
        flags = padding + sign + "#" * self.alternate
        if self.letter == "%":
            width = max(self.width - 1, 0)
            return None if padding == "-" else Conversion(flags, width, self.precision, "f")
        if self.letter in FLOAT_LETTERS:
            return Conversion(flags, self.width, self.precision, self.letter)
        if self.letter == "d" and not (sign and dtype is uint64):
            return Conversion(padding + sign, self.width, None, "d").reading(dtype)
        if self.letter in UNSIGNED_LETTERS and not dtype.is_signed and flags == padding:
            return Conversion(padding, self.width, None, self.letter)
        return None


_C_PADDING = {" >": "", " <": "-", "0=": "0"}
