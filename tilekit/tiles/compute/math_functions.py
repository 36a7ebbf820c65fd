"""Elementwise math. Integers and bools are computed as float32."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import BinaryFunction, UnaryFunction
from tilekit.ir.ops.arithmetic import Unary
from tilekit.ir.types import DType, float32, float64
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
from tilekit.language.methods import method_of
from tilekit.language.modes import RoundingMode
from tilekit.language.operands import converted, loose_operand, operand
from tilekit.language.promotion import promote
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.compute.arithmetic import truediv

# How Python numbers are evaluated, where that is not by the `math` function of the same name.
_ON_NUMBERS: dict[str, Callable[[Any], Any]] = {
    "exp2": lambda x: 2**x if x < 64 else math.exp2(x),  # A small integer stays one.
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "floor": lambda x: math.floor(x) if math.isfinite(x) else x,
    "ceil": lambda x: math.ceil(x) if math.isfinite(x) else x,
    "trunc": lambda x: math.trunc(x) if math.isfinite(x) else x,
    "rint": lambda x: builtins.round(x) if math.isfinite(x) else x,
}


def _require_float(function: str, dtype: DType) -> None:
    if not dtype.is_float:
        raise TileTypeError(f"{function}() takes floats, not {dtype}")


def _unary(function: UnaryFunction, x: object, precision: Precision = DEFAULT_PRECISION) -> Tile:
    if isinstance(x, LooseFloat) and in_double(x, precision=precision):
        return LooseFloat.of(current().emit(Unary(function, x.exact)))
    given = operand(x, f"the argument of {function}()")
    if not isinstance(given, Value):
        return evaluate(_ON_NUMBERS.get(function) or getattr(math, function), given)
    if function in ("floor", "ceil"):
        _require_float(function, given.dtype)
    require_arithmetic(given.dtype)
    value = given if given.dtype.is_float else converted(given, float32)
    return Tile(current().emit(Unary(function, value, *precision.for_dtype(value.dtype))))


@builtin
def exp(x: TileLike, /, *, rounding_mode: RoundingMode | None = None) -> Tile:
    """e to the power `x`. On float32, `rounding_mode` may be FULL or APPROX.

    The default is FULL, but APPROX for the weights of attention on 16-bit data.
    """
    return _unary("exp", x, Precision(rounding_mode, allowed=INEXACT))


@builtin
def exp2(x: TileLike, /, *, flush_to_zero: bool = False) -> Tile:
    """2 to the power `x`. On float32, flushing subnormals makes it a single instruction."""
    return _unary("exp2", x, Precision(None, flush_to_zero))


@builtin
def expm1(x: TileLike, /) -> Tile:
    """`exp(x) - 1`, accurate near zero too."""
    return _unary("expm1", x)


@builtin
def log1p(x: TileLike, /) -> Tile:
    """`log(1 + x)`, accurate near zero too."""
    return _unary("log1p", x)


@builtin
def erf(x: TileLike, /) -> Tile:
    """The error function."""
    return _unary("erf", x)


@builtin
def sigmoid(x: TileLike, /) -> Tile:
    """`1 / (1 + exp(-x))`. 16-bit floats are computed as float32, and rounded once."""
    given = operand(x, "the argument of sigmoid()")
    if not isinstance(given, Value):
        return evaluate(lambda x: math.exp(min(x, 0)) / (1 + math.exp(-abs(x))), given)
    require_arithmetic(given.dtype)
    if given.dtype is float64 or isinstance(x, LooseFloat):
        return 1 / (1 + exp(-x))
    # A correctly rounded quotient would cost several times as much, and `exp` is not exact anyway.
    divisor = 1 + exp(-Tile(converted(given, float32)))
    result = truediv(1, divisor, rounding_mode=RoundingMode.FULL).value
    return Tile(converted(result, given.dtype) if given.dtype.is_float else result)


@builtin
def log(x: TileLike, /) -> Tile:
    """The natural logarithm."""
    return _unary("log", x)


@builtin
def log2(x: TileLike, /) -> Tile:
    """The logarithm to base 2."""
    return _unary("log2", x)


@builtin
def sqrt(
    x: TileLike, /, *, rounding_mode: RoundingMode | None = None, flush_to_zero: bool = False
) -> Tile:
    """The square root, rounded with RN (the default), RZ, RM, RP or, on float32, APPROX."""
    allowed = (*DIRECTED, RoundingMode.APPROX)
    return _unary("sqrt", x, Precision(rounding_mode, flush_to_zero, allowed))


@builtin
def rsqrt(x: TileLike, /, *, flush_to_zero: bool = False) -> Tile:
    """One over the square root."""
    return _unary("rsqrt", x, Precision(None, flush_to_zero))


@builtin
def sin(x: TileLike, /) -> Tile:
    """The sine of an angle in radians."""
    return _unary("sin", x)


@builtin
def cos(x: TileLike, /) -> Tile:
    """The cosine of an angle in radians."""
    return _unary("cos", x)


@builtin
def tan(x: TileLike, /) -> Tile:
    """The tangent of an angle in radians."""
    return _unary("tan", x)


@builtin
def sinh(x: TileLike, /) -> Tile:
    """The hyperbolic sine."""
    return _unary("sinh", x)


@builtin
def cosh(x: TileLike, /) -> Tile:
    """The hyperbolic cosine."""
    return _unary("cosh", x)


@builtin
def tanh(x: TileLike, /, *, rounding_mode: RoundingMode | None = None) -> Tile:
    """The hyperbolic tangent. On float32, `rounding_mode` may be FULL (the default) or APPROX."""
    return _unary("tanh", x, Precision(rounding_mode, allowed=INEXACT))


@builtin
def floor(x: TileLike, /) -> Tile:
    """Each float rounded down to a whole number, in the same dtype."""
    return _unary("floor", x)


@builtin
def ceil(x: TileLike, /) -> Tile:
    """Each float rounded up to a whole number, in the same dtype."""
    return _unary("ceil", x)


def _whole(function: UnaryFunction, x: TileLike) -> Tile:
    return x if isinstance(x, Tile) and not x.dtype.is_float else _unary(function, x)


@builtin
def trunc(x: TileLike, /) -> Tile:
    """Each element rounded towards zero to a whole number, in the same dtype."""
    return _whole("trunc", x)


@method_of(Tile)
@builtin
def round(x: TileLike, /) -> Tile:
    """Each element rounded to the nearest whole number, ties to even, in the same dtype."""
    return _whole("rint", x)


@builtin
def log10(x: TileLike, /) -> Tile:
    """The logarithm to base 10."""
    return _unary("log10", x)


@builtin
def asin(x: TileLike, /) -> Tile:
    """The inverse sine, in radians."""
    return _unary("asin", x)


@builtin
def acos(x: TileLike, /) -> Tile:
    """The inverse cosine, in radians."""
    return _unary("acos", x)


@builtin
def atan(x: TileLike, /) -> Tile:
    """The inverse tangent, in radians."""
    return _unary("atan", x)


@builtin
def asinh(x: TileLike, /) -> Tile:
    """The inverse hyperbolic sine."""
    return _unary("asinh", x)


@builtin
def acosh(x: TileLike, /) -> Tile:
    """The inverse hyperbolic cosine."""
    return _unary("acosh", x)


@builtin
def atanh(x: TileLike, /) -> Tile:
    """The inverse hyperbolic tangent."""
    return _unary("atanh", x)


def _binary(function: BinaryFunction, x: object, y: object) -> Tile:
    left, right = loose_operand(x), loose_operand(y)
    if loose(left, right):
        return evaluate(getattr(math, function), left, right)
    if in_double(left, right):
        return LooseFloat.of(current().binary(function, *aligned(float64, left, right)))
    dtype = promote(left, right)
    _require_float(function, dtype)
    require_arithmetic(dtype)
    return Tile(current().binary(function, *aligned(dtype, left, right)))


@builtin
def atan2(x1: TileLike, x2: TileLike, /) -> Tile:
    """The angle, from -pi to pi, of the point whose abscissa is `x2` and ordinate `x1`."""
    return _binary("atan2", x1, x2)


@builtin
def hypot(x: TileLike, y: TileLike, /) -> Tile:
    """`sqrt(x * x + y * y)`, without overflow on the way."""
    return _binary("hypot", x, y)


@builtin
def copysign(x: TileLike, y: TileLike, /) -> Tile:
    """The magnitude of `x`, with the sign of `y`."""
    return _binary("copysign", x, y)
