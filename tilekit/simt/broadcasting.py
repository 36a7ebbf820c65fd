"""Index arithmetic for kernels that give each thread a position in broadcast arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilekit.ir.ops.thread_memory import ARRAY_ALIGNMENT
from tilekit.simt.numbers.scalars import Scalar, thread_builtin

_MOST_LANES = 8  # Each lane is another copy of the user's function.
_LEAST_FOR_LANES = 2**20  # With fewer elements, a GPU needs a thread for each to be busy.


def lanes_for(count: int, dtypes: Sequence[np.dtype]) -> int:
    """How many of `count` elements a thread should take at once, to make the widest accesses."""
    widest = max(dtype.itemsize for dtype in dtypes)
    if count < _LEAST_FOR_LANES or ARRAY_ALIGNMENT % widest:
        return 1
    return min(ARRAY_ALIGNMENT // widest, _MOST_LANES)


@thread_builtin
def unravel(position: Any, shape: Sequence[Any]) -> tuple[Any, ...]:
    """The index that comes at `position` in row-major order."""
    if not shape:
        return ()
    *outer, last = shape
    return (*unravel(position // last, outer), position % last) if outer else (position,)


@thread_builtin
def broadcast_index(index: tuple[Any, ...], shape: Sequence[Scalar]) -> tuple[Any, ...]:
    """The index, in an array of `shape`, of what broadcasts to `index`.

    A kernel is specialized on the extents that are 1, so this costs nothing at run time.
    """
    own = index[len(index) - len(shape) :]
    return tuple(0 if extent.constant == 1 else each for each, extent in zip(own, shape))
