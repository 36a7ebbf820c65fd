"""Decides how many elements each instruction of a memory access moves."""

from __future__ import annotations

import math

from tilekit.arch import Arch
from tilekit.ir.core import Kernel
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.memory import (
    Atomic,
    Gather,
    IndexedAccess,
    Load,
    Scatter,
    Store,
    TileAccess,
)
from tilekit.ir.types import DType, bfloat16, float16, float32
from tilekit.layout.linear import axis_bits, log2
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.passes.analysis.coalescing import contiguous_bits, moved_tile, unit_axis
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(gives={Stage.VECTORS})
def vectorize(kernel: Kernel, arch: Arch) -> None:
    """Give each access the widest vector that is allowed, aligned, and masked as a whole."""
    facts = Facts(kernel)
    for op in kernel.body.walk():
        if isinstance(op, Load | Store) and not op.is_ordered:
            op.vector = _tile_vector(op, facts)
        elif isinstance(op, Store) and op.adds:
            op.vector = _tile_vector(op, facts)[: log2(_atomic_addends(op.tile.dtype, arch))]
        elif isinstance(op, Gather | Scatter) and not op.is_ordered:
            op.vector = _indexed_vector(op, facts)
            if isinstance(op, Gather):
                op.repeats = _repeating_bits(op, facts)
        elif isinstance(op, Atomic) and op.function == "add":
            op.vector = _indexed_vector(op, facts)[: log2(_atomic_addends(op.result.dtype, arch))]


def _atomic_addends(dtype: DType, arch: Arch) -> int:
    """How many elements one instruction can add to."""
    if arch.has_vector_atomics and dtype in (float16, bfloat16, float32):
        return VECTOR_BYTES // dtype.itemsize
    return 2 if dtype is float16 else 1


def _tile_vector(op: TileAccess, facts: Facts) -> tuple[int, ...]:
    array, (dtype, shape) = op.array, op.tile_type
    axis = unit_axis(array, shape)
    if axis is None:
        return ()
    multiples = [op.origin[axis], *([array.extents[axis]] if op.checked else [])]
    multiples += [
        stride
        for other, (extent, stride) in enumerate(zip(array.extents, array.strides))
        if other != axis and constant_of(extent) != 1
    ]
    aligned = math.gcd(facts[array.base].divisor, VECTOR_BYTES) // dtype.itemsize or 1
    width = math.gcd(aligned, op.true_shape[axis], *(facts[value].divisor for value in multiples))
    return tuple(axis_bits(shape, axis)[: log2(width)])


def _repeating_bits(op: Gather, facts: Facts) -> tuple[int, ...]:
    """The index bits that change no operand, as the low ones of `i` in `table[i // 16]`."""
    varying = (x for x in op.operands[1:] if constant_of(x) is None)
    columns = zip(*(facts[x].steps for x in varying))
    return tuple(1 << n for n, steps in enumerate(columns) if set(steps) == {0})


def _indexed_vector(op: IndexedAccess, facts: Facts) -> tuple[int, ...]:
    offsets, itemsize = facts[op.offsets], moved_tile(op).dtype.itemsize
    aligned = math.gcd(facts[op.base].divisor, VECTOR_BYTES) // itemsize or 1
    run = contiguous_bits(offsets.steps)[: log2(aligned)]
    while run:
        others = [step for n, step in enumerate(offsets.steps) if step and 1 << n not in run]
        whole = op.mask is None or all(facts[op.mask].steps[log2(bit)] == 0 for bit in run)
        if whole and math.gcd(offsets.divisor, *others) >= 1 << len(run):
            break
        run.pop()
    return tuple(run)
