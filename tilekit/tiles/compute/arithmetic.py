"""Elementwise arithmetic. Operands are promoted to one dtype and broadcast to one shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import active_trace, allowed_in_static_eval, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import KEEPING_NAN, SKIPPING_NAN, BinaryFunction, UnaryFunction
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Binary, Select, Unary, constant_of
from tilekit.ir.types import DType, float32, float64, int32
from tilekit.language.arguments import constant_bool, unwrap_constant
from tilekit.language.broadcasting import broadcast
from tilekit.language.elementwise import (
    DEFAULT_PRECISION,
    DIRECTED,
    INEXACT,
    Precision,
    aligned,
    evaluate,
    in_double,
    loose,
    require_arithmetic,
)
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.modes import RoundingMode
from tilekit.language.operands import converted, loose_operand, operand
from tilekit.language.promotion import LooseOperand, dtype_of, promote
from tilekit.language.tile import Tile, TileLike
from tilekit.signature.dtypes import as_dtype


def _ceiling_division(x: Any, y: Any) -> Any:
    return -(-x // y)


def _extreme(choose: Callable[..., Any], *, keep_nan: bool) -> Callable[..., Any]:
    def on_numbers(x: float, y: float) -> Any:
        if x != x or y != y:
            return math.nan if keep_nan else (y if x != x else x)
        return choose(x, y)

    return on_numbers


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": operator.floordiv,
    "ceildiv": _ceiling_division,
    "mod": operator.mod,
    "min": _extreme(min, keep_nan=False),
    "max": _extreme(max, keep_nan=False),
    "min_nan": _extreme(min, keep_nan=True),
    "max_nan": _extreme(max, keep_nan=True),
}


def _arithmetic_dtype(x: LooseOperand, y: LooseOperand, *, to_float: bool = False) -> DType:
    dtype = promote(x, y, to_float=to_float)
    require_arithmetic(dtype)
    if dtype.is_bool:
        raise TileTypeError(
            "there is no arithmetic on two bools",
            hint="use `&`, `|` and `^`, or convert one to an integer with astype()",
        )
    return dtype


def _binary(
    function: BinaryFunction, x: object, y: object, precision: Precision = DEFAULT_PRECISION
) -> Tile:
    left, right = loose_operand(x), loose_operand(y)
    if loose(left, right):
        return evaluate(_ON_NUMBERS[function], left, right)
    if in_double(left, right, precision=precision):
        return LooseFloat.of(current().binary(function, *aligned(float64, left, right)))
    dtype = _arithmetic_dtype(left, right, to_float=function == "div")
    left, right = aligned(dtype, left, right)
    if not dtype.is_float:
        function = SKIPPING_NAN.get(function, function)
    return Tile(current().emit(Binary(function, left, right, *precision.for_dtype(dtype))))


@allowed_in_static_eval
@builtin
def add(
    x: TileLike,
    y: TileLike,
    /,
    *,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """`x + y`. Floats may round with RN, RZ, RM or RP, and float32 may flush subnormals."""
    return _binary("add", x, y, Precision(rounding_mode, flush_to_zero))


@allowed_in_static_eval
@builtin
def sub(
    x: TileLike,
    y: TileLike,
    /,
    *,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """`x - y`, with the options of `add`."""
    return _binary("sub", x, y, Precision(rounding_mode, flush_to_zero))


@allowed_in_static_eval
@builtin
def mul(
    x: TileLike,
    y: TileLike,
    /,
    *,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """`x * y`, with the options of `add`."""
    return _binary("mul", x, y, Precision(rounding_mode, flush_to_zero))


@builtin
def mulhi(x: TileLike, y: TileLike, /) -> Tile:
    """The high half of the full product of two integers, whose low half is `x * y`."""
    left, right = operand(x), operand(y)
    dtype = promote(left, right)
    if not dtype.is_integer:
        raise TileTypeError(f"mulhi() takes integers, not {dtype}")
    return Tile(current().binary("mulhi", *aligned(dtype, left, right)))


@allowed_in_static_eval
@builtin
def truediv(
    x: TileLike,
    y: TileLike,
    /,
    *,
    rounding_mode: RoundingMode | None = None,
    flush_to_zero: bool = False,
) -> Tile:
    """`x / y`. Integers divide as float32, which may also round with FULL or APPROX."""
    return _binary("div", x, y, Precision(rounding_mode, flush_to_zero, DIRECTED + INEXACT))


@allowed_in_static_eval
@builtin
def floordiv(x: TileLike, y: TileLike, /) -> Tile:
    """`x // y`: the quotient, rounded down."""
    return _binary("floordiv", x, y)


def cdiv(x: Any, y: Any, /) -> Any:
    """The quotient, rounded up: how many tiles of `y` elements cover `x`. Works on the host."""
    if type(x) is int and type(y) is int and y > 0:  # `torch.compile` can trace only this path.
        return _ceiling_division(x, y)
    if active_trace.get() is not None:
        return _binary("ceildiv", x, y)
    return _ceiling_division(unwrap_constant(x), unwrap_constant(y))


@allowed_in_static_eval
@builtin
def mod(x: TileLike, y: TileLike, /) -> Tile:
    """`x % y`, which has the sign of `y`, as in Python."""
    return _binary("mod", x, y)


@allowed_in_static_eval
@builtin
def divmod(x: TileLike, y: TileLike, /) -> tuple[Tile, Tile]:
    """`(x // y, x % y)`, for integers."""
    quotient = floordiv(x, y)
    if isinstance(quotient, Tile) and quotient.dtype.is_float:
        raise TileTypeError("divmod() takes integers", hint="use `x // y` and `x % y` on floats")
    return quotient, mod(x, y)


def extremum(function: BinaryFunction, propagate_nan: object) -> BinaryFunction:
    """The IR's name for `min` or `max`, with the treatment of NaN that a call asks for."""
    return KEEPING_NAN[function] if constant_bool(propagate_nan, "`propagate_nan`") else function


@allowed_in_static_eval
@builtin
def minimum(
    x: TileLike, y: TileLike, /, *, flush_to_zero: bool = False, propagate_nan: bool = False
) -> Tile:
    """The lesser of each pair, as `min(x, y)`. A NaN loses, unless `propagate_nan` is set."""
    return _binary(extremum("min", propagate_nan), x, y, Precision(None, flush_to_zero))


@allowed_in_static_eval
@builtin
def maximum(
    x: TileLike, y: TileLike, /, *, flush_to_zero: bool = False, propagate_nan: bool = False
) -> Tile:
    """The greater of each pair, as `max(x, y)`. A NaN loses, unless `propagate_nan` is set."""
    return _binary(extremum("max", propagate_nan), x, y, Precision(None, flush_to_zero))


@allowed_in_static_eval
@builtin
def pow(x: TileLike, y: TileLike, /) -> Tile:
    """`x ** y`. One of them must be a float, unless both are constants."""
    base, exponent = loose_operand(x), loose_operand(y)
    if loose(base, exponent):
        return evaluate(operator.pow, base, exponent)
    if in_double(base, exponent):
        return LooseFloat.of(current().binary("pow", *aligned(float64, base, exponent)))
    dtype = _arithmetic_dtype(base, exponent)
    if not dtype.is_float:
        return Tile(_constant_power(*aligned(dtype, base, exponent)))
    # Half precision cannot hold the exponent, nor the square on the way to a cube.
    working = float32 if dtype.bitwidth < 32 else dtype
    integral = not dtype_of(exponent).is_float
    wide_base, wide_exponent = aligned(
        working, converted(base, dtype), exponent if integral else converted(exponent, dtype)
    )
    power = current().binary("pow", wide_base, wide_exponent)
    if isinstance(exponent, Value) and exponent.dtype.is_integer:
        power = _with_sign_of_odd_powers(power, wide_base, broadcast(exponent, power.shape))
    return Tile(converted(power, dtype))


def _constant_power(base: Value, exponent: Value) -> Value:
    if constant_of(base) is None or constant_of(exponent) is None:
        raise TileTypeError(
            "`**` on two integers needs both to be constants",
            hint="convert the base to a float, or multiply",
        )
    return current().binary("pow", base, exponent)


def _with_sign_of_odd_powers(power: Value, base: Value, exponent: Value) -> Value:
    """A large exponent turns even as it becomes a float, which makes every power positive."""
    trace = current()
    odd = trace.compare("ne", trace.binary("and", exponent, 1), 0)
    negative = trace.binary("and", odd, trace.compare("lt", base, 0.0))
    negated = trace.emit(Unary("neg", trace.emit(Unary("abs", power))))
    return trace.emit(Select(negative, negated, power))


def _change_sign(function: UnaryFunction, x: LooseFloat) -> LooseFloat:
    """Apply `neg` or `abs` to both the rounded and the exact form of `x`. Neither one rounds."""
    return x.rebuild([current().emit(Unary(function, part)) for part in x.flatten()])


def _signed(x: Value) -> Value:
    require_arithmetic(x.dtype)
    return converted(x, int32) if x.dtype.is_bool else x


@allowed_in_static_eval
@builtin
def negative(x: TileLike, /) -> Tile:
    """`-x`. Bools become int32, and unsigned integers wrap."""
    if isinstance(x, LooseFloat):
        return _change_sign("neg", x)
    given = operand(x)
    if not isinstance(given, Value):
        return evaluate(operator.neg, given)
    return Tile(current().emit(Unary("neg", _signed(given))))


@allowed_in_static_eval
@builtin
def positive(x: TileLike, /) -> Tile:
    """`+x`. Bools become int32."""
    if isinstance(x, LooseFloat):
        return x
    given = operand(x)
    return Tile(_signed(given)) if isinstance(given, Value) else evaluate(operator.pos, given)


@builtin
def abs(x: TileLike, /) -> Tile:
    """The magnitude of each element, as `abs(x)`."""
    if isinstance(x, LooseFloat):
        return _change_sign("abs", x)
    given = operand(x)
    if not isinstance(given, Value):
        return evaluate(operator.abs, given)
    require_arithmetic(given.dtype)
    if given.dtype.kind in ("bool", "uint"):
        return Tile(given)
    return Tile(current().emit(Unary("abs", given)))


def _wrapping(function: BinaryFunction, x: Any, y: Any) -> Any:
    dtypes = {as_dtype(item.dtype) for item in (x, y) if isinstance(item, Tile | np.generic)}
    untyped = [item for item in (x, y) if not isinstance(item, Tile | np.generic)]
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    if dtype is None or not dtype.is_integer or any(type(item) is not int for item in untyped):
        raise TileTypeError(
            f"wrapping_{function}() takes integers of one dtype, of which one may be a Python int"
        )
    if active_trace.get() is None:
        return np.dtype(dtype.name).type(represent(_ON_NUMBERS[function](int(x), int(y)), dtype))
    return Tile(current().binary(function, *aligned(dtype, operand(x), operand(y))))


def wrapping_add(x: TileLike, y: TileLike, /) -> Tile:
    """`x + y` in the one integer dtype of both, to which a Python int wraps. Works on the host."""
    return _wrapping("add", x, y)


def wrapping_sub(x: TileLike, y: TileLike, /) -> Tile:
    """`x - y`, by the rules of `wrapping_add`."""
    return _wrapping("sub", x, y)


def wrapping_mul(x: TileLike, y: TileLike, /) -> Tile:
    """`x * y`, by the rules of `wrapping_add`."""
    return _wrapping("mul", x, y)
