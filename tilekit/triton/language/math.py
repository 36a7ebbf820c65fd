"""Elementwise math, as exact as Triton's. Narrow floats are computed in float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import Rounding, UnaryFunction
from tilekit.ir.ops.arithmetic import Binary, Fma, Unary
from tilekit.ir.types import float32, float64
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, reinterpreted
from tilekit.signature.dtypes import unsigned_like
from tilekit.triton.language import arithmetic
from tilekit.triton.language.casts import cast
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.promotion import promoted
from tilekit.triton.language.tensors import numbers_of, tensor, to_tensor


def _floats(x: object, function: str) -> Value:
    number = unwrapped(x)
    value = numbers_of(float(number) if type(number) is int else x, f"the argument of {function}()")
    if not value.dtype.is_float:
        message = f"{function}() takes floats, not {value.dtype}"
        raise TileTypeError(message, hint="convert it first, with `.to(tl.float32)`")
    return value


def _widened(x: Value) -> Value:
    return x if x.dtype is float64 else converted(x, float32)


def float_function(
    function: UnaryFunction, rounding: Rounding | None = None, flush: bool = False, name: str = ""
) -> Callable[[Any], tensor]:
    """A function of the language. `rounding` and `flush` apply to float32 alone."""

    def apply(x: Any) -> tensor:
        given = _floats(x, apply.__name__)
        wide = _widened(given)
        op = (
            Unary(function, wide, rounding, flush)
            if wide.dtype is float32
            else Unary(function, wide)
        )
        return tensor(converted(current().emit(op), given.dtype))

    apply.__name__ = apply.__qualname__ = name or function
    apply.__doc__ = f"The {function} of each element."
    return builtin(apply)


_method = method_of(tensor)

exp = _method(float_function("exp", "approx"))
exp2 = _method(float_function("exp2", flush=True))
sqrt = _method(float_function("sqrt", "approx", flush=True))
sqrt_rn = _method(float_function("sqrt", name="sqrt_rn"))
rsqrt = _method(float_function("rsqrt", flush=True))
log = _method(float_function("log"))
log2 = _method(float_function("log2"))
sin = _method(float_function("sin"))
cos = _method(float_function("cos"))
erf = _method(float_function("erf"))
floor = _method(float_function("floor"))
ceil = _method(float_function("ceil"))


@method_of(tensor)
@builtin
def abs(x: Any) -> tensor:
    """The magnitude of each element."""
    source, value = to_tensor(x), numbers_of(x)
    if source.dtype.is_int_unsigned():
        return source
    if source.dtype.is_fp8():
        (bits,) = source.flatten()
        cleared = current().binary("and", reinterpreted(bits, unsigned_like(bits.dtype)), 0x7F)
        return cast(tensor(cleared), source.dtype, bitcast=True)
    return tensor(current().emit(Unary("abs", value)))


@method_of(tensor)
@builtin
def sigmoid(x: Any) -> tensor:
    """`1 / (1 + exp(-x))`."""
    given = _floats(x, "sigmoid")
    trace, negated = current(), current().emit(Unary("neg", _widened(given)))
    if negated.dtype is float32:  # Adding 1 loses a subnormal power anyway.
        divisor = trace.binary("add", trace.emit(Unary("exp", negated, "approx", True)), 1.0)
        # It is at least 1, so its reciprocal needs none of the scaling of a full division.
        quotient = trace.emit(
            Binary("div", literal(1, float32, given.shape), divisor, "approx", True)
        )
    else:
        divisor = trace.binary("add", trace.emit(Unary("exp", negated)), 1.0)
        quotient = arithmetic.true_divide(1.0, tensor(divisor)).value
    return tensor(converted(quotient, given.dtype))


@builtin
def fdiv(x: Any, y: Any, ieee_rounding: bool = False) -> tensor:
    """`x / y` for floats, which with `ieee_rounding` is correctly rounded."""
    left, right = (tensor(_floats(each, "fdiv")) for each in (x, y))
    return div_rn(left, right) if ieee_rounding else arithmetic.true_divide(left, right)


@builtin
def div_rn(x: Any, y: Any) -> tensor:
    """`x / y` for floats, correctly rounded."""
    dividend, divisor = (tensor(_floats(each, "div_rn")) for each in (x, y))
    left, right = promoted(dividend, divisor, divides=True)
    return tensor(current().emit(Binary("div", _widened(left), _widened(right))))


@builtin
def fma(x: Any, y: Any, z: Any) -> tensor:
    """`x * y + z`, rounded once."""
    first, second = promoted(to_tensor(x), to_tensor(y))
    first, addend = promoted(tensor(first), to_tensor(z))
    second, addend = promoted(tensor(second), tensor(addend))
    if not (addend.dtype.is_float and addend.dtype.arithmetic):
        return arithmetic.add(arithmetic.mul(tensor(first), tensor(second)), tensor(addend))
    return tensor(current().emit(Fma(first, second, addend)))


@builtin
def umulhi(x: Any, y: Any) -> tensor:
    """The upper half of the product of two integers, whose bits are read as unsigned."""
    left, right = promoted(to_tensor(x), to_tensor(y))
    if not left.dtype.is_integer or left.dtype.bitwidth < 32:
        raise TileTypeError(f"umulhi() takes integers of 32 or 64 bits, not {left.dtype}")
    factors = (reinterpreted(each, unsigned_like(left.dtype)) for each in (left, right))
    return tensor(reinterpreted(current().binary("mulhi", *factors), left.dtype))
