"""Conversions between float formats in integer arithmetic, for where the hardware has none."""

from __future__ import annotations

import math

from tilekit.codegen.elementwise.routines import intrinsic
from tilekit.codegen.llvm import FALSE, Function, Reg, bit_width, i32, integer, real, register_type
from tilekit.ir.numerics import FORMATS, FloatFormat, encode
from tilekit.ir.types import DType, float32, float64


def widen(code: Function, x: Reg, dtype: DType) -> Reg:
    """The float32 that equals `x`, which has 16 bits or fewer."""
    format, single = FORMATS[dtype], FORMATS[float32]
    bits = code.resize(code.bitcast(x, f"i{bit_width(x.type)}"), "i32")
    magnitude = code.and_(bits, (1 << format.code_bits) - 1)
    aligned = code.binary("shl", magnitude, single.fraction_bits - format.fraction_bits)
    if format.bias != single.bias:  # Multiplying rebiases the exponent, of subnormals too.
        factor = real("float", 2.0 ** (single.bias - format.bias))
        aligned = code.bitcast(code.binary("fmul", code.bitcast(aligned, "float"), factor), "i32")
    if not format.has_zero:
        aligned = intrinsic(code, "umax", aligned, i32(encode(2.0**-format.bias, float32)))
    special = i32(encode(math.nan, float32))
    if format.specials == "ieee":
        infinite = code.icmp("eq", magnitude, format.overflow_code)
        special = code.select(infinite, i32(encode(math.inf, float32)), special)
    aligned = code.select(code.icmp("ugt", magnitude, format.greatest_code), special, aligned)
    if format.signed:
        sign = code.binary("shl", code.binary("lshr", bits, format.code_bits), single.code_bits)
        aligned = code.or_(aligned, sign)
    return code.bitcast(aligned, "float")


def narrow(code: Function, x: Reg, dtype: DType, rounding: str) -> Reg:
    """Round a float32 or float64 to a narrower format, as `numerics.cast` does."""
    format = FORMATS[dtype]
    if not format.has_zero:  # The least number of such a format is subnormal in float32.
        x = code.convert("fpext", x, "double")
    source = FORMATS[float32 if x.type == "float" else float64]
    bits = code.bitcast(x, f"i{bit_width(x.type)}")
    negative = code.icmp("slt", bits, 0)
    magnitude = code.and_(bits, (1 << source.code_bits) - 1)
    is_nan = code.icmp("ugt", magnitude, source.overflow_code)

    def constant(value: int) -> Reg:
        return integer(bits.type, value)

    outward = {"rm": negative, "rp": code.icmp("sge", bits, 0)}.get(rounding, FALSE)
    result = _round(code, magnitude, source, format, rounding, outward)
    limit = constant(format.greatest_code if format.saturates else format.overflow_code)
    if rounding in ("rz", "rm", "rp"):
        infinite = code.icmp("eq", magnitude, source.overflow_code)
        may_overflow = code.or_(outward, infinite)
        limit = code.select(may_overflow, limit, constant(format.greatest_code))
    result = code.select(is_nan, constant(format.nan_code), intrinsic(code, "umin", result, limit))
    if format.signed:
        if format.specials == "none":
            negative = code.select(is_nan, FALSE, negative)
        sign = code.select(negative, constant(1 << format.code_bits), constant(0))
        result = code.or_(result, sign)
    result = code.resize(code.binary("shl", result, format.padding_bits), f"i{8 * dtype.itemsize}")
    return code.bitcast(result, register_type(dtype))


def _round(
    code: Function,
    magnitude: Reg,
    source: FloatFormat,
    target: FloatFormat,
    rounding: str,
    outward: Reg,
) -> Reg:
    """Round the bits of a positive `source` float to those of a `target` float, ignoring overflow.

    Under a directed rounding, `outward` says whether this number moves away from zero.
    """
    zero, one = integer(magnitude.type, 0), integer(magnitude.type, 1)
    dropped = integer(magnitude.type, source.fraction_bits - target.fraction_bits)
    significand, base = magnitude, zero
    if source.least_exponent != target.least_exponent:
        # `binade` is the exponent less the source's least. A number that is subnormal in the target
        # loses one more bit for each step by which it lies below the target's least exponent.
        field = code.binary("lshr", magnitude, source.fraction_bits)
        binade = intrinsic(code, "usub.sat", field, one)
        significand = code.binary(
            "sub", magnitude, code.binary("shl", binade, source.fraction_bits)
        )
        gap = integer(magnitude.type, target.least_exponent - source.least_exponent)
        base = code.binary("shl", intrinsic(code, "usub.sat", binade, gap), target.fraction_bits)
        dropped = code.add(dropped, intrinsic(code, "usub.sat", gap, binade))
        dropped = intrinsic(code, "umin", dropped, integer(dropped.type, source.fraction_bits + 2))

    almost_unit = code.add(code.binary("shl", one, dropped), -1)
    almost_half = code.binary("lshr", almost_unit, 1)
    if rounding == "rn":
        increment = code.add(almost_half, code.and_(code.binary("lshr", significand, dropped), 1))
    elif rounding == "ra":
        increment = code.add(almost_half, 1)
    else:
        increment = code.select(outward, almost_unit, zero)
    result = code.add(base, code.binary("lshr", code.add(significand, increment), dropped))
    return result if target.has_zero else intrinsic(code, "usub.sat", result, one)
