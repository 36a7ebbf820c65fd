"""Takes a mask apart into conditions on the whole tile, and bounds along its axes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Binary, Compare, constant_of
from tilekit.ir.ops.tiles import Rearrangement
from tilekit.ir.types import Shape
from tilekit.layout.linear import LinearMap
from tilekit.passes.analysis.affine import Affines, source_axes
from tilekit.passes.analysis.refusal import Refusal

_MOST_TERMS = 64


class Bound(NamedTuple):
    """`position < limit`, or `<=` if it is `inclusive`. One that `is_lower` is its negation.

    `position` is a tile that rises in steps of 1 along `axis` of the mask. `limit` is uniform.
    """

    axis: int
    position: Value
    limit: Value
    inclusive: bool = False
    is_lower: bool = False


def conjuncts(mask: Value | None) -> Iterator[tuple[Value, LinearMap]]:
    """The tiles whose `and` is `mask`, each with the map from the mask's indices to its own."""
    pending = [] if mask is None else [(mask, LinearMap.identity(mask.type.size))]
    for _ in range(_MOST_TERMS):
        if not pending:
            break
        term, indices = pending.pop()
        match op := term.producer:
            case Rearrangement():
                pending.append((op.x, indices.then(op.source_index)))
            case Binary(function="and"):
                pending += [(op.y, indices), (op.x, indices)]
            case _:
                yield term, indices
    yield from pending


def as_bound(term: Value, indices: LinearMap, shape: Shape, affines: Affines) -> Bound | None:
    """What one of the `conjuncts` of a mask of `shape` says, if it is a bound."""
    op = term.producer
    if not isinstance(op, Compare) or op.predicate in ("eq", "ne") or op.x.dtype.bitwidth < 32:
        return None
    index, limit = (op.y, op.x) if affines.is_uniform(op.x) else (op.x, op.y)
    try:
        rising = affines[index]
    except Refusal:
        return None
    axes = source_axes(indices, shape, index.shape)
    if axes is None or not affines.is_uniform(limit) or (axis := rising.counting_axis) is None:
        return None
    is_lower = (op.predicate in ("gt", "ge")) == (index is op.x)
    return Bound(axes[axis], index, limit, (op.predicate in ("le", "ge")) != is_lower, is_lower)


def unshaped(tile: Value) -> Value:
    """The value that `tile` only rearranges."""
    while isinstance(tile.producer, Rearrangement):
        tile = tile.producer.x
    return tile


def are_equal(first: Value, second: Value) -> bool:
    """Whether two uniform tiles are known to hold the same number."""
    number = constant_of(first)
    return (
        unshaped(first) is unshaped(second) or number is not None and number == constant_of(second)
    )
