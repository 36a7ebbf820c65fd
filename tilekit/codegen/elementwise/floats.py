"""Floating-point arithmetic. Narrow formats compute in float32, where they lack instructions."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.elementwise.conversions import cast
from tilekit.codegen.elementwise.division import divide
from tilekit.codegen.llvm import Reg, bit_width, integer, real
from tilekit.codegen.math_primitives import DIRECTED_ROUNDINGS, HALF_TYPES, Math, Operands
from tilekit.ir.types import DType, float32, float64

# Constant exponents for which `pow` becomes multiplications, and the function name of each.
SMALL_POWERS = {-2: "inverse_square", -1: "inverse", 3: "cube", 4: "fourth_power"}

_PAIRED = ("neg", "abs", "add", "sub", "mul", "fma", "min", "max", "min_nan", "max_nan")
_EXPONENTS = {name: exponent for exponent, name in SMALL_POWERS.items()}


def compute(
    math: Math,
    function: str,
    dtype: DType,
    elements: Sequence[Operands],
    rounding: str | None = None,
    flush: bool = False,
) -> list[Reg]:
    """The elements of a `Unary`, `Binary` or `Fma`."""
    if function in ("floordiv", "ceildiv"):
        quotients = compute(math, "div", dtype, elements, rounding, flush)
        return compute(math, function.removesuffix("div"), dtype, list(zip(quotients)))
    if function == "nextafter":
        return [_next_after(math, dtype, x, y) for x, y in elements]
    if dtype not in (float32, float64):
        return _compute_narrow(math, function, dtype, elements, rounding)
    if function == "mod":
        remainders = math.library("fmod", elements)
        return [_follow_sign(math, x, y) for x, (_, y) in zip(remainders, elements)]
    if function in _EXPONENTS:
        return [_small_power(math, x, _EXPONENTS[function]) for (x,) in elements]
    if function == "div" and dtype is float32 and rounding in (None, "rn") and not flush:
        return divide(math, elements)
    return math.compute(function, elements, rounding, flush)


def comparable(math: Math, elements: Sequence[Reg], dtype: DType) -> list[Reg]:
    """The same numbers in a type that the target can compare."""
    if _has_16_bit_arithmetic(math, dtype):
        return [math.code.bitcast(x, HALF_TYPES[dtype]) for x in elements]
    return list(elements) if dtype is float64 else cast(math, elements, dtype, float32)


def _has_16_bit_arithmetic(math: Math, dtype: DType) -> bool:
    return dtype in HALF_TYPES and math.has_16_bit_arithmetic


def _compute_narrow(
    math: Math, function: str, dtype: DType, elements: Sequence[Operands], rounding: str | None
) -> list[Reg]:
    directed = rounding if rounding in DIRECTED_ROUNDINGS else None
    if function in _PAIRED and not directed and _has_16_bit_arithmetic(math, dtype):
        return _compute_in_pairs(math, function, dtype, elements)
    wide = list(zip(*(_widen_distinct(math, column, dtype) for column in zip(*elements))))
    if function == "fma" and not directed:
        results = [_fma_rounded_to_odd(math, operands) for operands in wide]
    else:  # float32 has over twice the digits, so rounding twice does no harm.
        results = compute(math, function, float32, wide, rounding)
    return cast(math, results, float32, dtype, directed)


def _widen_distinct(math: Math, column: Sequence[Reg], dtype: DType) -> list[Reg]:
    """Widen each register once, so that a shared divisor is still seen to be shared."""
    distinct = list(dict.fromkeys(column))
    widened = dict(zip(distinct, cast(math, distinct, dtype, float32)))
    return [widened[x] for x in column]


def _compute_in_pairs(
    math: Math, function: str, dtype: DType, elements: Sequence[Operands]
) -> list[Reg]:
    code, type, results = math.code, elements[0][0].type, []
    for first, second in zip(elements[::2], elements[1::2]):
        pairs = [
            code.bitcast(code.pack(pair)[0], f"<2 x {HALF_TYPES[dtype]}>")
            for pair in zip(first, second)
        ]
        results += code.unpack([code.bitcast(math.exact(function, *pairs), "i32")], type)
    if len(elements) % 2:
        last = [code.bitcast(x, HALF_TYPES[dtype]) for x in elements[-1]]
        results.append(code.bitcast(math.exact(function, *last), type))
    return results


def _fma_rounded_to_odd(math: Math, operands: Operands) -> Reg:
    """An fma rounded to the neighbour whose last bit is 1, so that rounding again is harmless."""
    below, above = (math.directed("fma", operands, rounding) for rounding in ("rm", "rp"))
    return math.code.select(math.code.resize(math.code.bitcast(below, "i32"), "i1"), below, above)


def _follow_sign(math: Math, remainder: Reg, y: Reg) -> Reg:
    """Turn C's remainder into Python's, which has the sign of the divisor."""
    code = math.code
    opposed = code.binary("xor", math.compare("olt", remainder, 0.0), math.compare("olt", y, 0.0))
    moves = code.and_(opposed, math.compare("one", remainder, 0.0))
    return math.exact("copysign", code.select(moves, math.exact("add", remainder, y), remainder), y)


def _small_power(math: Math, x: Reg, exponent: int) -> Reg:
    if exponent < 0:
        return math.exact("div", real(x.type, 1.0), _small_power(math, x, -exponent))
    if exponent == 1:
        return x
    half = exponent // 2
    return math.exact("mul", _small_power(math, x, exponent - half), _small_power(math, x, half))


def _next_after(math: Math, dtype: DType, x: Reg, y: Reg) -> Reg:
    code, width = math.code, bit_width(x.type)
    start, goal = comparable(math, [x, y], dtype)
    bits = code.bitcast(x, f"i{width}")
    rises, is_zero = math.compare("olt", start, goal), math.compare("oeq", start, 0.0)
    one, minus_one = integer(bits.type, 1), integer(bits.type, -1)
    grows = code.binary("xor", rises, code.icmp("slt", bits, 0))
    stepped = code.add(bits, code.select(grows, one, minus_one))
    least = code.select(rises, one, integer(bits.type, (1 << width - 1) + 1))
    moved = code.bitcast(code.select(is_zero, least, stepped), x.type)
    unmoved = code.select(math.compare("uno", start, start), x, y)
    return code.select(math.compare("one", start, goal), moved, unmoved)
