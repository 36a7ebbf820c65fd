"""Turns one element into a piece of a C format and the arguments of that piece."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import FALSE, Reg, i64, real
from tilekit.codegen.rules.casts import convert
from tilekit.codegen.rules.output.globals import constant_text
from tilekit.codegen.rules.output.integers import buffer_bytes, format_integer
from tilekit.ir.ops.output import Slot
from tilekit.ir.output_formats import FLOAT_LETTERS, UNSIGNED_LETTERS, Conversion, Spec
from tilekit.ir.types import DType, float64


class Written(NamedTuple):
    """The arguments for one element, and whether it needs its style's `nonfinite_format`."""

    arguments: list[Reg]
    nonfinite: Reg = FALSE


class Style(ABC):
    """How `printf` is made to write the elements of a slot."""

    format: str
    nonfinite_format: str | None = None  # Replaces `format`, and takes the same arguments.
    argument_count = 1
    string_bytes = 0  # The most that its `%s` arguments hold.
    buffer_bytes = 0

    @abstractmethod
    def write(self, emit: Emitter, element: Reg, buffer: Reg) -> Written:
        """`buffer` has `buffer_bytes` for the element's text."""


def style_of(slot: Slot) -> Style:
    if slot.is_truth:
        return _Truth()
    format, dtype = slot.format, slot.type.dtype
    if isinstance(format, Conversion):
        conversion, spec = format, None
    elif (equivalent := format.conversion(dtype)) is not None:
        conversion, spec = equivalent, format
    else:
        return _IntegerOnDevice(dtype, format)
    if conversion.letter in FLOAT_LETTERS:
        return _Float(dtype, conversion, spec)
    return _Integer(dtype, conversion)


class _Truth(Style):
    format, string_bytes = "%s", len("False\0")

    def write(self, emit: Emitter, element: Reg, buffer: Reg) -> Written:
        words = (constant_text(emit.code, word) for word in ("True", "False"))
        return Written([emit.code.select(element, *words)])


class _Integer(Style):
    def __init__(self, dtype: DType, conversion: Conversion):
        self.format = str(conversion)
        self.signed = dtype.is_signed and conversion.letter not in UNSIGNED_LETTERS

    def write(self, emit: Emitter, element: Reg, buffer: Reg) -> Written:
        return Written([emit.code.resize(element, "i64", signed=self.signed)])


class _IntegerOnDevice(Style):
    format = "%s"

    def __init__(self, dtype: DType, spec: Spec):
        self.dtype, self.spec = dtype, spec
        self.string_bytes = self.buffer_bytes = buffer_bytes(spec)

    def write(self, emit: Emitter, element: Reg, buffer: Reg) -> Written:
        code = emit.code
        number = code.resize(element, "i64", signed=self.dtype.is_signed)
        has_sign = self.dtype.is_signed and self.spec.letter != "c"
        negative = code.icmp("slt", number, 0) if has_sign else FALSE
        magnitude = code.select(negative, code.binary("sub", i64(0), number), number)
        return Written([format_integer(code, self.spec, magnitude, negative, buffer)])


class _Float(Style):
    """C formats every finite number. Infinity and NaN need help in two cases.

    CUDA has no `%F`, but `%E` spells them alike. And where Python pads them with zeros, C pads
    with spaces, so the sign and the zeros go in front as a string.
    """

    def __init__(self, dtype: DType, conversion: Conversion, spec: Spec | None):
        self.dtype, self.conversion = dtype, conversion
        self.is_percent = spec is not None and spec.letter == "%"
        self.pads_with_zeros = spec is not None and "0" in conversion.flags
        finite = conversion._replace(letter=conversion.letter.replace("F", "f"))
        nonfinite = conversion._replace(letter=conversion.letter.replace("F", "E"))
        before, after = "%s" * self.pads_with_zeros, "%%" * self.is_percent
        if self.pads_with_zeros:
            nonfinite = Conversion("", 0, None, nonfinite.letter)
            self.argument_count, self.string_bytes = 2, conversion.width
        self.format = f"{before}{finite}{after}"
        if nonfinite != finite:
            self.nonfinite_format = f"{before}{nonfinite}{after}"

    def write(self, emit: Emitter, element: Reg, buffer: Reg) -> Written:
        code, arithmetic = emit.code, emit.target.math
        number = convert(emit, element, self.dtype, float64)
        if self.is_percent:
            number = arithmetic.exact("mul", number, real("double", 100.0))
        is_nan = arithmetic.compare("uno", number, 0.0)
        number = code.select(is_nan, real("double", math.nan), number)  # C would write "-nan".
        if self.nonfinite_format is None:
            return Written([number])
        magnitude = arithmetic.exact("abs", number)
        nonfinite = arithmetic.compare("ueq", magnitude, math.inf)
        if not self.pads_with_zeros:
            return Written([number], nonfinite)
        plus = "".join(flag for flag in self.conversion.flags if flag in "+ ")
        room = self.conversion.width - len("inf")
        minus_lead, plus_lead = (constant_text(code, sign.ljust(room, "0")) for sign in ("-", plus))
        lead = code.select(arithmetic.compare("olt", number, 0.0), minus_lead, plus_lead)
        lead = code.select(nonfinite, lead, constant_text(code, ""))
        return Written([lead, code.select(nonfinite, magnitude, number)], nonfinite)
