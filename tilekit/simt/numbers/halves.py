"""CUDA's functions on floats of 16 bits, which `fp16` and `bf16` give for one dtype each."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.frontend.staging import current, device_only
from tilekit.ir.modes import ExactFunction
from tilekit.ir.ops.arithmetic import Binary
from tilekit.ir.types import DType, float32, int16, uint16
from tilekit.simt.numbers.math_functions import fma
from tilekit.simt.numbers.scalars import Scalar, cast, emitted, thread_builtin

Function = Callable[..., Any]

# To nearest, toward zero, down and up.
_TO_WHOLE: dict[str, Function] = {
    "rn": np.rint,
    "rz": math.trunc,
    "rd": math.floor,
    "ru": math.ceil,
}
_DROPPED_BITS = 0x7FF  # Those of a 64-bit integer that a float64 may have no room for.


def _unfused(function: ExactFunction, x: Scalar, y: Scalar) -> Scalar:
    """An op with an explicit rounding never becomes part of a fused multiply-add."""
    return emitted(Binary(function, x.value, y.value, "rn"))


@device_only
def _rectified(x: Any) -> Any:
    return np.maximum(x, x.dtype(0))


@device_only
def _saturated(x: Any) -> Any:
    return min(x, x.dtype(1)) if x > 0 else x.dtype(0)


# The operands have the dtype of 16 bits.
_FUNCTIONS: dict[str, Function] = {
    **{
        f"h{name}": getattr(operator, name) for name in "abs add sub mul neg eq lt le gt ge".split()
    },
    **{f"h{name}": getattr(math, name) for name in "ceil floor trunc sqrt cos sin tanh".split()},
    **{f"h{name}": getattr(math, name) for name in "exp exp2 log log2 log10 isnan".split()},
    "hdiv": operator.truediv,
    "hfma": fma,
    "hmax": max,
    "hmin": min,
    "hmax_nan": np.maximum,
    "hmin_nan": np.minimum,
    "hrint": np.rint,
    "htanh_approx": math.tanh,
    "hadd_rn": functools.partial(_unfused, "add"),
    "hsub_rn": functools.partial(_unfused, "sub"),
    "hmul_rn": functools.partial(_unfused, "mul"),
}
_INLINED: dict[str, Function] = {
    "hadd_sat": lambda x, y: _saturated(x + y),
    "hsub_sat": lambda x, y: _saturated(x - y),
    "hmul_sat": lambda x, y: _saturated(x * y),
    "hfma_sat": lambda x, y, z: _saturated(fma(x, y, z)),
    "hfma_relu": lambda x, y, z: _rectified(fma(x, y, z)),
    "hrcp": lambda x: x.dtype(1) / x,
    "hrsqrt": lambda x: x.dtype(float32(1) / math.sqrt(float32(x))),
    "hexp10": lambda x: x.dtype(float32(10) ** float32(x)),
    "hisinf": lambda x: np.int32((x == math.inf) - (x == -math.inf)),
    "hne": lambda x, y: (x < y) | (x > y),
    # These are "unordered": a NaN makes them true.
    "hequ": lambda x, y: not (x < y) | (x > y),
    "hneu": lambda x, y: x != y,
    "hltu": lambda x, y: not x >= y,
    "hleu": lambda x, y: not x > y,
    "hgtu": lambda x, y: not x <= y,
    "hgeu": lambda x, y: not x < y,
}


def find_function(name: str, dtype: DType) -> Function | None:
    """The function of this name, such as "hadd", on operands that it converts to `dtype`."""
    if name in _INLINED:
        return _taking(dtype, name, device_only(_INLINED[name]))
    return _taking(dtype, name, _FUNCTIONS[name]) if name in _FUNCTIONS else None


def find_conversion(name: str, source: DType, target: DType, mode: str) -> Function | None:
    """A conversion to or from 16 bits. `mode` is a rounding, or "as" to keep the bits."""
    if mode == "as" and {source, target} & {int16, uint16}:
        return _taking(source, name, functools.partial(Scalar.view, dtype=target))
    if mode not in _TO_WHOLE:
        return None
    convert = _to_integer if target.is_integer else _to_float
    return _taking(source, name, functools.partial(convert, target, mode))


def _taking(dtype: DType, name: str, function: Function) -> Function:
    def call(*operands: object) -> Any:
        numbers = (Scalar(cast(x, dtype, f"an argument of {name}()")) for x in operands)
        return current().call(function, *numbers)

    call.__name__ = call.__qualname__ = name
    return thread_builtin(call)


@device_only
def _to_integer(dtype: Any, mode: str, x: Any) -> Any:
    return dtype(_TO_WHOLE[mode](float32(x)))


@device_only
def _to_float(dtype: Any, mode: str, x: Any) -> Any:
    if x.dtype.is_integer and x.dtype.bitwidth == 64:
        x = _rounded_to_odd(x)
    nearest = dtype(x)
    if mode == "rn" or dtype.bitwidth > 16:
        return nearest
    is_above, is_below = float(nearest) > float(x), float(nearest) < float(x)
    is_outside = is_above if x > 0 else is_below
    is_wrong = is_outside if mode == "rz" else is_above if mode == "rd" else is_below
    neighbour = uint16(nearest.view(uint16) + (-1 if is_outside else 1)).view(dtype)
    return neighbour if is_wrong else nearest


@device_only
def _rounded_to_odd(x: Any) -> Any:
    """A float64 that rounds to 16 bits as the integer `x` does, in every direction."""
    dropped = x & _DROPPED_BITS
    return float((x - dropped) | (_DROPPED_BITS + 1) if dropped and abs(float(x)) >= 2**53 else x)
