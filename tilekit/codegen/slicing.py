"""Orders elementwise work on large fragments so that it needs few registers.

Lowered op by op, `x / (1 + exp(-x))` holds every denominator before its first division. ptxas
reorders straight code to avoid that, but not across the branches in a division, a square root or a
library function. So a chain of ops with one of those is lowered a slice of elements at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilekit.ir.core import Op
from tilekit.ir.ops.arithmetic import Binary, Bitcast, Cast, Compare, Constant, Fma, Select, Unary
from tilekit.ir.ops.tiles import Broadcast

_SLICE = 16  # Elements: enough to keep the pipelines of a warp busy.
_CHAINED = (Unary, Binary, Fma, Compare, Select, Cast, Bitcast)
_STRAIGHT = frozenset(
    "neg abs add sub mul min max min_nan max_nan floor ceil exp exp2 rsqrt tanh log log2".split()
)

Step = tuple[Op, slice | None]


def in_slices(ops: Sequence[Op]) -> Iterator[Step]:
    """The ops in the order of lowering, each with a slice of its elements, or None for all."""
    chain: list[Op] = []
    for op in ops:
        if isinstance(op, _CHAINED) and _elements(op) > _SLICE:
            chain.append(op)
            continue
        if chain and not isinstance(op, Constant):
            if not isinstance(op, Broadcast) or op.x.producer in chain:
                yield from _steps(chain)
                chain = []
        yield op, None
    yield from _steps(chain)


def _elements(op: Op) -> int:
    """How many elements of the result a thread holds."""
    return 1 if op.result.type.size == 1 else 1 << len(op.result.layout.registers)


def _branches(op: Op) -> bool:
    if not isinstance(op, Unary | Binary) or op.rounding in ("approx", "full"):
        return False
    return op.x.dtype.is_float and op.function not in _STRAIGHT


def _steps(chain: Sequence[Op]) -> Iterator[Step]:
    if not any(map(_branches, chain)):
        yield from ((op, None) for op in chain)
        return
    for start in range(0, max(map(_elements, chain)), _SLICE):
        yield from ((op, slice(start, start + _SLICE)) for op in chain if start < _elements(op))
