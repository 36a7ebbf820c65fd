"""Assigning to all of an array, as `x[1:] = y` and `np.add(x, y, out)` do, with NumPy's result.

Shapes are checked before anything is written, and each operand is read as it was at the start.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import If, Yield
from tilekit.ir.ops.thread_memory import LocalArray
from tilekit.ir.types import int64
from tilekit.language.elementwise import select
from tilekit.language.operands import literal
from tilekit.language.printing.checks import check_view
from tilekit.signature.elements import RecordDType
from tilekit.simt.arrays import overlaps
from tilekit.simt.arrays.array import Array, product
from tilekit.simt.arrays.elements import Indices, for_each
from tilekit.simt.arrays.memory import frozen
from tilekit.simt.arrays.records import read, write
from tilekit.simt.arrays.views import require

# The limit is small, since the driver reserves local memory for every thread that the GPU can hold.
BUFFER_BYTES = 1024


def assign(target: Array, source: object) -> None:
    """Assign a number, a tuple or an array to each element."""
    if isinstance(source, tuple) and isinstance(target.dtype, RecordDType):
        assign_each(target, lambda: source)
    elif isinstance(source, tuple) and len(source) == 1:
        assign(target, source[0])
    elif isinstance(source, tuple) and target.ndim:
        fits = current().compare("eq", target.extents[-1], len(source))
        require(fits, f"`{target.name}` and the tuple that it is assigned differ in length")

        def assign_row(row: Indices) -> None:
            for position, item in enumerate(source):
                write(target, (*row, literal(position, int64)), item)

        for_each(target.extents[:-1], assign_row)
    else:
        assign_each(target, lambda element: element, source)


def assign_each(target: Array, function: Callable[..., object], *operands: object) -> None:
    """Set each element to a function of numbers and arrays, which broadcast."""
    operands = tuple(frozen(x) if isinstance(x, np.ndarray | np.void) else x for x in operands)
    sources, compute = _sources(target, operands), functools.partial(_compute, function, operands)
    if not target.ndim or not any(overlaps.may_overlap(target, x) for x in sources):
        compute(target, *sources)
        return

    trace, ordered = current(), overlaps.in_address_order([target, *sources])
    reads_below, reads_above = overlaps.hazards(ordered[0], ordered[1:])
    is_tangled = trace.binary("and", reads_below, reads_above)
    with trace.region() as through_buffer:
        buffer = _buffer_like(target)
        compute(buffer, *sources)
        for_each(target.extents, lambda indices: write(target, indices, read(buffer, indices)))
        trace.add(Yield())
    with trace.region() as in_place:
        compute(*(overlaps.flipped(x, [reads_below] * x.ndim) for x in ordered))
        trace.add(Yield())
    trace.add(If(is_tangled, through_buffer, in_place))


def compute_each(new: Array, function: Callable[..., object], *operands: object) -> None:
    """`assign_each` for an array that overlaps none of the operands."""
    _compute(function, operands, new, *_sources(new, operands))


def _sources(target: Array, operands: Sequence[object]) -> list[Array]:
    arrays = (x for x in operands if isinstance(x, Array))
    return [broadcast(x, target.extents, f"`{target.name}`") for x in arrays]


def _compute(
    function: Callable[..., object], operands: Sequence[object], result: Array, *arrays: Array
) -> None:
    """Fill `result`. The `arrays` have its shape, and stand for those among the operands."""

    def compute_element(indices: Indices) -> None:
        elements = (read(array, indices) for array in arrays)
        numbers = [next(elements) if isinstance(x, Array) else x for x in operands]
        write(result, indices, function(*numbers))

    for_each(result.extents, compute_element)


def broadcast(source: Array, extents: Sequence[Value], purpose: str) -> Array:
    """`source` with these extents. Along an axis that repeats, the stride is zero."""
    trace, zero, one = current(), literal(0, int64), literal(1, int64)
    wanted = [one] * (source.ndim - len(extents)) + [*extents]
    missing = len(wanted) - source.ndim
    strides = [zero] * missing
    for extent, stride, length in zip(source.extents, source.element_strides, wanted[missing:]):
        matches, is_single = trace.compare("eq", extent, length), trace.compare("eq", extent, 1)
        problem = f"`{source.name}` does not broadcast to {purpose}: they differ in length"
        require(trace.binary("or", matches, is_single), problem)
        strides.append(select(matches, stride, zero))
    strides = strides[len(strides) - len(extents) :]
    return source.with_axes(extents, strides)


def _buffer_like(target: Array) -> Array:
    trace, size, capacity = current(), product(target.extents), BUFFER_BYTES // target.itemsize
    problem = (
        f"`{target.name}` overlaps what it is assigned, so that no order of copying is right, and "
        f"it has more than the {capacity} elements that a thread sets aside: use a second array"
    )
    check_view(trace.compare("le", size, capacity), problem)
    count = min(int(constant_of(size) or capacity), capacity)
    base = trace.emit(LocalArray(count * target.itemsize))
    return Array.row_major(base, target.extents, target.dtype, target.name)
