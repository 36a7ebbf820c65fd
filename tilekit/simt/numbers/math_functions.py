"""The `math` module, and CUDA's functions on bits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.modes import BinaryFunction, Predicate, UnaryFunction
from tilekit.ir.ops.arithmetic import Fma
from tilekit.ir.types import bool_, float32, float64, int32, int64
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted
from tilekit.language.promotion import Operand
from tilekit.simt.numbers.arithmetic import Function, as_float, binary, folding, unary
from tilekit.simt.numbers.scalars import (
    Scalar,
    cast,
    dtype_of,
    emitted,
    integer,
    operand,
    promote,
    thread_builtin,
    unify,
)

_UNARY: tuple[UnaryFunction, ...] = (
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf", "erfc",
    "exp", "exp2", "expm1", "floor", "gamma", "lgamma", "log10", "log1p", "log2", "sin", "sinh",
    "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip
_BINARY: tuple[BinaryFunction, ...] = (
    "atan2", "copysign", "fmod", "hypot", "nextafter", "remainder",
)  # fmt: skip

_MANTISSA_BITS, _EXPONENT_MASK, _EXPONENT_OF_A_HALF = 52, 0x7FF, 1022
_SUBNORMAL_SCALING = 64
_LARGEST_SCALING = 1000  # Three powers of two this large span every float64.


def _real(x: Operand) -> Value:
    return converted(x, as_float(dtype_of(x)))


def _unary(function: UnaryFunction, x: Operand) -> Value:
    return unary(function, _real(x))


def _binary(function: BinaryFunction, x: Operand, y: Operand) -> Value:
    return binary(function, as_float(promote(x, y)), x, y)


def _log(x: Operand, base: Operand | None = None) -> Value:
    if base is None:
        return _unary("log", x)
    dtype = as_float(promote(x, base))
    return binary("div", dtype, *(unary("log", converted(each, dtype)) for each in (x, base)))


def _scaled(factor: float, x: Value) -> Value:
    return binary("mul", as_float(x.dtype), x, factor)


def _pow(x: Operand, y: Operand) -> Value:
    """`math.pow`. libdevice has a float32 power with an int32 exponent, but none with an int64."""
    if dtype_of(x) is float32 and dtype_of(y) is int32:
        return binary("pow", float32, x, y)
    return _binary("pow", x, y)


def _compare_size(predicate: Predicate, x: Value) -> Value:
    return current().compare(predicate, _unary("abs", x), math.inf)


def _is_nan(x: Value) -> Value:
    return current().compare("ne", _real(x), _real(x))


def _power_of_two(exponent: Value) -> Value:
    trace = current()
    biased = trace.binary("add", exponent, _EXPONENT_OF_A_HALF + 1)
    return Scalar(trace.binary("shl", biased, _MANTISSA_BITS)).view(float64).value


def _ldexp(x: Operand, exponent: Operand) -> Value:
    if dtype_of(exponent).is_float:
        raise TileTypeError(f"the exponent of ldexp() must be an integer, not {dtype_of(exponent)}")
    trace, result, left = current(), converted(x, float64), converted(exponent, int64)
    for _ in range(3):
        step = trace.binary("max", trace.binary("min", left, _LARGEST_SCALING), -_LARGEST_SCALING)
        result = trace.binary("mul", result, _power_of_two(step))
        left = trace.binary("sub", left, step)
    return converted(result, as_float(dtype_of(x)))


def _frexp(number: object) -> Any:
    x = operand(number)
    if not isinstance(x, Value):
        return math.frexp(x)
    trace, wide = current(), converted(x, float64)
    is_tiny = trace.compare("lt", unary("abs", wide), 1.0)
    scaling = trace.binary("mul", converted(is_tiny, int64), _SUBNORMAL_SCALING)
    bits = Scalar(trace.binary("mul", wide, _power_of_two(scaling))).view(int64).value
    field = trace.binary("and", trace.binary("shr", bits, _MANTISSA_BITS), _EXPONENT_MASK)
    exponent = trace.binary("sub", field, trace.binary("add", scaling, _EXPONENT_OF_A_HALF))
    is_ordinary = trace.binary("and", trace.compare("ne", wide, 0.0), _compare_size("lt", wide))
    exponent = select(is_ordinary, exponent, trace.constant(0, int64))
    return Scalar(_ldexp(x, unary("neg", exponent))), Scalar(converted(exponent, int32))


def _modf(number: object) -> Any:
    x = operand(number)
    if not isinstance(x, Value):
        return math.modf(x)
    whole = _unary("trunc", x)
    zero = converted(0, whole.dtype)
    fraction = select(_compare_size("eq", x), zero, _binary("sub", x, whole))
    return Scalar(_binary("copysign", fraction, x)), Scalar(whole)


@thread_builtin
def fma(a: object, b: object, c: object) -> Scalar:
    """`a * b + c`, rounded once."""
    given = [operand(x) for x in (a, b, c)]
    dtype = as_float(promote(*given))
    x, y, z = (converted(each, dtype) for each in given)
    return emitted(Fma(x, y, z))


@thread_builtin
def cbrt(a: object) -> Scalar:
    """The cube root."""
    return Scalar(_unary("cbrt", operand(a)))


@thread_builtin
def selp(test: object, a: object, b: object) -> Scalar:
    """`a if test else b`, with both evaluated and no branch."""
    dtype = unify(operand(a), operand(b))
    return Scalar(select(cast(test, bool_), cast(a, dtype), cast(b, dtype)))


@thread_builtin
def popc(x: object) -> Scalar:
    """The number of bits of `x` that are set."""
    return _on_bits("popc", x)


@method_of(Scalar)
def bit_count(x: Scalar) -> Scalar:
    """The number of bits that are set in the absolute value, as for Python's integers."""
    return Scalar(unary("popc", unary("abs", integer(x, "the owner of bit_count()"))))


@thread_builtin
def clz(x: object) -> Scalar:
    """The number of leading zero bits of `x`, in the width of its dtype."""
    return _on_bits("clz", x)


@thread_builtin
def ffs(x: object) -> Scalar:
    """The position of the lowest set bit of `x`, counting from 1, or 0 if there is none."""
    return _on_bits("ffs", x)


@thread_builtin
def brev(x: object) -> Scalar:
    """`x` with the order of its bits reversed, in the width of its dtype."""
    return _on_bits("brev", x)


def _on_bits(function: UnaryFunction, x: object) -> Scalar:
    return Scalar(unary(function, integer(x, f"the argument of {function}()")))


_ON_VALUES: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_unary, name) for name in _UNARY},
    **{name: functools.partial(_binary, name) for name in _BINARY},
    "degrees": functools.partial(_scaled, 180 / math.pi),
    "radians": functools.partial(_scaled, math.pi / 180),
    "fabs": functools.partial(_unary, "abs"),
    "isfinite": functools.partial(_compare_size, "lt"),
    "isinf": functools.partial(_compare_size, "eq"),
    "isnan": _is_nan,
    "ldexp": _ldexp,
    "log": _log,
    "pow": _pow,
}


def _like_the_device(on_numbers: Function, on_values: Callable[..., Value]) -> Function:
    """Where Python would raise an error, as for `sqrt(-1)`, constants give a NaN or an infinity."""

    def on_constants(*numbers: Operand) -> Any:
        try:
            return on_numbers(*numbers)
        except (ValueError, OverflowError):
            return Scalar(on_values(*numbers))

    return folding(on_constants, on_values)


OVERRIDES: dict[Any, Function] = {
    **{
        getattr(math, name): _like_the_device(getattr(math, name), on_values)
        for name, on_values in _ON_VALUES.items()
    },
    math.frexp: _frexp,
    math.modf: _modf,
}
