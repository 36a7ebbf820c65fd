"""The operators of tensors, and the elementwise functions that are spelled like them."""

from __future__ import annotations

import enum
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import KEEPING_NAN, BinaryFunction, Predicate
from tilekit.ir.ops.arithmetic import Binary, Unary, constant_of
from tilekit.ir.types import bfloat16, bool_, float32, int64
from tilekit.language.arguments import constant_enum
from tilekit.language.broadcasting import broadcast, broadcast_together
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, reinterpreted
from tilekit.signature.dtypes import signed_like, unsigned_like
from tilekit.triton.language.promotion import promoted
from tilekit.triton.language.tensors import Bounds, Pointer, numbers_of, tensor, to_tensor


class PropagateNan(enum.Enum):
    """Whether `minimum`, `maximum` and `clamp` give a NaN that they meet, or skip it."""

    NONE = 0
    ALL = 0xFFFF


def _apply(function: BinaryFunction, x: Value, y: Value) -> tensor:
    trace, dtype = current(), x.dtype
    if not dtype.arithmetic:  # A float8 is computed in float32.
        wide = trace.binary(function, converted(x, float32), converted(y, float32))
        return tensor(converted(wide, dtype))
    if dtype.is_bool and function in ("add", "sub"):
        function = "xor"  # An int1 wraps, as any integer does.
    return tensor(trace.binary(function, x, y))


def _steps(x: object) -> Value:
    steps = numbers_of(x, "the offset of a pointer")
    if steps.dtype.is_float:
        raise TileTypeError(f"the offset of a pointer must be an integer, not a {steps.dtype}")
    return steps


@builtin
def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x + y`. A pointer moves by that many elements."""
    if isinstance(y, Pointer):
        x, y = y, x
    return x.advanced(_steps(y)) if isinstance(x, Pointer) else _apply("add", *promoted(x, y))


@builtin
def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x - y`."""
    if isinstance(x, Pointer):
        return x.advanced(negative(tensor(converted(_steps(y), int64))).value)
    return _apply("sub", *promoted(x, y))


@builtin
def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x * y`."""
    return _apply("mul", *promoted(x, y))


def negative(x: object) -> tensor:
    value = numbers_of(x, "the operand of `-`")
    return _apply("sub", literal(0, value.dtype, value.shape), value)


def true_divide(x: object, y: object) -> tensor:
    """`x / y`. As in Triton, a float32 quotient may be two units in the last place off."""
    left, right = promoted(x, y, divides=True)
    if not left.dtype.is_float:
        left, right = converted(left, float32), converted(right, float32)
    if left.dtype is not float32 or None not in (constant_of(left), constant_of(right)):
        return _apply("div", left, right)
    return tensor(current().emit(Binary("div", left, right, "full")))


def _integers(symbol: str, x: object, y: object, divides: bool = False) -> list[Value]:
    left, right = promoted(x, y, divides)
    if left.dtype.is_float:
        raise TileTypeError(f"`{symbol}` takes integers, not {to_tensor(x)!r} and {to_tensor(y)!r}")
    return [left, right]


def quotient(x: object, y: object) -> tensor:
    """`x // y`, rounded toward zero."""
    left, right = _integers("//", x, y, divides=True)
    return _apply("truncdiv" if left.dtype.is_signed else "floordiv", left, right)


def remainder(x: object, y: object) -> tensor:
    """`x % y`, which has the sign of `x`."""
    left, right = promoted(x, y, divides=True)
    if left.dtype.is_float:
        return _apply("fmod", left, right)
    return _apply("truncmod" if left.dtype.is_signed else "mod", left, right)


def bitwise(function: BinaryFunction, symbol: str, x: object, y: object) -> tensor:
    return _apply(function, *_integers(symbol, x, y))


def shift_right(x: object, y: object) -> tensor:
    """`x >> y`, which keeps the sign of a signed `x` even if promotion makes it unsigned."""
    left, right = _integers(">>", x, y)
    dtype = left.dtype
    if not isinstance(x, tensor) or x.value.dtype.is_signed == dtype.is_signed:
        return _apply("shr", left, right)
    working = unsigned_like(dtype) if dtype.is_signed else signed_like(dtype)
    shifted = current().binary("shr", reinterpreted(left, working), reinterpreted(right, working))
    return tensor(reinterpreted(shifted, dtype))


def invert(x: object) -> tensor:
    value = numbers_of(x, "the operand of `~`")
    if value.dtype.is_float:
        raise TileTypeError(f"`~` takes integers, not {value.dtype}")
    return tensor(current().emit(Unary("not", value)))


def compare(predicate: Predicate, x: object, y: object) -> tensor:
    """Unlike in arithmetic, a number takes its default dtype here."""
    left, right = (tensor(to_tensor(each).value) for each in (x, y))
    return tensor(current().compare(predicate, *promoted(left, right)))


def truth_of(x: object) -> Value:
    """Whether each element is other than zero."""
    return converted(to_tensor(x).value, bool_)


def logical_not(x: object) -> tensor:
    return invert(tensor(truth_of(x)))


@method_of(tensor)
def logical_and(x: object, y: object) -> tensor:
    return _apply("and", *broadcast_together(truth_of(x), truth_of(y)))


@method_of(tensor)
def logical_or(x: object, y: object) -> tensor:
    return _apply("or", *broadcast_together(truth_of(x), truth_of(y)))


@builtin
def where(condition: Any, x: Any, y: Any) -> tensor:
    """`x` where `condition` holds, and `y` elsewhere. Both are computed."""
    if isinstance(x, Pointer) and isinstance(y, Pointer):
        return _choose_pointers(truth_of(condition), x, y)
    return tensor(select(truth_of(condition), *promoted(x, y)))


def _choose_pointers(condition: Value, x: Pointer, y: Pointer) -> Pointer:
    if x.dtype != y.dtype:
        raise TileTypeError(f"where() cannot choose between a {x.dtype} and a {y.dtype}")
    trace, in_bytes = current(), x.in_bytes or y.in_bytes
    offsets = [each.distances() if in_bytes else each.offsets_or_zero() for each in (x, y)]
    if x.base is y.base:
        return Pointer(x.base, select(condition, *offsets), x.dtype, x.name, x.bounds, in_bytes)
    starts = [reinterpreted(each.base, int64) for each in (x, y)]
    # The base must be a choice between both, so that alias analysis finds both arrays behind it.
    takes_x = trace.compare("le", *starts) if condition.shape else condition
    base = select(takes_x, x.base, y.base)
    bounds = None
    if x.bounds and y.bounds:
        low = trace.binary("min", x.bounds.low, y.bounds.low)
        bounds = Bounds(low, trace.binary("max", x.bounds.high, y.bounds.high))
    if condition.shape:
        for side, start in enumerate(starts):
            distance = trace.binary("sub", start, reinterpreted(base, int64))
            ahead = trace.binary("floordiv", distance, 1 if in_bytes else x.element.itemsize)
            offsets[side] = trace.binary(
                "add", offsets[side], broadcast(ahead, offsets[side].shape)
            )
    name = f"{x.name} or {y.name}"
    return Pointer(base, select(condition, *offsets), x.dtype, name, bounds, in_bytes)


def _extreme(function: BinaryFunction, x: object, y: object, propagate_nan: object) -> tensor:
    values = numbers_of(x), numbers_of(y)
    first, second = (tensor(converted(v, float32) if v.dtype is bfloat16 else v) for v in values)
    left, right = promoted(first, second)
    keeps_nan = constant_enum(propagate_nan, PropagateNan, "`propagate_nan`") is PropagateNan.ALL
    if keeps_nan and left.dtype.is_float:
        function = KEEPING_NAN[function]
    return _apply(function, left, right)


@builtin
def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The lesser of each pair. bfloat16 becomes float32."""
    return _extreme("min", x, y, propagate_nan)


@builtin
def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The greater of each pair. bfloat16 becomes float32."""
    return _extreme("max", x, y, propagate_nan)


@builtin
def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """`x`, raised to `min` and then lowered to `max`."""
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


@method_of(tensor)
@builtin
def cdiv(x: Any, div: Any) -> Any:
    """`x / div` rounded up, for positive integers."""
    return (x + (div - 1)) // div
