"""How the thread language types conditions, loops and merges, and what Python means in it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Language, Staged, current
from tilekit.frontend.values.host_values import module_of
from tilekit.ir.core import Value
from tilekit.ir.types import DType, bool_, generic_pointer, int64, uint64
from tilekit.language.arguments import describe
from tilekit.language.elementwise import evaluate
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, reinterpreted
from tilekit.language.printing import functions as printing
from tilekit.language.printing.checks import raise_unless
from tilekit.signature.dtypes import is_numba_type
from tilekit.signature.elements import CompoundDType, RowDType, find_element
from tilekit.simt.arrays import indexing, library, numpy_functions, reductions, sequences, ufuncs  # noqa: F401
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.pointers import Pointer, as_pointer, pointer_into
from tilekit.simt.numbers import (
    arithmetic,
    complex_functions,
    complexes,
    math_functions,
    strings,  # noqa: F401
    times,
    vectors,
)
from tilekit.simt.numbers.arithmetic import Function
from tilekit.simt.numbers.compounds import (
    Compound,
    class_among,
    convert,
    dispatching,
    from_parts,
    row_dtype_of,
    staged,
)
from tilekit.simt.numbers.enums import Member, as_member, enum_of
from tilekit.simt.numbers.scalars import (
    Scalar,
    cast,
    element_dtype,
    integer,
    is_real,
    numpy_dtype,
    typed,
    unify,
    without_ops,
)
from tilekit.simt.numbers.unsigned import LoopStart, may_be_unsigned


def _construct(dtype: object, *arguments: object) -> Staged:
    target = element_dtype(dtype)
    if target.kind == "complex":
        return complexes.construct(target, *arguments)
    if isinstance(target, RowDType) and target.kind == "vector":
        return vectors.construct(target, *arguments)
    return _convert(target, *arguments)


def _convert(dtype: DType, x: object = 0, /) -> Staged:
    if isinstance(x, str) and not isinstance(dtype, CompoundDType):
        x = evaluate(float if dtype.is_float else int, x)
    return convert(x, dtype, f"the argument of {dtype}()")


# `array.dtype.type(x)` is how generic Numba code casts.
method_of(DType, "type")(property(lambda dtype: dtype))  # type: ignore[type-var]


def _is_instance(x: object, kinds: Any, /) -> bool:
    """A scalar is an instance of each spelling of its dtype, such as `int` for int64."""
    if isinstance(kinds, tuple):
        return any(_is_instance(x, kind) for kind in kinds)
    if isinstance(x, Array) and kinds is np.ndarray:
        return True
    if dtype := find_element(kinds):
        return (typed(x).dtype if is_real(x) else row_dtype_of(x)) is dtype
    return isinstance(x, kinds)


def _is_identical(x: object, y: object) -> Any:
    """Bools and the members of enums are singletons, so for them `is` means `==`."""
    if isinstance(x, bool) or isinstance(y, bool):
        if any(getattr(each, "dtype", bool_) is not bool_ for each in (x, y)):
            return False
    elif not isinstance(x, Enum | Member) and not isinstance(y, Enum | Member):
        raise TileTypeError(
            "`is` can compare a run-time value only with None, a bool or a member of an enum",
            hint="use `==` for values",
        )
    return arithmetic.OVERRIDES[operator.eq](x, y)


def _dividing(function: Function, x: object, y: object) -> Any:
    """Under `debug`, a division by zero fails, even of floats unless `fastmath` is on."""
    result, options = arithmetic.OVERRIDES[function](x, y), current().kernel.options
    if options.debug and not (options.fastmath and function is operator.truediv):
        raise_unless(cast(y, bool_), ZeroDivisionError, "division by zero")
    return result


_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)
_ON_SCALARS: dict[Any, Function] = {
    **arithmetic.OVERRIDES,
    **math_functions.OVERRIDES,
    **{f: functools.partial(_dividing, f) for f in _DIVISIONS},
}


class ThreadLanguage(Language):
    """A variable widens to hold whatever any path gives it."""

    name = "thread"
    model = "thread"
    array_type = Array
    compound_type = staticmethod(from_parts)
    allows_unassigned = True
    allows_recursion = True
    indexes_tuples = True
    merges_enums = True
    merges_none = True
    loops = reductions.LOOPS
    overrides = {
        **{f: ufuncs.also_on_arrays(f, dispatching(f, each)) for f, each in _ON_SCALARS.items()},
        **complexes.OVERRIDES,
        **complex_functions.OVERRIDES,
        **times.OVERRIDES,
        **ufuncs.OVERRIDES,
        **library.OVERRIDES,
        **printing.OVERRIDES,
        np.finfo: lambda dtype: np.finfo(numpy_dtype(dtype)),
        np.iinfo: lambda dtype: np.iinfo(numpy_dtype(dtype)),
        len: lambda x: (x if hasattr(x, "length") else indexing.as_array(x)).length(),
        operator.is_: _is_identical,
        operator.getitem: indexing.get_item,
        operator.setitem: indexing.set_item,
        setattr: indexing.set_attribute,
        isinstance: _is_instance,
        type: lambda x, /: x.dtype if isinstance(x, Scalar | Compound) else type(x),
    }

    def override(self, function: Any) -> Function | None:
        """A dtype is also a cast, and a jitted function is inlined, even if it is Numba's."""
        if function in self.overrides:
            return self.overrides[function]
        if is_numba_type(function) or isinstance(function, type | DType) and find_element(function):
            return functools.partial(_construct, function)
        if inner := _meant_by_numba(function):
            return functools.partial(current().call, inner)
        if getattr(function, "__qualname__", None) == "FFI.from_buffer":
            return lambda ffi, array: pointer_into(indexing.as_array(array))
        if callable(inner := getattr(function, "py_func", None)):
            return getattr(function, "inline", functools.partial(current().call, inner))
        return None

    def attribute(self, owner: object, name: str) -> object:
        """An array that a kernel refers to has the methods, views and fields of an argument."""
        if hasattr(type(owner), "__getitem__") and indexing.is_host_array(owner):
            fields = getattr(getattr(owner, "dtype", None), "names", None) or ()
            if name in ("flat", *fields) or callable(vars(Array).get(name)):
                return indexing.as_array(owner).attribute(name)
        return NotImplemented

    def wrap(self, value: Value) -> Scalar:
        return Scalar(value)

    def condition(self, value: object) -> bool | Value:
        return value.truth() if isinstance(value, Compound) else cast(value, bool_, "a condition")

    def range_bounds(self, start: object, stop: object, step: object) -> tuple[Value, Value, Value]:
        bounds = (integer(bound, "an argument of range()") for bound in (start, stop, step))
        first, last, stride = (converted(bound, int64) for bound in bounds)
        return first, last, stride

    def sequence(self, value: object) -> object:
        return indexing.as_array(value) if indexing.is_host_array(value) else value

    def stage(self, number: object) -> Staged:
        if isinstance(number, np.void):
            return indexing.as_array(number)
        if row_dtype_of(number):
            return staged(number)
        is_natural = type(number) is int and 0 <= number <= int64.bounds[1]
        return (LoopStart if is_natural else Scalar)(typed(number))

    def common(self, name: str, values: Sequence[object]) -> Callable[[object], Staged]:
        enums = set(map(enum_of, values))
        arrays = [value for value in values if isinstance(value, Array)]
        if len(enums) == 1 and None not in enums:
            return as_member
        if all(isinstance(value, Pointer) for value in values):
            return _in_any_space
        if kind := class_among(values):
            if row := kind.common_dtype(values):
                return lambda value: convert(value, row)
        elif not arrays and enums == {None}:
            dtype = uint64 if may_be_unsigned(values) else unify(*map(without_ops, values))
            return lambda value: Scalar(cast(value, dtype))
        if len(arrays) < len(values) or len({(each.dtype, each.ndim) for each in arrays}) > 1:
            kinds = " or ".join(dict.fromkeys(map(describe, values)))
            raise TileTypeError(f"the type of `{name}` depends on the path taken: {kinds}")
        unit = math.gcd(*(each.unit for each in arrays))
        return lambda array: _in_any_space(indexing.as_array(array).in_steps_of(unit))

    def raise_unless(self, holds: object, kind: type[BaseException], *arguments: object) -> None:
        raise_unless(cast(holds, bool_), kind, *arguments)

    def argument(self, value: object, dtype: DType, name: str) -> Value:
        return cast(value, dtype, name)

    def address(self, array: object, dtype: DType, name: str) -> Value:
        if not isinstance(array, Array | Pointer) or array.dtype is not dtype:
            raise TileTypeError(f"{name} must be an array of {dtype}, not {describe(array)}")
        return as_pointer(array, dtype, name).base


def _meant_by_numba(function: Any) -> Function | None:
    """What a kernel runs for `numba.prange`, or for one of Numba's ufuncs for the CPU."""
    if not module_of(function).startswith("numba."):
        return None
    if getattr(function, "__name__", None) == "prange":
        return range
    return getattr(getattr(function, "_dispatcher", None), "py_func", None)


def _in_any_space(array: Any) -> Array:
    base, *axes = array.flatten()
    return array.rebuild([reinterpreted(base, generic_pointer), *axes])


THREAD = ThreadLanguage()
