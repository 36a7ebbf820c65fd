"""What Python's statements and operators mean in a Triton kernel."""

from __future__ import annotations

import functools
import operator
import typing
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Language, Staged, current
from tilekit.frontend.values.aggregates import describe, ir_values, is_number, reveal
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Unary
from tilekit.ir.types import DType, int32, int64
from tilekit.language.broadcasting import reshaped
from tilekit.language.elementwise import evaluate
from tilekit.language.operands import converted
from tilekit.language.printing import functions as printing
from tilekit.language.printing.checks import assert_
from tilekit.triton.assignments import plain_assignments
from tilekit.triton.language import arithmetic, dtypes
from tilekit.triton.language.aggregates import UserAggregate, constexpr_type, tuple_type
from tilekit.triton.language.casts import stored_as
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.dtypes import FROM_IR, pointer_type
from tilekit.triton.language.promotion import common_integer
from tilekit.triton.language.shapes import full
from tilekit.triton.language.tensors import Pointer, integer_scalar, numbers_of, tensor, to_tensor

Function = Callable[..., Any]


def _operator(on_constants: Function, on_tensors: Function) -> Function:
    def override(*operands: Any) -> Any:
        operands = unwrapped(operands)
        if any(isinstance(operand, Staged) for operand in operands):
            return on_tensors(*operands)
        return evaluate(on_constants, *operands)

    return override


def _equality(function: Function, predicate: Any) -> Function:
    """A tensor is unequal to all that is no number, such as None."""

    def on_tensors(x: object, y: object) -> object:
        if all(isinstance(each, tensor) or is_number(each) for each in (x, y)):
            return arithmetic.compare(predicate, x, y)
        return function is operator.ne

    return _operator(function, on_tensors)


def _of_constants(function: Function) -> Function:
    """An operator that tensors lack. It still applies to a variable whose value is known."""

    def on_tensors(*operands: object) -> object:
        known = reveal(operands)
        if any(isinstance(each, Staged) for each in known):
            shown = " and ".join(map(describe, operands))
            raise TileTypeError(f"{function.__name__}() takes constants, not {shown}")
        return evaluate(function, *known)

    return _operator(function, on_tensors)


def _magnitude(x: object) -> tensor:
    return tensor(current().emit(Unary("abs", numbers_of(x))))


_ON_TENSORS: dict[Function, Function] = {
    operator.add: arithmetic.add,
    operator.sub: arithmetic.sub,
    operator.mul: arithmetic.mul,
    operator.truediv: arithmetic.true_divide,
    operator.floordiv: arithmetic.quotient,
    operator.mod: arithmetic.remainder,
    operator.and_: functools.partial(arithmetic.bitwise, "and", "&"),
    operator.or_: functools.partial(arithmetic.bitwise, "or", "|"),
    operator.xor: functools.partial(arithmetic.bitwise, "xor", "^"),
    operator.lshift: functools.partial(arithmetic.bitwise, "shl", "<<"),
    operator.rshift: arithmetic.shift_right,
    operator.lt: functools.partial(arithmetic.compare, "lt"),
    operator.le: functools.partial(arithmetic.compare, "le"),
    operator.gt: functools.partial(arithmetic.compare, "gt"),
    operator.ge: functools.partial(arithmetic.compare, "ge"),
    operator.neg: arithmetic.negative,
    operator.pos: to_tensor,
    operator.invert: arithmetic.invert,
    operator.not_: arithmetic.logical_not,
    abs: _magnitude,
    min: arithmetic.minimum,
    max: arithmetic.maximum,
}
_OVERRIDES: dict[Any, Function] = {
    **{function: _operator(function, meaning) for function, meaning in _ON_TENSORS.items()},
    **{f: _of_constants(f) for f in (operator.pow, operator.matmul, divmod, int, float)},
    operator.eq: _equality(operator.eq, "eq"),
    operator.ne: _equality(operator.ne, "ne"),
    operator.is_: operator.is_,
}


def _call_with_scalars(function: Function, /, *args: object, **kwargs: object) -> object:
    """Call a `noinline` function. It is inlined all the same, but keeps to Triton's rule."""
    if any(isinstance(each, tensor) and each.shape for each in args):
        raise TileTypeError(f"{function.__name__}() is `noinline`, so it can take only scalars")
    return current().call(function, *args, **kwargs)


def _array(
    base: Value, extents: tuple[Value, ...], strides: tuple[Value, ...], dtype: DType, name: str
) -> Any:
    """An array is received as a bare pointer."""
    if dtype not in FROM_IR:
        raise TileTypeError(f"argument {name!r}: Triton has no dtype for {dtype}")
    return Pointer(base, None, pointer_type(FROM_IR[dtype]), name)


class TritonLanguage(Language):
    """A variable has one type wherever paths meet, and a number that is assigned is a tensor."""

    name = "Triton"
    model = "tile"
    array_type = staticmethod(_array)
    overrides = _OVERRIDES | printing.OVERRIDES
    allows_missing_results = has_eager_logic = lists_are_tuples = True

    def __init__(self, num_warps: int = 4):
        self.num_warps = num_warps  # What the launch asked for, which a kernel can read.

    def override(self, function: Any) -> Function | None:
        if callable(inner := getattr(function, "py_func", None)):
            call = _call_with_scalars if getattr(function, "noinline", False) else current().call
            return functools.partial(call, inner)
        if isinstance(function, type) and issubclass(function, UserAggregate):
            return function
        return self.overrides.get(function)

    def attribute(self, owner: object, name: str) -> object:
        """A constant has the attributes of the `constexpr` that Triton would wrap it in."""
        is_data = owner is None or isinstance(
            owner, int | float | str | tuple | list | dtypes.dtype
        )
        if not is_data or name not in ("value", "type") or hasattr(owner, name):
            return NotImplemented
        return owner if name == "value" else _type_of(owner)

    def wrap(self, value: Value) -> tensor:
        return tensor(value)

    def stage(self, number: object) -> tensor:
        return to_tensor(number)

    def assigned(self, value: object, name: str, code: CodeType, line: int) -> object:
        if isinstance(value, Staged) or (line, name) not in plain_assignments(code):
            return value
        return _as_tensors(value)

    def condition(self, value: object) -> bool | Value:
        if not isinstance(value, tensor) or value.numel != 1:
            raise TileTypeError(
                f"a condition must be a scalar, not {describe(value)}",
                hint="choose for each element with tl.where(), or reduce the tensor first",
            )
        return reshaped(arithmetic.truth_of(value), ())

    def logical(self, left: Staged, right: object, decisive: bool) -> object:
        if isinstance(right, Staged):
            return (arithmetic.logical_or if decisive else arithmetic.logical_and)(left, right)
        return right if bool(right) is decisive else left

    def check(self, condition: object, expected: bool, message: Callable[[], object]) -> None:
        if current().kernel.options.debug:
            value = condition if isinstance(condition, Staged) else bool(condition)
            holds = tensor(arithmetic.truth_of(value))
            assert_(holds if expected else arithmetic.logical_not(holds), message())

    def range_bounds(self, start: object, stop: object, step: object) -> tuple[Value, Value, Value]:
        bounds = [integer_scalar(bound, "an argument of range()") for bound in (start, stop, step)]
        is_narrow = all(x.dtype is int32 or x.dtype.bitwidth < 32 for x in bounds)
        first, last, stride = (converted(x, int32 if is_narrow else int64) for x in bounds)
        return first, last, stride

    def range_item(self, index: Staged, bounds: Sequence[object]) -> object:
        dtype = functools.reduce(common_integer, [numbers_of(each).dtype for each in bounds])
        return tensor(converted(numbers_of(index), dtype))

    def common(self, name: str, values: Sequence[object]) -> Callable[[object], Staged]:
        staged = [value for value in values if isinstance(value, Staged)]
        if not staged:
            return to_tensor
        model = staged[0]
        if all(isinstance(value, Pointer) for value in values):
            return lambda pointer: typing.cast(Pointer, pointer).counting_bytes()
        if len(staged) == len(values) or isinstance(model, Pointer) or type(model) is not tensor:
            return lambda value: value if isinstance(value, Staged) else to_tensor(value)
        if not model.dtype.is_floating() and any(isinstance(value, float) for value in values):
            return to_tensor
        return lambda x: x if isinstance(x, Staged) else full(model.shape, x, model.dtype)

    def argument(self, value: object, dtype: DType, name: str) -> Value:
        return stored_as(value, FROM_IR[dtype])


def _type_of(value: Any) -> object:
    if not ir_values(value):
        return constexpr_type(tuple(value) if isinstance(value, list) else value)
    return (
        tuple_type(tuple(map(_type_of, value))) if isinstance(value, tuple | list) else value.type
    )


def _as_tensors(value: Any) -> object:
    value = unwrapped(value)
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", tuple)(map(_as_tensors, value))
    return to_tensor(value) if is_number(value) else value
