"""Reads the memory of an array as another dtype."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Assume, Bitcast, constant_of
from tilekit.ir.types import DType, int64
from tilekit.language.methods import method_of
from tilekit.language.operands import literal
from tilekit.language.printing.checks import assert_
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import as_dtype
from tilekit.tiles.memory.array import Array, limit_magnitude


@method_of(Array)
@builtin
def view(array: Array, dtype: Any) -> Array:
    """The same bytes as an array of `dtype`, as in NumPy.

    If the item size changes, the last axis must be contiguous, and its extent changes to match.
    For larger items, the address and every row must also be aligned to them. An empty array needs
    only rows of a whole number of items.
    """
    target = as_dtype(dtype)
    old, new = array.dtype.itemsize, target.itemsize
    if old == new:
        return Array(array.base, array.extents, array.element_strides, target, array.name)
    _require_contiguous_rows(array, target)
    trace = current()
    counts = [array.extents[-1], *array.element_strides[:-1]]
    if old > new:
        index = array.index_dtype
        problem = f"as {target}, `{array.name}` has an extent or a stride that does not fit {index}"
        for count in counts:
            limit_magnitude(count, index.bounds[1] // (old // new), problem)
        counts = [trace.binary("mul", count, old // new) for count in counts]
    else:
        _require_whole_items(array, target)
        counts = [trace.binary("floordiv", count, new // old) for count in counts]
    extents = (*array.extents[:-1], counts[0])
    strides = (*counts[1:], literal(1, array.index_dtype))
    return Array(array.base, extents, strides, target, array.name)


def _require_contiguous_rows(array: Array, target: DType) -> None:
    last_axis = (*array.extents[-1:], *array.element_strides[-1:])
    if 1 in map(constant_of, last_axis):
        return
    if not any(map(_may_be_zero, array.extents)):
        raise TileTypeError(
            f"`{array.name}` can be viewed as {target} only if its last axis is known to be "
            f"contiguous, since {array.dtype} has another size",
            hint="pass a contiguous copy",
        )
    holds = _any(current().compare("eq", number, 1) for number in last_axis)
    assert_(Tile(_unless_empty(array, holds)), f"the last axis of `{array.name}` is not contiguous")


def _require_whole_items(array: Array, target: DType) -> None:
    trace, group = current(), target.itemsize // array.dtype.itemsize

    def divides(factor: int, count: Value) -> Value:
        return trace.compare("eq", trace.binary("and", count, factor - 1), 0)

    aligned = divides(target.itemsize, trace.emit(Bitcast(array.base, int64)))
    for extent, stride in zip(array.extents[:-1], array.element_strides):
        unused = trace.compare("le", extent, 1)
        aligned = trace.binary("and", aligned, _any([unused, divides(group, stride)]))
    whole = trace.binary("and", divides(group, array.extents[-1]), _unless_empty(array, aligned))
    assert_(Tile(whole), f"the rows of `{array.name}` are not whole, aligned {target} items")


def _may_be_zero(extent: Value) -> bool:
    """Whether `extent` may be 0 at run time, which is so only if compiled for an empty axis."""
    if isinstance(extent.producer, Assume):
        return extent.producer.minimum == 0
    parameters = current().kernel.parameters
    return constant_of(extent) == 0 or any(p.value is extent and p.minimum == 0 for p in parameters)


def _unless_empty(array: Array, holds: Value) -> Value:
    """`holds`, or true if the array is empty, since its address and strides then mean nothing."""
    extents = filter(_may_be_zero, array.extents)
    return _any([holds, *(current().compare("eq", extent, 0) for extent in extents)])


def _any(conditions: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(current().binary, "or"), conditions)
