"""Python's operators and numeric built-in functions on a thread's scalars."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current, device_only
from tilekit.ir.core import Value
from tilekit.ir.modes import BinaryFunction, Predicate, UnaryFunction
from tilekit.ir.ops.arithmetic import Binary, Compare, Unary, constant_of
from tilekit.ir.types import DType, bool_, float32, float64, int64, uint64
from tilekit.language.elementwise import evaluate, loose, select
from tilekit.language.operands import converted
from tilekit.language.promotion import Operand
from tilekit.signature.elements import find_element
from tilekit.simt.numbers.enums import as_member, enum_of
from tilekit.simt.numbers.scalars import Scalar, dtype_of, operand, promote, unify, widened
from tilekit.simt.numbers.unsigned import fits_int64

Function = Callable[..., Any]

LARGEST_PRODUCT = 100  # A whole power up to this is computed by multiplying.


def folding(on_numbers: Function, on_values: Callable[..., Value]) -> Function:
    """A function of scalars that is Python's own when they are all Python numbers."""

    def function(*arguments: object) -> Any:
        given = [operand(argument) for argument in arguments]
        return evaluate(on_numbers, *given) if loose(*given) else Scalar(on_values(*given))

    return function


def unary(function: UnaryFunction, x: Value) -> Value:
    return current().emit(Unary(function, x))


def binary(function: BinaryFunction, dtype: DType, x: Operand, y: Operand) -> Value:
    return current().emit(Binary(function, converted(x, dtype), converted(y, dtype)))


def as_float(dtype: DType) -> DType:
    return widened(dtype) if dtype.is_float else float64


def _promoted(function: BinaryFunction, x: Operand, y: Operand) -> Value:
    return binary(function, promote(x, y), x, y)


def _subtract(x: Operand, y: Operand) -> Value:
    # `red + green - 255` and `bits % 3 - 1` start as uint64, yet must be able to go negative.
    dtype = promote(x, y)
    if dtype is uint64 and int64 in (dtype_of(x), dtype_of(y)):
        data = x if dtype_of(x) is uint64 else y
        if isinstance(data, Value) and fits_int64(data):
            dtype = int64
    return binary("sub", dtype, x, y)


def _divide(x: Operand, y: Operand) -> Value:
    return binary("div", as_float(promote(x, y)), x, y)


def _floor_divide(x: Operand, y: Operand) -> Value:
    dtype = promote(x, y)
    if not dtype.is_float:
        return binary("floordiv", dtype, x, y)
    # Flooring the rounded quotient would make 1.0 // 0.1 ten, where Python gives nine.
    # Half precision cannot hold `x - remainder` closely enough to find the multiple again.
    trace, working = current(), float32 if dtype.bitwidth < 32 else dtype
    x, y = (converted(converted(each, dtype), working) for each in (x, y))
    remainder, quotient = trace.binary("fmod", x, y), trace.binary("div", x, y)
    truncated = unary("rint", trace.binary("div", trace.binary("sub", x, remainder), y))
    is_inexact = trace.compare("ne", remainder, 0.0)
    signs_differ = trace.binary("xor", trace.compare("lt", x, 0.0), trace.compare("lt", y, 0.0))
    correction = converted(trace.binary("and", is_inexact, signs_differ), working)
    floored = trace.binary("copysign", trace.binary("sub", truncated, correction), quotient)
    return converted(select(trace.compare("eq", y, 0.0), quotient, floored), dtype)


def _power(x: Operand, y: Operand) -> Value:
    keeps_base = isinstance(x, Value) and x.dtype.is_float and not dtype_of(y).is_float
    dtype = promote(x) if keeps_base else promote(x, y)
    if dtype not in (float32, float64) or not dtype_of(y).is_integer:
        return binary("pow", dtype, x, y)
    base = Scalar(converted(x, dtype))
    if isinstance(y, Value) and constant_of(y) is None:
        return current().call(_power_at_run_time, base, Scalar(y)).value
    exponent: Any = constant_of(y) if isinstance(y, Value) else y
    if not 2 < abs(exponent) <= LARGEST_PRODUCT:
        return binary("pow", dtype, x, y)
    return _by_squaring(base, int(exponent)).value


@device_only
def _power_at_run_time(x: Any, exponent: Any) -> Any:
    if exponent > LARGEST_PRODUCT or exponent < -LARGEST_PRODUCT:
        return x ** x.dtype(exponent)
    return _by_squaring_in_kernel(x, int(exponent))


def _by_squaring(x: Any, exponent: Any) -> Any:
    """Numba's way to a whole power, which for `r**12` is many times quicker than `pow`."""
    result, count = x.dtype(1), abs(exponent)
    while count:
        if count & 1:
            result *= x
        x, count = x * x, count >> 1
    return x.dtype(1) / result if exponent < 0 else result


_by_squaring_in_kernel = device_only(_by_squaring)


def _require_integers(symbol: str, *operands: Operand) -> None:
    for dtype in map(dtype_of, operands):
        if dtype.is_float:
            raise TileTypeError(f"`{symbol}` takes integers and bools, not {dtype}")


def _bitwise(function: BinaryFunction, symbol: str, x: Operand, y: Operand) -> Value:
    _require_integers(symbol, x, y)
    return binary(function, bool_ if dtype_of(x) is dtype_of(y) is bool_ else promote(x, y), x, y)


def _shift(function: BinaryFunction, symbol: str, x: Operand, count: Operand) -> Value:
    _require_integers(symbol, x, count)
    return binary(function, widened(dtype_of(x)), x, count)


def _invert(x: Value) -> Value:
    _require_integers("~", x)
    return unary("not", x) if x.dtype.is_bool else _flip("not", x)


def _flip(function: UnaryFunction, x: Value) -> Value:
    """Apply a unary operator in an unsigned number's own width: `~` of a uint32 has 32 bits."""
    if x.dtype.kind == "uint":
        return _positive(unary(function, x))
    return unary(function, _positive(x))


def _positive(x: Value) -> Value:
    return converted(x, widened(x.dtype))


def _absolute(x: Value) -> Value:
    return unary("abs", _positive(x) if x.dtype.is_float else x)


def extreme(function: BinaryFunction, x: Operand, y: Operand) -> Value:
    dtype = unify(x, y)
    return binary(function, dtype if dtype.arithmetic else widened(dtype), x, y)


def _compare(predicate: Predicate, x: Operand, y: Operand) -> Value:
    trace, dtype = current(), promote(x, y)
    if dtype.is_float or uint64 not in map(dtype_of, (x, y)):
        return trace.emit(Compare(predicate, converted(x, dtype), converted(y, dtype)))
    # No dtype holds both a uint64 and a negative number, so the signs are compared first.
    holds = trace.emit(Compare(predicate, converted(x, uint64), converted(y, uint64)))
    for side, ordering in ((x, (-1, 0)), (y, (0, -1))):
        if dtype_of(side).is_signed:
            is_negative = trace.compare("lt", converted(side, int64), 0)
            answer = trace.constant(getattr(operator, predicate)(*ordering), bool_)
            holds = select(is_negative, answer, holds)
    return holds


def _comparison(predicate: Predicate) -> Function:
    on_numbers = getattr(operator, predicate)
    on_scalars = folding(on_numbers, functools.partial(_compare, predicate))

    def compare(x: object, y: object) -> Any:
        dtypes = find_element(x), find_element(y)
        if None not in dtypes:
            return on_numbers(*dtypes)
        if predicate in ("eq", "ne") and (enum_of(x) or enum_of(y)):
            if enum_of(x) is not enum_of(y):
                return predicate == "ne"
            return on_scalars(as_member(x).value, as_member(y).value)
        return on_scalars(x, y)

    return compare


def _round(x: Operand, digits: Operand | None = None) -> Value:
    trace, dtype = current(), dtype_of(x)
    x = converted(x, dtype)
    if digits is None:
        return converted(unary("rint", _positive(x)) if dtype.is_float else x, int64)
    _require_integers("ndigits", digits)
    if isinstance(digits, Value):
        scale = binary("pow", float64, 10.0, unary("abs", converted(digits, float64)))
    else:
        scale = converted(float(f"1e{abs(digits)}"), float64)
    # Only a positive power of ten is exact, so a negative `digits` swaps the two operations.
    wide, is_coarse = converted(x, float64), trace.compare("lt", converted(digits, float64), 0.0)
    times, over = (functools.partial(trace.binary, name) for name in ("mul", "div"))
    count = unary("rint", select(is_coarse, over(wide, scale), times(wide, scale)))
    rounded = select(is_coarse, times(count, scale), over(count, scale))
    rounded = select(trace.compare("eq", count, 0.0), count, rounded)
    if not dtype.is_float:  # A run-time `scale` may be off in its last bit.
        rounded = unary("rint", rounded)
    # A number that scaling takes past the fraction of a float64 has no digits to lose.
    changes = trace.compare("lt", unary("abs", count), 2.0**53)
    return select(changes, converted(rounded, dtype), x)


def _matrix_product(x: object, y: object) -> NoReturn:
    raise TileTypeError("a thread kernel has no `@`", hint="write a loop, or a tile kernel")


def _with_text(convert: Function, on_scalars: Function) -> Function:
    """`int` and `float` also take strings, as in `float("inf")`."""

    def function(x: object = 0, /, *rest: object) -> Any:
        return evaluate(convert, x, *rest) if isinstance(x, str) else on_scalars(x, *rest)

    return function


_ON_VALUES: dict[Function, Callable[..., Value]] = {
    operator.add: functools.partial(_promoted, "add"),
    operator.sub: _subtract,
    operator.mul: functools.partial(_promoted, "mul"),
    operator.mod: functools.partial(_promoted, "mod"),
    operator.truediv: _divide,
    operator.floordiv: _floor_divide,
    operator.pow: _power,
    operator.and_: functools.partial(_bitwise, "and", "&"),
    operator.or_: functools.partial(_bitwise, "or", "|"),
    operator.xor: functools.partial(_bitwise, "xor", "^"),
    operator.lshift: functools.partial(_shift, "shl", "<<"),
    operator.rshift: functools.partial(_shift, "shr", ">>"),
    operator.invert: _invert,
    operator.pos: _positive,
    operator.neg: functools.partial(_flip, "neg"),
    operator.not_: lambda x: unary("not", converted(x, bool_)),
    operator.abs: _absolute,
    builtins.abs: _absolute,
    builtins.min: functools.partial(extreme, "min"),
    builtins.max: functools.partial(extreme, "max"),
    builtins.round: _round,
}

OVERRIDES: dict[Any, Function] = {
    **{function: folding(function, on_values) for function, on_values in _ON_VALUES.items()},
    **{getattr(operator, name): _comparison(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    operator.matmul: _matrix_product,
    int: _with_text(int, folding(int, lambda x: converted(x, int64))),
    float: _with_text(float, folding(float, lambda x: converted(x, float64))),
    divmod: lambda x, y: (OVERRIDES[operator.floordiv](x, y), OVERRIDES[operator.mod](x, y)),
}
