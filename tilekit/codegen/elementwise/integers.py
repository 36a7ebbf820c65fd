"""Integer and bool arithmetic. Every operand has a defined result, so nothing here is poison."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.elementwise.routines import call_routine, intrinsic
from tilekit.codegen.llvm import FALSE, Function, Reg, i32, integer
from tilekit.ir.numerics import represent
from tilekit.ir.types import DTYPES, DType, uint8

_LEAST_SHARING = 4  # Numerators for each divisor, at which a reciprocal pays for itself.


def compute(code: Function, function: str, dtype: DType, *operands: Reg) -> Reg:
    """One element of a `Unary` or `Binary`."""
    if function in ("and", "or", "xor"):
        return code.binary(function, *operands)
    if function == "not":
        return code.not_(*operands)
    if dtype.is_bool:  # Any result but zero is True, so `+` is `or` and `*` is `and`.
        numbers = [code.resize(x, "i8") for x in operands]
        return code.icmp("ne", compute(code, function, uint8, *numbers), 0)
    return (_unary if len(operands) == 1 else _binary)(code, function, dtype, *operands)


def compute_all(
    code: Function, function: str, dtype: DType, elements: Sequence[tuple[Reg, ...]]
) -> list[Reg]:
    """`compute` for many elements. Divisions by the same divisor share its reciprocal."""
    if function in ("floordiv", "mod") and dtype.bitwidth == 32 and _share_divisors(elements):
        return [_divide_by_reciprocal(code, dtype, x, y)[function == "mod"] for x, y in elements]
    return [compute(code, function, dtype, *element) for element in elements]


def _share_divisors(elements: Sequence[tuple[Reg, ...]]) -> bool:
    divisors = {y for _, y in elements if y.literal is None}
    return 0 < len(divisors) * _LEAST_SHARING <= len(elements)


def _unary(code: Function, function: str, dtype: DType, x: Reg) -> Reg:
    zero = integer(x.type, 0)
    match function:
        case "neg":
            return code.binary("sub", zero, x)
        case "abs" if dtype.is_signed:
            return intrinsic(code, "abs", x, FALSE)
        case "abs" | "floor" | "ceil" | "trunc" | "rint":
            return x
        case "clz":
            return intrinsic(code, "ctlz", x, FALSE)
        case "ffs":
            position = code.add(intrinsic(code, "cttz", x, FALSE), 1)
            return code.select(code.icmp("eq", x, 0), zero, position)
    return intrinsic(code, {"popc": "ctpop", "brev": "bitreverse"}[function], x)


def _binary(code: Function, function: str, dtype: DType, x: Reg, y: Reg) -> Reg:
    match function:
        case "min" | "max" | "min_nan" | "max_nan":
            return intrinsic(code, ("s" if dtype.is_signed else "u") + function[:3], x, y)
        case "shl" | "shr":
            return _shift(code, function, dtype, x, y)
        case "mulhi":
            bits = dtype.bitwidth
            wide = [code.resize(z, f"i{2 * bits}", signed=dtype.is_signed) for z in (x, y)]
            return code.resize(code.binary("lshr", code.mul(*wide), bits), x.type)
        case "pow":
            return _power(code, dtype, x, y)
        case "floordiv":
            return _divide(code, dtype, x, y)[0]
        case "mod":
            return _divide(code, dtype, x, y)[1]
        case "truncdiv" | "truncmod":
            return _truncating(code, function, dtype, x, y)
        case "ceildiv":
            quotient, remainder = _divide(code, dtype, x, y)
            return code.add(quotient, code.resize(code.icmp("ne", remainder, 0), x.type))
    return code.binary(function, x, y)


def _known(x: Reg, dtype: DType) -> int | None:
    return None if x.literal is None else int(represent(x.literal, dtype))


def _shift(code: Function, function: str, dtype: DType, x: Reg, count: Reg) -> Reg:
    """A count that is negative, or the width or more, shifts every bit out."""
    opcode = "shl" if function == "shl" else "ashr" if dtype.is_signed else "lshr"
    emptied = code.binary(opcode, x, dtype.bitwidth - 1) if opcode == "ashr" else integer(x.type, 0)
    if count.literal is not None:
        return code.binary(opcode, x, count) if 0 <= count.literal < dtype.bitwidth else emptied
    fits = code.icmp("ult", count, dtype.bitwidth)
    if dtype.bitwidth == 64:  # For the usual form, LLVM's PTX ignores the count's high 32 bits.
        return code.binary(opcode, code.select(fits, x, emptied), code.and_(count, 63))
    return code.select(fits, code.binary(opcode, x, count), emptied)


def _divide(code: Function, dtype: DType, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """The floored quotient and its remainder. Both are zero when `y` is."""
    divisor = _known(y, dtype)
    if divisor is not None and divisor > 0 and divisor.bit_count() == 1:
        opcode = "ashr" if dtype.is_signed else "lshr"
        return code.binary(opcode, x, divisor.bit_length() - 1), code.and_(x, divisor - 1)
    if divisor is not None and divisor > 0:
        quotient = _divide_by_positive(code, dtype, x, y)
        return quotient, code.binary("sub", x, code.mul(quotient, y))

    zero, by_zero = integer(x.type, 0), code.icmp("eq", y, 0)
    x, y = code.select(by_zero, zero, x), code.select(by_zero, integer(y.type, 1), y)
    if dtype.is_signed and dtype.bitwidth == 64:
        quotient = _divide_magnitudes(code, x, y)
    elif dtype.is_signed:
        # x // y equals -x // -y. Negating the least integer overflows, but is right as unsigned.
        flipped = code.icmp("slt", y, 0)
        numerator = code.select(flipped, code.binary("sub", zero, x), x)
        below_zero = code.select(flipped, code.icmp("sgt", x, 0), code.icmp("slt", x, 0))
        sign = code.resize(below_zero, x.type, signed=True)
        quotient = _divide_complement(code, numerator, intrinsic(code, "abs", y, FALSE), sign)
    else:
        quotient = code.binary("udiv", x, y)
    return quotient, code.binary("sub", x, code.mul(quotient, y))


def _divide_magnitudes(code: Function, x: Reg, y: Reg) -> Reg:
    """`x // y` in a form that LLVM does in 32 bits whenever both fit, which is far quicker.

    It would not try that for the complement of a number, which it takes for a hash.
    """
    numerator, divisor = (intrinsic(code, "abs", each, FALSE) for each in (x, y))
    quotient = code.binary("udiv", numerator, divisor)
    is_exact = code.icmp("eq", code.mul(quotient, divisor), numerator)
    negated = code.add(code.not_(quotient), code.resize(is_exact, x.type))
    return code.select(code.icmp("slt", code.binary("xor", x, y), 0), negated, quotient)


def _truncating(code: Function, function: str, dtype: DType, x: Reg, y: Reg) -> Reg:
    """C's signed division, of the magnitudes, which as unsigned numbers cannot overflow."""
    magnitudes = [
        v if (_known(v, dtype) or 0) > 0 else intrinsic(code, "abs", v, FALSE) for v in (x, y)
    ]
    quotient, remainder = _divide(code, DTYPES[f"u{dtype}"], *magnitudes)
    result, sign = (
        (remainder, x) if function == "truncmod" else (quotient, code.binary("xor", x, y))
    )
    negated = code.binary("sub", integer(x.type, 0), result)
    return code.select(code.icmp("slt", sign, 0), negated, result)


def _divide_by_reciprocal(code: Function, dtype: DType, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """`_divide` for 32 bits, by a reciprocal of `y` that is computed once for all numerators."""
    is_nonzero = code.resize(code.icmp("ne", y, 0), "i32")
    factor, sign = is_nonzero, i32(0)
    if dtype.is_signed:  # Multiplying both by `factor`, the sign of y, makes the divisor positive.
        factor = code.binary("or", is_nonzero, code.binary("ashr", y, 31))
        sign = code.binary("ashr", code.and_(code.mul(x, factor), code.not_(code.and_(x, y))), 31)
    numerator = code.binary("xor", code.mul(x, factor), sign)
    divisor = intrinsic(code, "umax", code.mul(y, factor), i32(1))

    reciprocal = code.binary("udiv", i32(-1), divisor)
    product = code.mul(code.resize(numerator, "i64"), code.resize(reciprocal, "i64"))
    estimate = code.resize(code.binary("lshr", product, 32), "i32")  # At most one too small.
    rest = code.binary("sub", numerator, code.mul(estimate, divisor))
    quotient = code.add(estimate, code.resize(code.icmp("uge", rest, divisor), "i32"))
    # If `rest` is already less than `divisor`, their difference wraps round and `umin` ignores it.
    rest = intrinsic(code, "umin", rest, code.binary("sub", rest, divisor))
    remainder = code.add(code.binary("xor", rest, sign), code.and_(divisor, sign))
    return code.binary("xor", quotient, sign), code.mul(remainder, factor)


def _divide_by_positive(code: Function, dtype: DType, x: Reg, y: Reg) -> Reg:
    if not dtype.is_signed:
        return code.binary("udiv", x, y)
    return _divide_complement(code, x, y, code.binary("ashr", x, dtype.bitwidth - 1))


def _divide_complement(code: Function, x: Reg, y: Reg, sign: Reg) -> Reg:
    """`x // y` for a positive `y`. A negative `x`, whose `sign` is -1, gives `~(~x // y)`."""
    return code.binary("xor", code.binary("udiv", code.binary("xor", x, sign), y), sign)


def _power(code: Function, dtype: DType, base: Reg, exponent: Reg) -> Reg:
    """The wrapped power. A negative exponent gives the true power, truncated."""
    known = _known(exponent, dtype)
    if known is not None and known >= 0:
        result = integer(base.type, 1)
        for bit in f"{known:b}":
            result = code.mul(result, result)
            result = code.mul(result, base) if bit == "1" else result
        return result
    result = call_routine(code, f"power_{base.type}", "nounwind", [base, exponent], _power_loop)
    if not dtype.is_signed:
        return result
    # Read as unsigned, a negative exponent keeps its parity, which is all that 1 and -1 need.
    is_unit = code.icmp("eq", intrinsic(code, "abs", base, FALSE), 1)
    is_whole = code.or_(is_unit, code.icmp("sge", exponent, 0))
    return code.select(is_whole, result, integer(base.type, 0))


def _power_loop(code: Function, base: Reg, exponent: Reg) -> Reg:
    one = integer(base.type, 1)
    result, square, remaining = code.variable(one), code.variable(base), code.variable(exponent)
    with code.forever() as stay_while:
        bits, factor = remaining.get(), square.get()
        stay_while(code.icmp("ne", bits, 0))
        result.set(code.mul(result.get(), code.select(code.resize(bits, "i1"), factor, one)))
        square.set(code.mul(factor, factor))
        remaining.set(code.binary("lshr", bits, 1))
    return result.get()
