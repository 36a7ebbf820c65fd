"""The index bits that should number a thread's registers, and not tell threads apart.

An access is as fast whichever thread takes which run of neighbouring elements. What is computed
from the tile can depend on that a good deal.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilekit.ir.core import Op, Value
from tilekit.ir.ops.arithmetic import Select
from tilekit.ir.ops.memory import Load, Store
from tilekit.ir.ops.tiles import Broadcast, Reduce
from tilekit.ir.types import DType
from tilekit.layout.linear import axis_bits, log2
from tilekit.passes.analysis.coalescing import moved_tile

_LEAST_RUN_BYTES = 64  # Of the neighbouring elements that a warp should move together.
_LEAST_VECTOR_BYTES = 4
_LEAST_LARGE_RESULT = 512
_LEAST_LARGE_SOURCE = 1024


class Wish(NamedTuple):
    """A wish that `is_urgent` is worth narrower vectors, but only if all its bits are granted."""

    tile: Value
    bits: Sequence[int]  # The most wanted first.
    is_urgent: bool


def wish_of(op: Op) -> Wish | None:
    match op:
        case Select(x=Value(producer=Broadcast() as half)) if _is_half(half, op.y.producer):
            # Threads on both sides of a concatenation would each compute both, and keep one.
            return Wish(op.result, _repeating_bits(half), is_urgent=True)
        case Reduce(inputs=(x, *_)) if op.results[0].type.size >= _LEAST_LARGE_RESULT:
            # Warps would otherwise send each other partial results as large as the whole one.
            return Wish(x, axis_bits(x.shape, op.axis), is_urgent=True)
        case Broadcast() if op.x.type.size >= _LEAST_LARGE_SOURCE:
            # A thread that has the same columns of every row holds fewer weights of a norm.
            return Wish(op.result, _repeating_bits(op), is_urgent=False)
        case Load() | Store() if op.unpadded:
            return Wish(moved_tile(op), _bits_of_padding(op), is_urgent=False)
    return None


def _repeating_bits(op: Broadcast) -> list[int]:
    return [1 << n for n, bit in enumerate(op.source_index) if not bit]


def _is_half(first: Broadcast, second: Op | None) -> bool:
    is_doubled = first.result.type.size == 2 * first.x.type.size
    return is_doubled and isinstance(second, Broadcast) and second.x.shape == first.x.shape


def _bits_of_padding(op: Load | Store) -> list[int]:
    """The top bits of an axis that is a quarter padding. Registers of padding take no code."""
    for axis, (full, true) in enumerate(zip(op.tile_type.shape, op.true_shape)):
        if 4 * true <= 3 * full:
            return axis_bits(op.tile_type.shape, axis)[:-4:-1]
    return []


def without_wished_bits(
    order: Sequence[int], wishes: Sequence[Wish], dtype: DType, vector: int, threads: int
) -> list[int]:
    """The bits of `order`, which goes by rising address, that are left to spread over `threads`."""
    near, left = order[: log2(max(_LEAST_RUN_BYTES // dtype.itemsize, 1))], list(order)
    narrowest = min(vector, log2(max(_LEAST_VECTOR_BYTES // dtype.itemsize, 1)))
    for wish in sorted(wishes, key=lambda wish: not wish.is_urgent):
        bits = [bit for bit in wish.bits if bit in left and bit not in near]
        spare = max(0, len(left) - log2(threads) - (narrowest if wish.is_urgent else vector))
        if wish.is_urgent and (len(bits) > spare or not set(near).isdisjoint(wish.bits)):
            continue
        left = [bit for bit in left if bit not in bits[:spare]]
    return left
