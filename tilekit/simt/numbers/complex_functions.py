"""The `cmath` module, and NumPy's functions on complex numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from math import atan2, isfinite, isinf, isnan
from typing import Any

import numpy as np

from tilekit.frontend.staging import current, device_only
from tilekit.simt.numbers import complex_formulas as formulas
from tilekit.simt.numbers.complexes import Complex, as_complex, in_common_dtype


@device_only
def _turned(function: Any, z: Any) -> Any:
    """`-i * function(i * z)`, which makes a circular function of a hyperbolic one."""
    result = function(complex(-z.imag, z.real))
    return complex(result.imag, -result.real)


@device_only
def _in_double(function: Any, z: Any) -> Any:
    return z.dtype(function(np.complex128(z)))


@device_only
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    tolerance = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or not cmath.isinf(a) and not cmath.isinf(b) and abs(a - b) <= tolerance


@device_only
def _precedes(x: Any, y: Any) -> Any:
    """NumPy orders complex numbers by their real parts, and then by their imaginary ones."""
    is_ordered = not isnan(x.imag) and not isnan(y.imag)
    return x.real < y.real and is_ordered or x.real == y.real and x.imag < y.imag


@device_only
def _expm1(z: Any) -> Any:
    x, y = z.real, z.imag
    half_sine = math.sin(y / 2)
    return z.dtype(math.expm1(x) * math.cos(y) - 2 * half_sine**2, math.exp(x) * math.sin(y))


_tanh_of_any, _asinh_of_any, _atanh_of_any = (
    functools.partial(_in_double, function)
    for function in (formulas.tanh, formulas.asinh, formulas.atanh)
)

_OF_CMATH: dict[str, Any] = {
    "exp": formulas.exp,
    "log": formulas.log,
    "log10": device_only(lambda z: formulas.log_in_base(z, 10.0)),
    "sqrt": formulas.sqrt,
    "sinh": formulas.sinh,
    "cosh": formulas.cosh,
    "tanh": _tanh_of_any,
    "asinh": _asinh_of_any,
    "acosh": functools.partial(_in_double, formulas.acosh),
    "atanh": _atanh_of_any,
    "sin": functools.partial(_turned, formulas.sinh),
    "cos": device_only(lambda z: formulas.cosh(complex(-z.imag, z.real))),
    "tan": functools.partial(_turned, _tanh_of_any),
    "asin": functools.partial(_turned, _asinh_of_any),
    "acos": functools.partial(_in_double, formulas.acos),
    "atan": functools.partial(_turned, _atanh_of_any),
    "isnan": device_only(lambda z: isnan(z.real) | isnan(z.imag)),
    "isinf": device_only(lambda z: isinf(z.real) | isinf(z.imag)),
    "isfinite": device_only(lambda z: isfinite(z.real) & isfinite(z.imag)),
}
_ONLY_IN_CMATH: dict[Any, Any] = {
    cmath.phase: lambda z: atan2(z.imag, z.real),
    cmath.polar: lambda z: (abs(z), atan2(z.imag, z.real)),
}
_ONLY_IN_NUMPY: dict[Any, Any] = {
    np.exp2: lambda z: formulas.exp(z * z.real.dtype(math.log(2))),
    np.expm1: lambda z: _expm1(z),
    np.log2: lambda z: formulas.log_in_base(z, 2.0),
    np.log1p: lambda z: formulas.log(z + z.dtype(1)),
    np.square: lambda z: z * z,
    np.reciprocal: lambda z: z.dtype(1) / z,
    np.conjugate: lambda z: z.conjugate(),
    np.rint: lambda z: complex(np.rint(z.real), np.rint(z.imag)),
    np.sign: lambda z: z / abs(z) if z else z,
    np.less: lambda x, y: _precedes(x, y),
    np.greater: lambda x, y: _precedes(y, x),
    np.less_equal: lambda x, y: _precedes(x, y) or x == y,
    np.greater_equal: lambda x, y: _precedes(y, x) or x == y,
    np.maximum: lambda x, y: x if cmath.isnan(x) or np.greater_equal(x, y) else y,
    np.minimum: lambda x, y: x if cmath.isnan(x) or np.less_equal(x, y) else y,
    np.fmax: lambda x, y: x if cmath.isnan(y) or np.greater_equal(x, y) else y,
    np.fmin: lambda x, y: x if cmath.isnan(y) or np.less_equal(x, y) else y,
    np.logical_and: lambda x, y: bool(x) & bool(y),
    np.logical_or: lambda x, y: bool(x) | bool(y),
    np.logical_xor: lambda x, y: bool(x) ^ bool(y),
    np.logical_not: lambda z: not z,
}


def _of_any_number(function: Any) -> Callable[..., Any]:
    """A function of `cmath` takes real numbers too."""
    return lambda *numbers: current().call(function, *map(as_complex, numbers))


@device_only
def _angle(z: Any, deg: Any = False) -> Any:
    return math.degrees(cmath.phase(z)) if deg else cmath.phase(z)


def _as_it_is(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: current().call(function, *args, **kwargs)


Complex.meanings |= {
    getattr(np, name.replace("a", "arc", 1) if name[0] == "a" else name): in_common_dtype(function)
    for name, function in _OF_CMATH.items()
}
Complex.meanings |= {ufunc: in_common_dtype(device_only(f)) for ufunc, f in _ONLY_IN_NUMPY.items()}

OVERRIDES: dict[Any, Callable[..., Any]] = {
    **{getattr(cmath, name): _of_any_number(function) for name, function in _OF_CMATH.items()},
    **{function: _of_any_number(device_only(f)) for function, f in _ONLY_IN_CMATH.items()},
    cmath.rect: _as_it_is(formulas.rect),
    cmath.isclose: _as_it_is(_is_close),
    np.angle: _as_it_is(_angle),
    np.real: _as_it_is(device_only(lambda z: z.real)),
    np.imag: _as_it_is(device_only(lambda z: z.imag)),
}
