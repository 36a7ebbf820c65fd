"""The same memory under another dtype or shape: `view`, `reshape` and `ravel`.

Each has conditions. Those that the kernel's signature settles are checked when it compiles, and
the rest when it runs, in a way that raises an error and never traps.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import current
from tilekit.frontend.values.objects import Aggregate
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Binary, Bitcast, Cast, constant_of
from tilekit.ir.ops.memory import Advance
from tilekit.ir.ops.thread_memory import ARRAY_ALIGNMENT, ConstantArray, LocalArray, SharedArray
from tilekit.ir.types import bool_, int64
from tilekit.language.arguments import as_items
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal
from tilekit.language.printing.checks import check_view
from tilekit.simt.arrays.array import Array, product
from tilekit.simt.numbers.arithmetic import unary
from tilekit.simt.numbers.scalars import Scalar, element_dtype, integer


@method_of(Array)
def view(array: Array, dtype: Any) -> Array:
    """The same bytes as an array of `dtype`, as in NumPy.

    If the item size changes, the last axis must be contiguous, and its extent changes to match.
    For larger items, the address and every row must also be aligned to them.
    """
    target = element_dtype(dtype)
    subject = f"`{array.name}` cannot be viewed as {target}"
    if array.alignment < target.alignment:
        is_aligned = _divides(target.alignment, array.base)
        require(_unless_empty(array, is_aligned), f"{subject}: it is misaligned")
    if array.itemsize == target.itemsize == array.unit:
        return Array(array.base, array.extents, array.element_strides, target, array.name)
    if not array.ndim:
        raise TileTypeError(f"{subject}: it has no axis whose extent could change")
    require_contiguous_rows(array, subject)
    length, is_whole = _in_items(array.extents[-1], array.itemsize, target.itemsize)
    require(is_whole, f"{subject}: its rows are not a whole number of items")
    extents, strides, rows = array.extents[:-1], [], []
    for extent, old_stride in zip(extents, array.element_strides):
        stride, is_whole = _in_items(old_stride, array.unit, target.itemsize)
        strides.append(stride)
        rows.append(_unless_single(extent, is_whole))
    require(_unless_empty(array, _all(rows)), f"{subject}: it is misaligned")
    return Array(array.base, [*extents, length], [*strides, literal(1, int64)], target, array.name)


def _in_items(count: Value, old: int, new: int) -> tuple[Value, Value]:
    """How many items of `new` bytes `count` items of `old` bytes make, and whether exactly."""
    trace, common = current(), math.gcd(old, new)
    groups = trace.binary("floordiv", count, new // common) if new > common else count
    return trace.binary("mul", groups, old // common), _divides(new // common, count)


@method_of(Array)
def ravel(array: Array) -> Array:
    """All elements along one axis, in row-major order. It never copies."""
    return array if array.ndim == 1 else _with_extents(array, [product(array.extents)])


def packed_row(array: Array) -> Array:
    """What `ravel` gives, with no check that the array is contiguous."""
    extents = [product(array.extents)]
    return array.with_axes(extents, _packed_strides(array, extents))


def extents_of(shape: object) -> list[Value]:
    return [converted(integer(extent, "an extent"), int64) for extent in as_items(shape)]


@dataclass(eq=False)
class Flags(Aggregate):
    """What `array.flags` gives."""

    c_contiguous: Scalar
    f_contiguous: Scalar
    contiguous = property(lambda self: self.c_contiguous)


def _flags(array: Array) -> Flags:
    return Flags(Scalar(is_contiguous(array)), Scalar(is_contiguous(array.T)))


method_of(Array, "flags")(property(_flags))  # type: ignore[type-var]


@method_of(Array)
def reshape(array: Array, *shape: Any) -> Array:
    """A contiguous array's elements under another shape, in which one extent may be -1."""
    trace, size = current(), product(array.extents)
    extents = extents_of(shape[0] if len(shape) == 1 else shape)
    unknown = [axis for axis, extent in enumerate(extents) if constant_of(extent) == -1]
    if len(unknown) > 1:
        raise TileValueError("only one extent of a shape can be -1")
    if unknown:
        others = product([n for axis, n in enumerate(extents) if axis not in unknown])
        extents[unknown[0]] = trace.binary("floordiv", size, others)
        fits = [_is_multiple(size, others)]
    else:
        fits = [trace.compare("eq", product(extents), size)]
        if constant_of(fits[0]) is None:
            extents = _with_unknown_filled(extents, size)
            fits = [trace.compare("eq", product(extents), size)]
    if len(extents) > 1:  # Two negative extents could have the right product.
        fits += (trace.compare("ge", n, 0) for axis, n in enumerate(extents) if axis not in unknown)
    problem = "the new shape has another number of elements"
    require(_all(fits), f"`{array.name}` cannot be reshaped: {problem}")
    return _with_extents(array, extents)


def _with_unknown_filled(extents: list[Value], size: Value) -> list[Value]:
    """Replace an extent that turns out to be -1 at run time. If two do, they stay negative."""
    trace = current()
    missing = trace.binary("floordiv", size, unary("neg", product(extents)))
    return [select(trace.compare("eq", extent, -1), missing, extent) for extent in extents]


def _with_extents(array: Array, extents: list[Value]) -> Array:
    problem = "it is not contiguous in row-major order"
    require(is_contiguous(array), f"`{array.name}` cannot be reshaped: {problem}")
    return array.with_axes(extents, _packed_strides(array, extents))


def _packed_strides(array: Array, extents: Sequence[Value]) -> list[Value]:
    step = literal(array.itemsize // array.unit, int64)
    return [product([*extents[axis + 1 :], step]) for axis in range(len(extents))]


def _is_multiple(x: Value, factor: Value) -> Value:
    trace, known = current(), constant_of(factor)
    if known and _known_divisor(x) % known == 0:
        return literal(True, bool_)
    return trace.compare("eq", trace.binary("mul", trace.binary("floordiv", x, factor), factor), x)


def is_contiguous(array: Array) -> Value:
    expected = _packed_strides(array, array.extents)
    packed = _all(map(_has_stride, array.extents, array.element_strides, expected))
    return _unless_empty(array, packed)


def _unless_empty(array: Array, holds: Value) -> Value:
    """`holds`, or true if the array is empty, since its address and strides then mean nothing."""
    return current().binary("or", holds, current().compare("eq", product(array.extents), 0))


def _has_stride(extent: Value, stride: Value, expected: Value | int) -> Value:
    return _unless_single(extent, current().compare("eq", stride, expected))


def _unless_single(extent: Value, holds: Value) -> Value:
    """`holds`, or true if the axis has one element, since its stride then means nothing."""
    return current().binary("or", holds, current().compare("le", extent, 1))


def _all(conditions: Iterable[Value]) -> Value:
    both = functools.partial(current().binary, "and")
    return functools.reduce(both, conditions, literal(True, bool_))


def _divides(factor: int, x: Value) -> Value:
    trace = current()
    number = trace.emit(Bitcast(x, int64))
    return _is_multiple(number, literal(factor, int64))


def _known_divisor(x: Value) -> int:
    """A number that is sure to divide an integer or an address. Zero if `x` is zero."""
    match x.producer:
        case Bitcast(x=source) | Cast(x=source) if not source.dtype.is_float:
            return math.gcd(_known_divisor(source), ARRAY_ALIGNMENT)
        case Binary(function="mul", x=left, y=right):
            return math.gcd(_known_divisor(left) * _known_divisor(right), 1 << 64)
        case (
            Binary(function="add" | "sub", x=left, y=right) | Advance(pointer=left, distance=right)
        ):
            return math.gcd(_known_divisor(left), _known_divisor(right), 1 << 64)
        case SharedArray() | LocalArray() | ConstantArray():
            return ARRAY_ALIGNMENT
    if (number := constant_of(x)) is not None:
        return abs(int(number))
    return next((p.divisor for p in current().kernel.parameters if p.value is x), 1)


def require_contiguous_rows(array: Array, subject: str) -> None:
    if array.ndim:
        holds = _has_stride(
            array.extents[-1], array.element_strides[-1], array.itemsize // array.unit
        )
        require(_unless_empty(array, holds), f"{subject}: its last axis is not contiguous")


def require(holds: Value, problem: str) -> None:
    """Raise `TileValueError` unless `holds`: now if that is known, and otherwise at run time."""
    if constant_of(holds) is False:
        raise TileValueError(problem)
    check_view(holds, problem)
