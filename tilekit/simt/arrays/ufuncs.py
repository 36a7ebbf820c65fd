"""NumPy's universal functions: on numbers and on arrays, and the operators of arrays."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current, device_only
from tilekit.ir.core import Value
from tilekit.ir.modes import KEEPING_NAN, BinaryFunction
from tilekit.ir.types import DType, bool_, float32, uint64
from tilekit.language.elementwise import loose, select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted
from tilekit.language.promotion import Operand
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.assignment import assign_each
from tilekit.simt.arrays.indexing import is_host_array, writable
from tilekit.simt.arrays.library import as_operand
from tilekit.simt.arrays.new_arrays import map_elements
from tilekit.simt.numbers import arithmetic, math_functions
from tilekit.simt.numbers.arithmetic import Function, as_float, binary, extreme, folding, unary
from tilekit.simt.numbers.compounds import UFUNCS, class_among, dispatching
from tilekit.simt.numbers.scalars import (
    Scalar,
    cast,
    dtype_of,
    element_dtype,
    numpy_dtype,
    operand,
    typed,
)

_PYTHON = arithmetic.OVERRIDES | math_functions.OVERRIDES

_SAME_NAME = """
    ceil copysign cos cosh cbrt degrees exp exp2 expm1 fabs floor fmod hypot isfinite isinf isnan
    ldexp log log10 log1p log2 nextafter radians sin sinh sqrt tan tanh trunc
""".split()
_INVERSES = "cos cosh sin sinh tan tan2 tanh".split()

_EQUIVALENTS: dict[np.ufunc, Function] = {
    **{getattr(np, name): getattr(math, name) for name in _SAME_NAME},
    **{getattr(np, f"arc{name}"): getattr(math, f"a{name}") for name in _INVERSES},
    np.deg2rad: math.radians,
    np.rad2deg: math.degrees,
    np.absolute: abs,
    np.fmin: min,
    np.fmax: max,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: operator.invert,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}


def _logical(function: BinaryFunction, x: object, y: object) -> Scalar:
    return Scalar(binary(function, bool_, cast(x, bool_), cast(y, bool_)))


def _sign(number: object) -> Scalar:
    trace, x = current(), typed(number)
    sign = select(trace.compare("gt", x, 0), cast(1, x.dtype), x)
    if x.dtype.is_float or x.dtype.is_signed:
        sign = select(trace.compare("lt", x, 0), cast(-1, x.dtype), sign)
    return Scalar(sign)


def _round_to_even(number: object) -> Scalar:
    x = typed(number)
    return Scalar(unary("rint", cast(number, as_float(x.dtype))))


def _keeping_nan(ufunc: np.ufunc, function: BinaryFunction) -> Function:
    def on_values(x: Operand, y: Operand) -> Value:
        has_floats = any(dtype_of(each).is_float for each in (x, y))
        return extreme(KEEPING_NAN[function] if has_floats else function, x, y)

    return folding(lambda x, y: ufunc(x, y).item(), on_values)


def _to_whole(function: Function, x: object) -> Any:
    """Round to a whole number. An integer is left alone, since float64 might lose its digits."""
    return x if isinstance(x, Scalar) and not x.dtype.is_float else function(x)


def _truncated_remainder(x: object, y: object) -> Any:
    if not isinstance(x, Scalar) or not isinstance(y, Scalar) or x.dtype.is_float:
        return _PYTHON[math.fmod](x, y)
    trace = current()
    floored = trace.binary("mod", x.value, y.value)
    signs_differ = trace.binary("xor", *(trace.compare("lt", each.value, 0) for each in (x, y)))
    overshoots = trace.binary("and", signs_differ, trace.compare("ne", floored, 0))
    return Scalar(select(overshoots, trace.binary("sub", floored, y.value), floored))


@device_only
def _gcd(x: Any, y: Any) -> Any:
    while y:
        x, y = y, x % y
    return abs(x)


@device_only
def _log_of_sum(x: Any, y: Any, exp: Any, scale: Any) -> Any:
    """Infinities of one sign have no difference, so equal operands count as zero apart."""
    return np.maximum(x, y) + math.log1p(exp(0 if x == y else -abs(x - y))) * scale


_WRITTEN_AS_KERNELS: dict[np.ufunc, Function] = {
    np.reciprocal: lambda x: 1 / x,
    np.signbit: lambda x: math.copysign(1.0, x) < 0,
    np.float_power: lambda x, y: x**y,
    np.heaviside: lambda x, at_zero: at_zero if x == 0 else x > 0 if x == x else x,
    np.gcd: lambda x, y: _gcd(x, y),
    np.lcm: lambda x, y: abs(x // _gcd(x, y) * y) if x else x,
    np.logaddexp: lambda x, y: _log_of_sum(x, y, math.exp, 1),
    np.logaddexp2: lambda x, y: _log_of_sum(x, y, math.exp2, 1 / math.log(2)),
}


def _inline(function: Function, *numbers: object) -> Any:
    return current().call(device_only(function), *numbers)


_ON_NUMBERS: dict[np.ufunc, Function] = {
    **{ufunc: _PYTHON[function] for ufunc, function in _EQUIVALENTS.items()},
    **{ufunc: functools.partial(_inline, f) for ufunc, f in _WRITTEN_AS_KERNELS.items()},
    np.ceil: functools.partial(_to_whole, _PYTHON[math.ceil]),
    np.floor: functools.partial(_to_whole, _PYTHON[math.floor]),
    np.trunc: functools.partial(_to_whole, _PYTHON[math.trunc]),
    np.fmod: _truncated_remainder,
    np.minimum: _keeping_nan(np.minimum, "min"),
    np.maximum: _keeping_nan(np.maximum, "max"),
    np.logical_and: functools.partial(_logical, "and"),
    np.logical_or: functools.partial(_logical, "or"),
    np.logical_xor: functools.partial(_logical, "xor"),
    np.logical_not: _PYTHON[operator.not_],
    np.square: lambda x: _PYTHON[operator.mul](x, x),
    np.sign: _sign,
    np.conjugate: lambda x: x,
    np.rint: _round_to_even,
}


@functools.cache
def _loop(ufunc: np.ufunc, given: tuple[DType, ...]) -> list[DType]:
    """The dtypes of the operands and the result, in the first of NumPy's loops that fits.

    As in Numba, there are no float16 loops, and an integer fits any float that stands beside it.
    """
    has_float = any(dtype.is_float for dtype in given)

    def fits(dtype: DType, code: str) -> bool:
        if has_float and dtype.is_integer and code in "fd":
            return True
        return np.can_cast(numpy_dtype(float32 if _is_small_float(dtype) else dtype), code)

    for loop in ufunc.types:
        codes = loop.replace("->", "")
        if set(codes) <= set("?bBhHiIlLqQfd") and all(map(fits, given, codes)):
            return [element_dtype(np.dtype(code)) for code in codes]
    raise TileTypeError(f"{ufunc.__name__}() does not take {' and '.join(map(str, given))}")


def _is_small_float(dtype: DType) -> bool:
    return dtype.is_float and (dtype.bitwidth < 32 or not dtype.arithmetic)


def _on_numbers(ufunc: np.ufunc, *numbers: object) -> Any:
    """Unlike an operator, a ufunc does not widen integers: two uint8 give a uint8."""
    if class_among(numbers):
        return dispatching(ufunc)(*numbers)
    given = [operand(number) for number in numbers]
    if loose(*given):
        return _ON_NUMBERS[ufunc](*given)
    dtypes = list(map(dtype_of, given))
    if uint64 in dtypes:
        dtypes = [uint64 if type(x) is int and x >= 0 else dtype_of(x) for x in given]
    *inputs, output = _loop(ufunc, tuple(dtypes))
    result = _ON_NUMBERS[ufunc](*(Scalar(converted(*pair)) for pair in zip(given, inputs)))
    floats = {dtype for dtype in dtypes if dtype.is_float}
    if output is float32 and len(floats) == 1 and (only := floats.pop()).arithmetic:
        output = only  # Floats of 16 bits keep their dtype.
    return Scalar(cast(result, output))


def _apply(ufunc: np.ufunc, *arguments: object, out: object = None) -> Any:
    inputs, outputs = arguments[: ufunc.nin], arguments[ufunc.nin :]
    if out is not None:
        outputs += out if isinstance(out, tuple) else (out,)
    if len(inputs) < ufunc.nin or len(outputs) > 1:
        message = f"{ufunc.__name__}() takes {ufunc.nin} operands, and then optionally an array"
        raise TileTypeError(message)
    if outputs:
        function = functools.partial(_on_numbers, ufunc)
        assign_each(writable(outputs[0]), function, *map(as_operand, inputs))
        return outputs[0]
    return map_elements(functools.partial(_on_numbers, ufunc), *inputs)


_OF_OPERATORS: dict[Any, np.ufunc] = {
    **{f: ufunc for ufunc, f in _EQUIVALENTS.items() if f.__module__ == "_operator"},
    **UFUNCS,
}


def also_on_arrays(function: Any, on_numbers: Function) -> Function:
    """The meaning of an operator, which is its ufunc's if an operand is an array."""
    if (ufunc := _OF_OPERATORS.get(function)) is None:
        return on_numbers

    def meaning(*operands: object) -> Any:
        has_arrays = any(isinstance(x, Array) or is_host_array(x) for x in operands)
        return _apply(ufunc, *operands) if has_arrays else on_numbers(*operands)

    return meaning


@method_of(Array, "updated")
def _updated(array: Array, function: Function, operand: object) -> Any:
    """`array += operand` and its kin change the elements, as in NumPy."""
    if function not in _OF_OPERATORS:
        return NotImplemented
    return _apply(_OF_OPERATORS[function], array, operand, out=array)


OVERRIDES: dict[Any, Function] = {ufunc: functools.partial(_apply, ufunc) for ufunc in _ON_NUMBERS}
