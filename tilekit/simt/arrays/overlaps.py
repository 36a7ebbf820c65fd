"""Finds an order in which an array can be written while arrays that overlap it are read.

This is `memmove` for any strides. The target is visited by rising address, unless some element is
computed from a lower one of the target: then by falling address. The sources have its shape.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Assume, Bitcast
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.memory import Advance
from tilekit.ir.ops.thread_memory import LocalArray, SharedArray
from tilekit.ir.ops.variables import VariableAddress
from tilekit.ir.types import TileType, bool_, constant_pointer, generic_pointer, int64
from tilekit.language.elementwise import select
from tilekit.language.operands import literal, reinterpreted
from tilekit.simt.arrays.array import Array, product
from tilekit.simt.arrays.elements import Indices
from tilekit.simt.numbers.arithmetic import unary


def may_overlap(target: Array, source: Array) -> bool:
    """False if the two are known to be apart, or to be the very same elements."""
    is_same = (source.flatten(), source.itemsize, source.unit) == (
        target.flatten(),
        target.itemsize,
        target.unit,
    )
    if is_same or source.base.dtype is constant_pointer:
        return False
    first, second = (_allocation(_root(array.base)[0]) for array in (target, source))
    return first is None or second is None or first == second


def _root(pointer: Value) -> tuple[Value, list[Value]]:
    """The pointer from which this one derives, and the steps in bytes that lead from there."""
    steps = []
    while isinstance(op := pointer.producer, Advance | Assume | Bitcast):
        pointer, *distance = op.operands
        steps += distance
    return pointer, steps


def _allocation(root: Value) -> object:
    """A key that is equal for all pointers that may overlap `root`, or None if that is unknown."""
    match root.producer:
        case SharedArray(size=0):
            return SharedArray
        case SharedArray() | LocalArray():
            return root
        case VariableAddress(variable=name, space="global" | "constant"):
            return name
    return next((p.alias_group for p in current().kernel.parameters if p.value is root), None)


def flipped(array: Array, conditions: Sequence[Value]) -> Array:
    """`array`, reversed along each axis whose condition holds."""
    trace, base, strides = current(), array.base, []
    for flips, extent, stride in zip(conditions, array.extents, array.element_strides):
        last = trace.binary("mul", trace.binary("sub", extent, 1), stride)
        start = select(flips, last, literal(0, int64))
        base = trace.emit(Advance(base, trace.binary("mul", start, array.unit)))
        strides.append(select(flips, unary("neg", stride), stride))
    return array.with_axes(array.extents, strides, base)


def in_address_order(arrays: list[Array]) -> list[Array]:
    """Flip and reorder the axes of all alike, until the first has positive, falling strides."""
    trace = current()
    falls = [trace.compare("lt", stride, 0) for stride in arrays[0].element_strides]
    arrays = [flipped(array, falls) for array in arrays]
    for unsorted in reversed(range(arrays[0].ndim)):
        for axis in range(unsorted):
            outer, inner = arrays[0].element_strides[axis : axis + 2]
            swaps = trace.compare("lt", outer, inner)
            arrays = [_swapped(array, axis, swaps) for array in arrays]
    return arrays


def _swapped(array: Array, axis: int, swaps: Value) -> Array:
    extents, strides = list(array.extents), list(array.element_strides)
    for values in (extents, strides):
        x, y = values[axis : axis + 2]
        values[axis : axis + 2] = select(swaps, y, x), select(swaps, x, y)
    return array.with_axes(extents, strides)


def hazards(target: Array, sources: Sequence[Array]) -> tuple[Value, Value]:
    """Whether any element of `target` reads one at a lower address, and any one at a higher."""
    below = above = literal(False, bool_)
    for source in sources:
        if may_overlap(target, source):
            below, above = _Overlap(target, source).search(below, above)
    return below, above


class _Overlap:
    """Two arrays, with addresses in bytes from the first element of the target."""

    def __init__(self, target: Array, source: Array):
        self.target, self.source = target, source
        self.start = _distance(target.base, source.base)

    def search(self, below: Value, above: Value) -> tuple[Value, Value]:
        trace, (target, source) = current(), (self.target, self.source)
        low, high = (trace.binary("add", self.start, end) for end in _span(source))
        meets = _both(trace.compare("lt", low, _span(target)[1]), trace.compare("gt", high, 0))
        meets = _both(meets, trace.compare("gt", product(target.extents), 0))
        unordered = _both(meets, _is_interleaved(target))
        below, above = (trace.binary("or", found, unordered) for found in (below, above))
        rows = select(meets, target.extents[0], literal(0, int64))
        return self._search([rows, *target.extents[1:]], (), below, above)

    def _search(
        self, extents: Sequence[Value], outer: Indices, below: Value, above: Value
    ) -> tuple[Value, Value]:
        trace = current()
        if not extents:
            lower, higher = self._reads_of(outer)
            return trace.binary("or", below, lower), trace.binary("or", above, higher)
        with trace.region(TileType(int64), below.type, above.type) as body:
            index, below_so_far, above_so_far = body.arguments
            trace.add(Yield(self._search(extents[1:], (*outer, index), below_so_far, above_so_far)))
        loop = For(literal(0, int64), extents[0], literal(1, int64), (below, above), body)
        below, above = trace.add(loop).results
        return below, above

    def _reads_of(self, indices: Indices) -> tuple[Value, Value]:
        """Whether this element is computed from a lower one of the target, or from a higher one."""
        trace, target = current(), self.target
        written = _offset(target, indices)
        first = trace.binary("add", self.start, _offset(self.source, indices))
        last = trace.binary("add", first, self.source.itemsize - 1)
        # Find the highest element of the target that starts at or before the last byte read.
        rest = last
        for extent, stride in zip(target.extents, target.strides):
            index = trace.binary("floordiv", rest, stride.value)
            index = trace.binary("min", index, trace.binary("sub", extent, 1))
            rest = trace.binary("sub", rest, trace.binary("mul", index, stride.value))
        reach = target.itemsize + self.source.itemsize - 1
        hits = _both(trace.compare("ge", last, 0), trace.compare("lt", rest, reach))
        is_higher = trace.compare("ge", last, trace.binary("add", written, target.itemsize))
        return _both(hits, trace.compare("lt", first, written)), _both(hits, is_higher)


def _distance(start: Value, end: Value) -> Value:
    """`end - start` in bytes. A common base cancels, which lets a local array stay in registers."""
    (first, back), (second, forth) = _root(start), _root(end)
    if first is not second:
        back, forth = [_address(start)], [_address(end)]
    return current().binary("sub", _sum(forth), _sum(back))


def _address(pointer: Value) -> Value:
    return reinterpreted(reinterpreted(pointer, generic_pointer), int64)


def _offset(array: Array, indices: Sequence[Value]) -> Value:
    return _sum([current().binary("mul", n, step.value) for n, step in zip(indices, array.strides)])


def _reaches(array: Array) -> list[Value]:
    """For each axis, the bytes from its first element to its last."""
    trace, axes = current(), zip(array.extents, array.strides)
    return [trace.binary("mul", trace.binary("sub", n, 1), stride.value) for n, stride in axes]


def _span(array: Array) -> tuple[Value, Value]:
    """The offset of the lowest byte, and that just past the highest."""
    trace, reaches = current(), _reaches(array)
    low, high = (_sum([trace.binary(end, reach, 0) for reach in reaches]) for end in ("min", "max"))
    return low, trace.binary("add", high, array.itemsize)


def _is_interleaved(array: Array) -> Value:
    """Whether a row starts before the previous one ends, which takes hand-made strides."""
    trace, reaches, result = current(), _reaches(array), literal(False, bool_)
    for axis, (extent, stride) in enumerate(zip(array.extents, array.strides)):
        is_early = trace.compare("le", stride.value, _sum(reaches[axis + 1 :]))
        result = trace.binary("or", result, _both(is_early, trace.compare("gt", extent, 1)))
    return result


def _sum(terms: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(current().binary, "add"), terms, literal(0, int64))


def _both(x: Value, y: Value) -> Value:
    return current().binary("and", x, y)
