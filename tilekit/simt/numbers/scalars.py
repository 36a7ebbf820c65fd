"""The numbers that a thread computes with, and Numba's rules for their dtypes.

Integer arithmetic is done in 64 bits, and an integer that meets a float widens it until it fits.
A Python float is a float64 and a Python int an int64, except that uint64 stays unsigned beside one
that is not negative.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.frontend.values.optionals import unwrapped
from tilekit.ir.core import Op, Value
from tilekit.ir.ops.arithmetic import Constant, Unary, constant_of
from tilekit.ir.types import (
    DTYPES,
    DType,
    TileType,
    bool_,
    float32,
    float64,
    int32,
    int64,
    uint16,
    uint64,
)
from tilekit.language import operands
from tilekit.language.arguments import describe
from tilekit.language.operands import converted, reinterpreted
from tilekit.language.promotion import Operand, default_dtype
from tilekit.language.tile import Tile
from tilekit.runtime.arguments.array_view import is_native
from tilekit.signature.dtypes import as_dtype, find_dtype, numpy_type
from tilekit.signature.elements import CompoundDType, complex64, complex128, find_element

P = ParamSpec("P")
R = TypeVar("R")


class Scalar(Tile):
    """A number of which each thread has its own."""

    def __repr__(self) -> str:
        return f"<{self.dtype}{'' if self.constant is None else f' = {self.constant}'}>"

    def __iter__(self) -> NoReturn:
        raise TileTypeError(f"{describe(self)} cannot be iterated or unpacked")

    @property
    def real(self) -> Scalar:
        return self

    @property
    def imag(self) -> Scalar:
        return Scalar(converted(0, self.dtype))

    def conjugate(self) -> Scalar:
        return self

    def view(self, dtype: Any) -> Scalar:
        """The same bits as another dtype of the same width."""
        target = as_dtype(dtype)
        if target.bitwidth != self.dtype.bitwidth or bool_ in (target, self.dtype):
            raise TileTypeError(f"the bits of a {self.dtype} cannot be viewed as a {target}")
        return Scalar(reinterpreted(self.value, target))


def thread_builtin(function: Callable[P, R]) -> Callable[P, R]:
    """A `@builtin` that has a meaning only for a single thread."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if (language := current().language).model != "thread":
            name = function.__name__
            message = f"{name}() is for thread kernels, and this is a {language.name} kernel"
            raise TileTypeError(message, hint="decorate the kernel with @simt.jit")
        return function(*args, **kwargs)

    return builtin(checked)


def emitted(op: Op) -> Scalar:
    return Scalar(current().emit(op))


def element_dtype(spelling: Any) -> DType:
    """The dtype for any spelling, Numba's included."""
    dtype = find_element(spelling) or as_dtype(spelling)
    if dtype.bitwidth < 8:
        raise TileTypeError(f"a thread cannot address a single {dtype}")
    return dtype


def numpy_dtype(spelling: object) -> np.dtype:
    dtype = element_dtype(spelling)
    if isinstance(dtype, CompoundDType):
        return spelling if isinstance(spelling, np.dtype) and is_native(spelling) else dtype.numpy
    if (scalar_type := numpy_type(dtype)) is None:
        raise TileTypeError(f"NumPy has no {dtype}")
    return np.dtype(scalar_type)


def operand(x: object, name: str = "an operand") -> Operand:
    """A scalar's IR value, or a Python number, which stays one so that it can be a constant."""
    if not is_real(x := unwrapped(x)):
        is_complex = isinstance(x, complex) or getattr(x, "dtype", None) in (complex64, complex128)
        expected = "a real number" if is_complex else "a number"
        raise TileTypeError(f"{name} must be {expected}, not {describe(x)}")
    return operands.operand(x)


def is_real(x: object) -> bool:
    """Whether `x` is a bool, an integer or a float."""
    if isinstance(x, np.generic):
        return find_dtype(x.dtype) is not None
    return isinstance(x, int | float) or isinstance(x, Tile) and not x.shape


def placeholder(dtype: DType) -> Value:
    """A value that no op defines, for asking what dtype a result would have."""
    return Value(TileType(dtype))


def without_ops(number: object) -> Operand:
    """What `operand` gives, but with nothing added to the kernel."""
    if isinstance(number, np.generic) and is_real(number):
        return Constant(number.item(), TileType(element_dtype(number.dtype))).result
    return operand(number)


def dtype_of(x: Operand) -> DType:
    """The dtype of a value, or that which a Python number has on its own."""
    if isinstance(x, Value):
        return x.dtype
    narrowest = default_dtype(x)
    return {int32: int64, float32: float64}.get(narrowest, narrowest)


def is_float(x: Operand) -> bool:
    return x.dtype.is_float if isinstance(x, Value) else isinstance(x, float)


def typed(x: object, name: str = "the argument") -> Value:
    given = operand(x, name)
    return converted(given, dtype_of(given))


def cast(x: object, dtype: DType, name: str = "the argument") -> Value:
    if isinstance(dtype, CompoundDType):
        raise TileTypeError(f"{name} is a {dtype}, where only real numbers are supported")
    return converted(operand(x, name), dtype)


def integer(x: object, name: str) -> Value:
    value = typed(x, name)
    # `floor`, `ceil` and `trunc` give floats, as in Numba, yet Python code uses them as indices.
    if isinstance(value.producer, Unary) and value.producer.function in ("floor", "ceil", "trunc"):
        return converted(value, int64)
    if value.dtype.is_float:
        raise TileTypeError(f"{name} must be an integer, not {describe(x)}", hint="use int()")
    return value


def widened(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` alone is done."""
    if dtype.is_float:
        return dtype if dtype.arithmetic else float32
    return uint64 if dtype.kind == "uint" else int64


def promote(*values: Operand) -> DType:
    """The dtype in which `values` are combined."""
    dtypes = [x.dtype for x in values if isinstance(x, Value)]
    numbers = [x for x in values if not isinstance(x, Value)]
    if any(map(is_float, values)):
        # Numba has no direct conversion from uint16 to float32 for an operand, only for a merge.
        if uint16 in dtypes or not all(isinstance(number, bool) for number in numbers):
            return float64
        return _float_for(dtypes)
    if uint64 in map(dtype_of, numbers):
        return uint64
    # A literal leaves uint64 data unsigned, and makes all narrower data signed.
    if numbers and (min(numbers) < 0 or uint64 not in dtypes):
        return int64
    return uint64 if all(widened(dtype) is uint64 for dtype in dtypes) else int64


def unify(*values: Operand) -> DType:
    """A dtype that holds each of `values`. Unlike `promote`, it widens no more than it must."""
    dtypes = set(map(dtype_of, values))
    if len(dtypes) == 1:
        return dtypes.pop()
    if any(dtype.is_float for dtype in dtypes):
        return _float_for(list(map(dtype_of, values)))
    dtypes.discard(bool_)
    if len({dtype.kind for dtype in dtypes}) == 1:
        return max(dtypes, key=lambda dtype: dtype.bitwidth)
    signed = [x for x in values if dtype_of(x).is_signed]
    if uint64 in dtypes:
        return uint64 if all(map(_is_natural, signed)) else float64
    bits = max(dtype.bitwidth * (1 if dtype.is_signed else 2) for dtype in dtypes)
    return DTYPES[f"int{bits}"]


def _is_natural(x: Operand) -> bool:
    number = constant_of(x) if isinstance(x, Value) else x
    return number is not None and number >= 0


def _float_for(dtypes: list[DType]) -> DType:
    return functools.reduce(_common_float, map(_float_that_holds, dtypes))


def _float_that_holds(dtype: DType) -> DType:
    if dtype.is_float:
        return widened(dtype)
    return DTYPES[f"float{min(2 * dtype.bitwidth, 64)}"]


def _common_float(x: DType, y: DType) -> DType:
    if x is not y and x.bitwidth == y.bitwidth:
        return float32
    return x if x.bitwidth >= y.bitwidth else y
