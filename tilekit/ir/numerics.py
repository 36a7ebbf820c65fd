"""Which numbers each dtype holds, and how they map to bits."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from tilekit.errors import TileValueError
from tilekit.ir import types
from tilekit.ir.modes import Rounding
from tilekit.ir.ops.arithmetic import Number
from tilekit.ir.types import DType


class FloatFormat(NamedTuple):
    """A binary floating-point format. A *code* is a number's bits without the sign."""

    exponent_bits: int
    fraction_bits: int
    # "ieee" gives the last exponent to infinity and NaN, and "nan" only the last code to NaN.
    specials: Literal["ieee", "nan", "none"] = "ieee"
    signed: bool = True
    has_zero: bool = True  # Without zero there are no subnormals: exponent 0 is an ordinary one.
    padding_bits: int = 0  # Zeros that follow the fraction in storage.

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def least_exponent(self) -> int:
        """The exponent of the least normal number."""
        return int(self.has_zero) - self.bias

    @property
    def code_bits(self) -> int:
        return self.exponent_bits + self.fraction_bits

    @property
    def greatest_code(self) -> int:
        """The code of the greatest finite number."""
        reserved = {"ieee": 1 << self.fraction_bits, "nan": 1, "none": 0}[self.specials]
        return (1 << self.code_bits) - 1 - reserved

    @property
    def overflow_code(self) -> int:
        """Infinity, or failing that NaN, or failing that the greatest number."""
        return self.greatest_code + (self.specials != "none")

    @property
    def nan_code(self) -> int:
        quiet = 1 << self.fraction_bits - 1 if self.specials == "ieee" else 0
        return self.overflow_code | quiet

    @property
    def saturates(self) -> bool:
        """Whether casts clamp to the finite range, as the GPU's do for 8 bits and fewer."""
        return self.code_bits <= 8


FORMATS = {
    types.float64: FloatFormat(11, 52),
    types.float32: FloatFormat(8, 23),
    types.tfloat32: FloatFormat(8, 10, padding_bits=13),
    types.bfloat16: FloatFormat(8, 7),
    types.float16: FloatFormat(5, 10),
    types.float8_e5m2: FloatFormat(5, 2),
    types.float8_e4m3fn: FloatFormat(4, 3, "nan"),
    types.float8_e5m3fnu: FloatFormat(5, 3, "nan", signed=False),
    types.float8_e8m0fnu: FloatFormat(8, 0, "nan", signed=False, has_zero=False),
    types.float4_e2m1fn: FloatFormat(2, 1, "none"),
}


def represent(number: Number, dtype: DType) -> Number:
    """The constant of `dtype` that stands for `number`.

    An integer wraps into an integer dtype, and a float is truncated and clamped. For a float dtype
    the number is rounded to nearest even, and overflows to infinity where there is one.
    """
    if dtype.is_bool:
        return bool(number)
    if not dtype.is_float:
        return _clamp(number, dtype) if isinstance(number, float) else _wrap(int(number), dtype)
    format = FORMATS[dtype]
    if (number < 0 and not format.signed) or (number != number and format.specials == "none"):
        raise TileValueError(f"{dtype} cannot represent {number}")
    return decode(encode(number, dtype), dtype)


def cast(number: Number, dtype: DType, rounding: Rounding | None = None) -> Number:
    """What the `Cast` op makes of `number`."""
    if not dtype.is_float:
        return represent(number, dtype)
    if not isinstance(number, float) and dtype is not types.float64:
        number = represent(number, types.float32)
    return decode(encode(number, dtype, rounding, saturate=FORMATS[dtype].saturates), dtype)


def encode(
    number: Number, dtype: DType, rounding: Rounding | None = None, *, saturate: bool = False
) -> int:
    """The bits of `number` in `dtype`, as an unsigned integer."""
    if not dtype.is_float:
        return int(number) % (1 << dtype.bitwidth)
    format = FORMATS[dtype]
    negative = math.copysign(1, number) < 0 if isinstance(number, float) else number < 0
    if number != number:
        code, negative = format.nan_code, negative and format.specials != "none"
    elif abs(number) == math.inf:
        code = format.greatest_code if saturate else format.overflow_code
    else:
        direction = _direction(rounding, negative)
        stays_finite = saturate or direction == "down"
        limit = format.greatest_code if stays_finite else format.overflow_code
        code = min(_round(abs(number), format, direction), limit)
    return ((negative and format.signed) << format.code_bits | code) << format.padding_bits


def decode(bits: int, dtype: DType) -> Number:
    """The number that has these bits in `dtype`."""
    if not dtype.is_float:
        return represent(bits, dtype)
    format = FORMATS[dtype]
    negative, code = divmod(bits >> format.padding_bits, 1 << format.code_bits)
    if code > format.greatest_code:
        infinite = format.specials == "ieee" and code == format.overflow_code
        magnitude = math.inf if infinite else math.nan
    else:
        exponent, significand = divmod(code, 1 << format.fraction_bits)
        if exponent or not format.has_zero:
            significand += 1 << format.fraction_bits
        scale = max(exponent - format.bias, format.least_exponent) - format.fraction_bits
        magnitude = math.ldexp(significand, scale)
    return -magnitude if negative & 1 else magnitude


def _wrap(number: int, dtype: DType) -> int:
    least = dtype.bounds[0]
    return (number - least) % (1 << dtype.bitwidth) + least


def _clamp(number: float, dtype: DType) -> int:
    least, greatest = dtype.bounds
    return 0 if math.isnan(number) else int(min(max(number, least), greatest))


def _direction(rounding: Rounding | None, negative: bool) -> str:
    """Which way a rounding mode moves the magnitude."""
    if rounding in ("rm", "rp"):
        return "up" if negative == (rounding == "rm") else "down"
    return {"rz": "down", "ra": "half up"}.get(rounding or "rn", "half even")


def _round(magnitude: Number, format: FloatFormat, direction: str) -> int:
    """The code of a finite magnitude, rounded as if there were no greatest exponent."""
    if magnitude == 0:
        return 0
    numerator, denominator = magnitude.as_integer_ratio()
    exponent = max(numerator.bit_length() - denominator.bit_length(), format.least_exponent)
    scale = format.fraction_bits - exponent
    unit = denominator << max(-scale, 0)
    significand, rest = divmod(numerator << max(scale, 0), unit)
    if direction == "up":
        significand += rest > 0
    elif direction == "half up":
        significand += 2 * rest >= unit
    elif direction == "half even":
        significand += 2 * rest + significand % 2 > unit
    # The significand's leading bit adds one to the exponent field, as does a carry out of it.
    return max(((exponent + format.bias - 1) << format.fraction_bits) + significand, 0)
