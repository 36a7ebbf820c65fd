"""Complex numbers and their operators.

A real operand becomes a complex number first, so zeros get the signs that they get in NumPy.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

from tilekit.frontend.staging import current, device_only
from tilekit.frontend.values.strings import Field, FormattedString
from tilekit.ir.core import Value
from tilekit.ir.types import DType, bool_, float64
from tilekit.language.arguments import unwrap_constant
from tilekit.language.elementwise import select
from tilekit.language.operands import converted
from tilekit.language.tile import Tile
from tilekit.signature.elements import RowDType, complex64, complex128
from tilekit.simt.numbers.arithmetic import LARGEST_PRODUCT, as_float, unary
from tilekit.simt.numbers.compounds import UFUNCS, Compound, convert, row_dtype_of
from tilekit.simt.numbers.scalars import (
    Scalar,
    cast,
    is_real,
    placeholder,
    promote,
    without_ops,
)


class Complex(Compound, kind="complex"):
    """A complex64 or a complex128."""

    @property
    def real(self) -> Scalar:
        return Scalar(self.parts[0])

    @property
    def imag(self) -> Scalar:
        return Scalar(self.parts[1])

    def conjugate(self) -> Complex:
        return self.rebuild([self.parts[0], unary("neg", self.parts[1])])

    def truth(self) -> Value:
        return current().binary("or", *(converted(part, bool_) for part in self.parts))

    def text(self, spec: str) -> FormattedString:
        parts = Field(self.real, spec), Field(self.imag, f"+{spec.lstrip('+- ')}"), "j"
        return FormattedString(parts if spec else ("(", *parts, ")"))

    @classmethod
    def converted(cls, x: object, dtype: RowDType) -> Self | None:
        if not isinstance(x, Complex) and not is_real(x):
            return None
        parts = (x.real, x.imag) if isinstance(x, Complex) else (x, 0)
        return cls(dtype, (cast(part, dtype.part) for part in parts))

    @classmethod
    def common_dtype(cls, values: Sequence[object]) -> RowDType | None:
        parts = []
        for x in values:
            if is_real(x):
                parts.append(without_ops(x))
            elif (dtype := row_dtype_of(x)) and dtype.kind == "complex":
                parts.append(placeholder(dtype.part))
            else:
                return None
        return complex128 if as_float(promote(*parts)) is float64 else complex64


def make_complex(*arguments: Any) -> Any:
    """Python's `complex`. Two float32 make a complex64."""
    if all(type(each) in (bool, int, float, complex, str) for each in arguments):
        return complex(*arguments)
    return construct(Complex.common_dtype(arguments), *arguments)


def construct(dtype: DType | None, real: object = 0, imag: object = None, /) -> Complex:
    """A call of a complex dtype, with a number or with its two parts."""
    x = as_complex(real, dtype)
    if imag is None:
        return x
    parts = {"the real part": real, "the imaginary part": imag}
    return x.rebuild([cast(part, x.dtype.part, name) for name, part in parts.items()])


def as_complex(x: object, dtype: DType | None = None) -> Complex:
    result = convert(x, dtype or Complex.common_dtype([x]) or complex128)
    assert isinstance(result, Complex)
    return result


def in_common_dtype(function: Callable[..., Any]) -> Callable[..., Any]:
    """Call `function` with its operands as complex numbers of one dtype."""

    def meaning(*operands: object) -> Any:
        if (dtype := Complex.common_dtype(operands)) is None:
            return NotImplemented
        return current().call(function, *(convert(x, dtype) for x in operands))

    return meaning


def _of(real: Tile, imag: Tile) -> Complex:
    return Complex(complex128 if real.dtype is float64 else complex64, [real.value, imag.value])


def _add(x: Complex, y: Complex) -> Complex:
    return _of(x.real + y.real, x.imag + y.imag)


def _subtract(x: Complex, y: Complex) -> Complex:
    return _of(x.real - y.real, x.imag - y.imag)


def _multiply(x: Complex, y: Complex) -> Complex:
    if x.flatten() == y.flatten():  # The two equal products of a square need one multiplication.
        return _of(x.real * x.real - x.imag * x.imag, (x.real * x.imag) * x.real.dtype(2))
    return _of(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _divide(x: Complex, y: Complex) -> Complex:
    """Smith's method: scaling by the larger part of `y` keeps its square from overflowing."""
    is_flat = (abs(y.real) >= abs(y.imag)).value

    def pick(if_flat: Tile, if_steep: Tile) -> Scalar:
        return Scalar(select(is_flat, if_flat.value, if_steep.value))

    large, small = pick(y.real, y.imag), pick(y.imag, y.real)
    first, second = pick(x.real, x.imag), pick(x.imag, x.real)
    # A divisor of zero then gives infinities, as in NumPy.
    ratio = Scalar(select((large != 0).value, (small / large).value, abs(small).value))
    divisor = large + small * ratio
    imag = pick(second - first * ratio, first * ratio - second)
    return _of((first + second * ratio) / divisor, imag / divisor)


def _equal(x: Complex, y: Complex) -> Tile:
    return (x.real == y.real) & (x.imag == y.imag)


def _power(x: object, y: object) -> Any:
    if (dtype := Complex.common_dtype([x, y])) is None:
        return NotImplemented
    base, known = as_complex(x, dtype), unwrap_constant(y)
    if not isinstance(known, int | float) or known % 1 or abs(known) > LARGEST_PRODUCT:
        return current().call(_any_power, base, convert(y, dtype))
    result = one = as_complex(1, dtype)
    for position, bit in enumerate(f"{abs(int(known)):b}".lstrip("0")):
        result = _multiply(result, result) if position else base
        result = _multiply(result, base) if position and bit == "1" else result
    return _divide(one, result) if known < 0 else result


@device_only
def _any_power(x: Any, y: Any) -> Any:
    if y.imag == 0 and y.real == math.floor(y.real) and abs(y.real) <= LARGEST_PRODUCT:
        result, count = x.dtype(1), int(abs(y.real))
        while count:
            if count & 1:
                result *= x
            x, count = x * x, count >> 1
        return x.dtype(1) / result if y.real < 0 else result
    if not x:
        return x.dtype(0) if y.real > 0 else x.dtype(math.nan, math.nan)
    radius, angle = abs(x), math.atan2(x.imag, x.real)
    length, phase = radius**y.real, angle * y.real
    if y.imag:
        length /= math.exp(angle * y.imag)
        phase += y.imag * math.log(radius)
    return complex(length * math.cos(phase), length * math.sin(phase))


def _absolute(x: Complex) -> Scalar:
    return Scalar(current().binary("hypot", *x.parts))


Complex.meanings |= {
    operator.add: in_common_dtype(_add),
    operator.sub: in_common_dtype(_subtract),
    operator.mul: in_common_dtype(_multiply),
    operator.truediv: in_common_dtype(_divide),
    operator.eq: in_common_dtype(_equal),
    operator.ne: in_common_dtype(device_only(lambda x, y: not x == y)),
    operator.pow: _power,
    operator.pos: lambda x: x,
    operator.neg: lambda x: _of(-x.real, -x.imag),
    operator.abs: _absolute,
    abs: _absolute,
}
Complex.meanings |= {
    ufunc: Complex.meanings[function]
    for function, ufunc in UFUNCS.items()
    if function in Complex.meanings
}

OVERRIDES: dict[Any, Callable[..., Any]] = {complex: make_complex}
