"""Atomic updates of one element in global or shared memory. Each gives the element's old value.

They are relaxed, as CUDA's are: order other accesses around them with `threadfence`.
"""

from __future__ import annotations

import math

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.modes import KEEPING_NAN, UpdateFunction
from tilekit.ir.ops.thread_memory import UpdateElement, is_local
from tilekit.ir.types import uint32, uint64
from tilekit.language.arguments import describe
from tilekit.language.elementwise import select
from tilekit.language.operands import literal
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.indexing import element_of, writable
from tilekit.simt.numbers.arithmetic import unary
from tilekit.simt.numbers.scalars import Scalar, cast, emitted, thread_builtin


@thread_builtin
def add(ary: Array, idx: object, val: object) -> Scalar:
    """`ary[idx] += val`."""
    return _update("add", ary, idx, _value(ary, val))


@thread_builtin
def sub(ary: Array, idx: object, val: object) -> Scalar:
    """`ary[idx] -= val`."""
    return _update("add", ary, idx, unary("neg", _value(ary, val)))


@thread_builtin
def and_(ary: Array, idx: object, val: object) -> Scalar:
    """`ary[idx] &= val`."""
    return _update("and", ary, idx, _bits(ary, val))


@thread_builtin
def or_(ary: Array, idx: object, val: object) -> Scalar:
    """`ary[idx] |= val`."""
    return _update("or", ary, idx, _bits(ary, val))


@thread_builtin
def xor(ary: Array, idx: object, val: object) -> Scalar:
    """`ary[idx] ^= val`."""
    return _update("xor", ary, idx, _bits(ary, val))


@thread_builtin
def inc(ary: Array, idx: object, val: object) -> Scalar:
    """Count up, and go round to 0 from `val` or more."""
    return _update("inc", ary, idx, _limit(ary, val))


@thread_builtin
def dec(ary: Array, idx: object, val: object) -> Scalar:
    """Count down, and go round to `val` from 0 or from more than `val`."""
    return _update("dec", ary, idx, _limit(ary, val))


@thread_builtin
def exch(ary: Array, idx: object, val: object) -> Scalar:
    """`ary[idx] = val`."""
    return _update("xchg", ary, idx, _value(ary, val))


@thread_builtin
def max(ary: Array, idx: object, val: object) -> Scalar:
    """Store `val` if it is greater. A NaN is never stored, and never replaced."""
    return _extreme("max", -math.inf, ary, idx, val)


@thread_builtin
def min(ary: Array, idx: object, val: object) -> Scalar:
    """Store `val` if it is less. A NaN is never stored, and never replaced."""
    return _extreme("min", math.inf, ary, idx, val)


@thread_builtin
def nanmax(ary: Array, idx: object, val: object) -> Scalar:
    """`max`, but any number replaces a NaN."""
    return _update("max", ary, idx, _value(ary, val))


@thread_builtin
def nanmin(ary: Array, idx: object, val: object) -> Scalar:
    """`min`, but any number replaces a NaN."""
    return _update("min", ary, idx, _value(ary, val))


@thread_builtin
def cas(ary: Array, idx: object, old: object, val: object) -> Scalar:
    """Store `val` if the element has the bits of `old`."""
    return _update("cas", ary, idx, _value(ary, val), _value(ary, old))


@thread_builtin
def compare_and_swap(ary: Array, old: object, val: object) -> Scalar:
    """`cas` on the first element of an array with one axis."""
    return cas(ary, 0, old, val)


def _value(array: object, value: object) -> Value:
    dtype = writable(array).dtype
    if dtype.is_bool or not dtype.arithmetic:
        hint = "update `.real` and `.imag` of the array" if dtype.kind == "complex" else None
        raise TileTypeError(f"there are no atomic updates of {dtype}", hint=hint)
    if writable(array).alignment < dtype.itemsize:
        message = f"{describe(array)} is misaligned, so it has no atomic updates"
        raise TileTypeError(message, hint="make its records with np.dtype(..., align=True)")
    return cast(value, dtype, "`val`")


def _bits(array: object, value: object) -> Value:
    bits = _value(array, value)
    if bits.dtype.is_float:
        raise TileTypeError(f"a bitwise update needs an array of integers, not of {bits.dtype}")
    return bits


def _limit(array: object, value: object) -> Value:
    limit = _value(array, value)
    if limit.dtype not in (uint32, uint64):
        raise TileTypeError(f"inc() and dec() need uint32 or uint64, not {limit.dtype}")
    return limit


def _extreme(
    function: UpdateFunction, neutral: float, array: Array, index: object, val: object
) -> Scalar:
    value = _value(array, val)
    if not value.dtype.is_float:
        return _update(function, array, index, value)
    number = select(current().compare("eq", value, value), value, literal(neutral, value.dtype))
    return _update(KEEPING_NAN[function], array, index, number)


def _update(
    function: UpdateFunction,
    array: Array,
    index: object,
    value: Value,
    expected: Value | None = None,
) -> Scalar:
    if is_local(array.base):
        message = f"`{array.name}` is a local array, which has no atomic updates"
        raise TileTypeError(message, hint="no other thread sees it, so a plain update will do")
    return emitted(UpdateElement(function, *element_of(array, index), value, expected))
