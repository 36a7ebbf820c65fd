"""What the elementwise functions give on known numbers.

Only functions with one right answer are here. The last bit of a transcendental function depends on
the target's library, so those are left for run time.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from tilekit.ir.numerics import cast, encode, represent
from tilekit.ir.ops.arithmetic import Number
from tilekit.ir.types import DType, uint8

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def evaluate(function: str, dtype: DType, *operands: Number) -> Number | None:
    """The result of a `Unary` or `Binary` with the default rounding, or None if it is unknown."""
    if dtype.is_float:
        return _evaluate_float(function, dtype, *operands)
    if dtype.is_bool:
        return not operands[0] if function == "not" else bool(evaluate(function, uint8, *operands))
    if function in _INTEGER:
        return represent(_INTEGER[function](*operands), dtype)
    return represent(_WIDTH_DEPENDENT[function](dtype, *map(int, operands)), dtype)


def _power(dtype: DType, base: int, exponent: int) -> int:
    if exponent < 0:
        return base ** (exponent % 2) if abs(base) == 1 else 0
    return pow(base, exponent, 1 << dtype.bitwidth)


def _toward_zero(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else 0


def _shift_count(dtype: DType, count: int) -> int:
    return min(encode(count, dtype), dtype.bitwidth)


_INTEGER: dict[str, Callable[..., int]] = {
    "neg": operator.neg,
    "not": operator.invert,
    "abs": abs,
    "ffs": lambda x: (x & -x).bit_length(),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": lambda x, y: x // y if y else 0,
    "ceildiv": lambda x, y: -(-x // y) if y else 0,
    "mod": lambda x, y: x % y if y else 0,
    "truncdiv": _toward_zero,
    "truncmod": lambda x, y: x - y * _toward_zero(x, y) if y else 0,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    **dict.fromkeys(("min", "min_nan"), min),
    **dict.fromkeys(("max", "max_nan"), max),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), int),
}
_WIDTH_DEPENDENT: dict[str, Callable[..., int]] = {
    "popc": lambda dtype, x: encode(x, dtype).bit_count(),
    "clz": lambda dtype, x: dtype.bitwidth - encode(x, dtype).bit_length(),
    "brev": lambda dtype, x: int(f"{encode(x, dtype):0{dtype.bitwidth}b}"[::-1], 2),
    "shl": lambda dtype, x, y: x << _shift_count(dtype, y),
    "shr": lambda dtype, x, y: x >> _shift_count(dtype, y),
    "mulhi": lambda dtype, x, y: x * y >> dtype.bitwidth,
    "pow": _power,
}


def _evaluate_float(function: str, dtype: DType, *operands: float) -> Number | None:
    if function in ("floordiv", "ceildiv"):
        return evaluate(function.removesuffix("div"), dtype, cast(_divide(*operands), dtype))
    # float64 has over twice the digits of the other formats, so rounding twice does no harm.
    return cast(_FLOAT[function](*operands), dtype) if function in _FLOAT else None


def _divide(x: float, y: float) -> float:
    return x / y if y else x * math.copysign(math.inf, y)


def _modulo(x: float, y: float) -> float:
    return x % y if y else math.nan


def _to_whole(rounder: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounder(x), x) if math.isfinite(x) else x


def _extreme(choose: Callable[..., float], *, skips_nan: bool) -> Callable[[float, float], float]:
    def extreme(x: float, y: float) -> float:
        if math.isnan(x) or math.isnan(y):
            return y if math.isnan(x) == skips_nan else x
        return choose(x, y, key=lambda number: (number, math.copysign(1, number)))

    return extreme


_FLOAT: dict[str, Callable[..., float]] = {
    "neg": operator.neg,
    "abs": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "floor": _to_whole(math.floor),
    "ceil": _to_whole(math.ceil),
    "trunc": _to_whole(math.trunc),
    "rint": _to_whole(round),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "mod": _modulo,
    "copysign": math.copysign,
    "min": _extreme(min, skips_nan=True),
    "max": _extreme(max, skips_nan=True),
    "min_nan": _extreme(min, skips_nan=False),
    "max_nan": _extreme(max, skips_nan=False),
}
