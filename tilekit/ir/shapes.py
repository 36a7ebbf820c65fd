"""How a shape relates to its *padded* shape, whose extents are the next powers of two."""

from __future__ import annotations

import math

from tilekit.ir.types import Shape


def padded_extent(extent: int) -> int:
    return 1 << (extent - 1).bit_length()


def padded_shape(shape: Shape) -> Shape:
    return tuple(map(padded_extent, shape))


def padded_size(shape: Shape) -> int:
    return math.prod(padded_shape(shape))


def needs_padding(shape: Shape) -> bool:
    return any(extent & extent - 1 for extent in shape)


def pads_alike(first: Shape, second: Shape) -> bool:
    """Whether two shapes of one size have their padding in the same places.

    A reshape between such shapes moves nothing. (5, 16) and (80,) both end in 48 elements of
    padding, but (2, 40) has 24 after each row.
    """
    return _unbroken_runs(first) == _unbroken_runs(second)


def _unbroken_runs(shape: Shape) -> list[int]:
    """`shape`, with each axis that has no padding merged into the axis before it."""
    runs = [1]
    for extent in shape:
        if extent != padded_extent(extent) and runs != [1]:
            runs.append(1)
        runs[-1] *= extent
    return runs


def with_extent(shape: Shape, axis: int, *extents: int) -> Shape:
    """`shape`, with any number of `extents` in place of that of `axis`."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])
