"""Whether two tiles lie a constant distance apart in memory, and so share no element."""

from __future__ import annotations

from collections import Counter
from itertools import product

from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Binary, constant_of
from tilekit.ir.ops.memory import Advance, TileAccess
from tilekit.passes.analysis.coalescing import unit_axis

_MOST_TERMS, _MOST_ROWS = 256, 4096  # These bound the time. Knowing less is always safe.


def _distance(start: Value, end: Value) -> int | None:
    """`end - start` for two pointers, in bytes, if all the run-time terms cancel."""
    terms, total, pending = Counter[Value](), 0, [(end, 1), (start, -1)]
    for _ in range(_MOST_TERMS):
        if not pending:
            return None if any(terms.values()) else total
        value, factor = pending.pop()
        match value.producer:
            case _ if (number := constant_of(value)) is not None:
                total += factor * int(number)
            case Advance(pointer=x, distance=y) | Binary(function="add", x=x, y=y):
                pending += [(x, factor), (y, factor)]
            case Binary(function="mul", x=x, y=y) if (number := constant_of(y)) is not None:
                pending.append((x, factor * int(number)))
            case _:
                terms[value] += factor
    return None


def starts_at_corner(op: TileAccess) -> bool:
    return all(constant_of(start) == 0 for start in op.origin)


def are_disjoint(first: TileAccess, second: TileAccess) -> bool:
    """Whether two accesses touch no common byte, if the values that they share do not change."""
    (dtype, shape), strides = first.tile_type, list(map(constant_of, first.array.strides))
    if (
        second.tile_type != first.tile_type
        or list(map(constant_of, second.array.strides)) != strides
    ):
        return False
    distance, inner = _distance(first.array.base, second.array.base), unit_axis(first.array, shape)
    if distance is None or inner is None or None in strides:
        return False
    if not all(map(starts_at_corner, (first, second))):
        return False
    if first.tile_type.size // shape[inner] << len(shape) > _MOST_ROWS:
        return False
    # How far a row of one tile can lie from a row of the other, along each outer axis.
    gaps = [
        [int(stride or 0) * dtype.itemsize * n for n in range(1 - size, size)]
        for axis, (stride, size) in enumerate(zip(strides, shape))
        if axis != inner
    ]
    return all(abs(distance + sum(gap)) >= shape[inner] * dtype.itemsize for gap in product(*gaps))
