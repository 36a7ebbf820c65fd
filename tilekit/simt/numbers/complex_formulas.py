"""The elementary functions of a complex number, written in the thread language.

The formulas are Kahan's, from "Branch Cuts for Complex Elementary Functions". Infinities, NaNs and
the signs of zeros follow `cmath`, but where that would raise, the result is an infinity or a NaN.
`tanh` and the inverse functions take only a complex128.
"""

from __future__ import annotations

import math
from math import atan2, copysign, hypot, inf, isfinite, isinf, isnan, nan
from typing import Any

import numpy as np

from tilekit.frontend.staging import device_only

_TINY, _SMALL_ROOT = 2.0**-100, 2.0**-50  # Numbers below the first are scaled up by its inverse.
_LARGE = 2.0**100  # Beside it, 1 vanishes. Its square would overflow a float32.
_LARGE_EXPONENT = 80.0  # `exp` of more than this comes close to overflowing a float32.
_LOG_2 = math.log(2)


@device_only
def exp(z: Any) -> Any:
    x, y, part = z.real, z.imag, z.real.dtype
    if y == 0:
        return complex(math.exp(x), y)
    if isinf(x) and not isfinite(y):
        return z.dtype(inf, nan) if x > 0 else z.dtype(0)
    # The result may fit even though `exp(x)` does not, so that comes in two factors.
    is_large = x > _LARGE_EXPONENT
    first = math.exp(x * part(0.5) if is_large else x)
    second = first if is_large else part(1)
    return complex(first * math.cos(y) * second, first * math.sin(y) * second)


@device_only
def log(z: Any, base: Any = None) -> Any:
    if base is None:
        return complex(_log_of_length(abs(z.real), abs(z.imag)), atan2(z.imag, z.real))
    # The quotient can cancel, which would show the rounding of complex64 logarithms.
    return (z * base).dtype(log(np.complex128(z)) / log(np.complex128(base)))


@device_only
def _log_of_length(x: Any, y: Any) -> Any:
    part, large, small = x.dtype, max(x, y), min(x, y)
    scale, offset = part(1), part(0)
    if large > _LARGE:
        scale, offset = part(0.5), part(_LOG_2)
    elif large < _TINY:
        scale, offset = part(1 / _TINY), part(math.log(_TINY))
    length = hypot(x * scale, y * scale)
    if offset == 0 and 0.75 < length < 1.75:  # Rounding the length would lose most of the result.
        return math.log1p((large - part(1)) * (large + part(1)) + small * small) * part(0.5)
    return math.log(length) + offset


@device_only
def log_in_base(z: Any, base: float) -> Any:
    natural = log(np.complex128(z))
    return z.dtype(natural.real / math.log(base), natural.imag / math.log(base))


@device_only
def sqrt(z: Any) -> Any:
    part, x, y = z.real.dtype, abs(z.real), abs(z.imag)
    if isinf(y) or not z:
        return complex(y, z.imag)
    is_tiny = x < _TINY and y < _TINY
    before = part(0.5 / _TINY if is_tiny else 0.125)
    after = part(_SMALL_ROOT if is_tiny else 2.0)
    large = math.sqrt(x * before + hypot(x * before, y * before)) * after
    small = y / (large + large)
    if z.real >= 0:
        return complex(large, copysign(small, z.imag))
    return complex(small, _with_sign(large, z.imag))


@device_only
def _with_sign(size: Any, sign: Any) -> Any:
    """`copysign`, except that a NaN counts as positive."""
    return size if isnan(sign) else copysign(size, sign)


@device_only
def _hyperbolic(x: Any) -> Any:
    """`sinh(x)` and `cosh(x)`, over a common factor that keeps them from overflowing."""
    if abs(x) > _LARGE_EXPONENT:
        root = math.exp(abs(x) * x.dtype(0.5))
        return copysign(root, x), root, root * x.dtype(0.5)
    return math.sinh(x), math.cosh(x), x.dtype(1)


@device_only
def sinh(z: Any) -> Any:
    x, y = z.real, z.imag
    if not isfinite(y) and (x == 0 or isinf(x)):
        return z.dtype(abs(x), nan)
    odd, even, factor = _hyperbolic(x)
    return complex(math.cos(y) * odd * factor, math.sin(y) * even * factor if y else y)


@device_only
def cosh(z: Any) -> Any:
    x, y = z.real, z.imag
    if not isfinite(y) and isinf(x):
        return z.dtype(inf, nan)
    if not isfinite(y) and x == 0 or isnan(x) and y == 0:
        return z.dtype(nan, 0)
    odd, even, factor = _hyperbolic(x)
    imag = math.sin(y) * odd * factor if y else y * copysign(x.dtype(1), x)
    return complex(math.cos(y) * even * factor, imag)


@device_only
def tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    if isinf(x) and not isfinite(y):
        return complex(copysign(1.0, x), 0.0)
    if y == 0:
        return complex(math.tanh(x), y)
    tanh_x, tan_y, sech_x = math.tanh(x), math.tan(y), 1 / math.cosh(x)
    divisor = 1 + (tanh_x * tan_y) * (tanh_x * tan_y)
    return complex(tanh_x * (1 + tan_y * tan_y) / divisor, tan_y / divisor * sech_x * sech_x)


@device_only
def _is_large(z: Any) -> Any:
    return abs(z.real) > _LARGE or abs(z.imag) > _LARGE


@device_only
def _log_of_twice(z: Any) -> Any:
    return math.log(hypot(z.real / 2, z.imag / 2)) + 2 * _LOG_2


@device_only
def acos(z: Any) -> Any:
    x, y = z.real, z.imag
    if _is_large(z):
        return complex(atan2(abs(y), x), _with_sign(_log_of_twice(z), -y))
    if x == 0 and isnan(y):
        return complex(math.pi / 2, y)
    below, above = sqrt(complex(1 - x, -y)), sqrt(complex(1 + x, y))
    imag = math.asinh(above.real * below.imag - above.imag * below.real)
    return complex(2 * atan2(below.real, above.real), imag)


@device_only
def acosh(z: Any) -> Any:
    angle = acos(z)
    return complex(abs(angle.imag), nan if isnan(z.imag) else copysign(angle.real, z.imag))


@device_only
def asinh(z: Any) -> Any:
    x, y = z.real, z.imag
    if _is_large(z):
        return complex(_with_sign(_log_of_twice(z), x), atan2(y, abs(x)))
    if isnan(x) and y == 0:
        return z
    above, below = sqrt(complex(1 + y, -x)), sqrt(complex(1 - y, x))
    real = math.asinh(above.real * below.imag - below.real * above.imag)
    return complex(real, atan2(y, above.real * below.real - above.imag * below.imag))


@device_only
def atanh(z: Any) -> Any:
    x, y = abs(z.real), abs(z.imag)
    if _is_large(z):
        half_length = hypot(x / 2, y / 2)
        real = 0.0 if isinf(half_length) else x / 4 / half_length / half_length
        imag = y if isnan(y) else math.pi / 2
    elif x == 1 and y < _TINY:
        real, imag = (_LOG_2 - math.log(y)) / 2, math.pi / 4 if y else y
    else:
        real = math.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4 if x else x
        imag = atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return complex(_with_sign(real, z.real), copysign(imag, z.imag))


@device_only
def rect(radius: Any, angle: Any) -> Any:
    point: Any = complex(radius, angle)
    radius, angle = point.real, point.imag
    if not isfinite(angle) and (radius == 0 or isinf(radius)):
        return point.dtype(inf, nan) if radius else point.dtype(0)
    if angle == 0:
        return point.dtype(radius, 0 if isnan(radius) else angle * copysign(1.0, radius))
    return complex(radius * math.cos(angle), radius * math.sin(angle))
