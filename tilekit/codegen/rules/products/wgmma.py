"""Products by `wgmma`, which finds its operands in shared memory through matrix descriptors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tilekit.arch import WARPGROUP
from tilekit.codegen.addressing import groups
from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Reg, i32
from tilekit.codegen.rules.casts import literal
from tilekit.codegen.rules.products.operands import Operand, padding_of
from tilekit.codegen.rules.products.registry import lowers_product
from tilekit.codegen.rules.products.tensor_cores import (
    TensorCoreOperand,
    instruction_shape,
    lower_rows_bit,
)
from tilekit.ir.core import Op
from tilekit.ir.ops.control import For
from tilekit.ir.ops.hardware import AwaitProducts, InParts, Product
from tilekit.ir.ops.rings import Peek, Pin, Release
from tilekit.layout.linear import LinearMap, axis_bits
from tilekit.layout.shared import Swizzled
from tilekit.units import WGMMA
from tilekit.units.tensor_cores import STEP_BYTES

_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}  # A descriptor's code for each width in bytes.
_MOST_HOISTED_DESCRIPTORS = 12


def _crowded_products(emit: Emitter) -> set[Op]:
    """The products of each loop that has too many unchanging descriptors to keep.

    They would overflow the uniform registers, and ptxas would then use none for the whole loop.
    """
    crowded = set[Op]()
    for loop in emit.kernel.body.find(For):
        products = [op for op in loop.body.ops if isinstance(op, Product) and op.is_asynchronous]
        local = loop.body.local_values() if products else set()
        depths = (
            op.extents[2] * op.a_type.dtype.itemsize
            for op in products
            for x in op.buffers
            if x not in local
        )
        if sum(depths) > _MOST_HOISTED_DESCRIPTORS * STEP_BYTES:
            crowded.update(products)
    return crowded


class _Descriptors:
    """Matrix descriptors for the parts of an operand that this warpgroup multiplies."""

    def __init__(self, operand: Operand, swizzled: Swizzled, emit: Emitter):
        self.code, self.offsets = emit.code, swizzled.unswizzled
        self.transposed = swizzled.inner != 2 + operand.depth_axis
        group = self.code.binary("lshr", emit.warp, 2)
        own = emit.evaluate(LinearMap(map(self.offsets, operand.layout.warps[2:])), group)
        address = self.code.and_(self.code.add(emit.scalar(operand.value), own), 0x3FFFF)
        panel_bytes = swizzled.width * swizzled.shape[1 - swizzled.inner]
        leading = (panel_bytes if self.transposed else 16) >> 4 & 0x3FFF
        # A descriptor holds, in units of 16 bytes, the address at bit 0, the leading dimension's
        # offset at bit 16 and the stride dimension's at bit 32. The swizzle mode is at bit 62.
        self.low = self.code.add(self.code.binary("lshr", address, 4), leading << 16)
        self.high = i32(8 * swizzled.width >> 4 | _SWIZZLE_MODES[swizzled.width] << 30)

    def __getitem__(self, index: int) -> Reg:
        low = self.code.add(self.low, self.offsets(index) >> 4)
        return self.code.bitcast(self.code.vector([low, self.high]), "i64")


def _instructions(
    op: Product, wanted: Sequence[int], fixed: Sequence[int], emit: Emitter
) -> list[list[int]]:
    """The accumulator's keys for each instruction of one step. A thread has 4 in 8 columns."""
    settled = (*op.layout.warps, *fixed)
    columns = [bit for bit in axis_bits(op.type.shape, 1) if bit not in settled]
    # An instruction must fit in the registers that a thread starts with, before any `setmaxnreg`.
    is_crowded = emit.kernel.threads * emit.kernel.resident_blocks > 3 * WARPGROUP
    columns = columns[: 7 if is_crowded else 8]
    whole = groups(wanted, [columns[0], lower_rows_bit(op), *columns[3:]])
    padding, least = padding_of(op), 8 if op.type.dtype.is_integer else 4  # N grows by 16, or by 8.
    counts = ((keys, sum(not padding.covers(key) for key in keys[::least])) for keys in whole)
    return [keys[: count * least] for keys, count in counts if count]


@lowers_product(WGMMA)
def lower_by_wgmma(op: Product, emit: Emitter) -> Fragment:
    return _start(op, emit.keys(op.result), (), emit)


def _start(op: Product, wanted: Sequence[int], fixed: Sequence[int], emit: Emitter) -> Fragment:
    """Start the instructions for the `wanted` keys, which all agree in the index bits `fixed`."""
    cores = emit.target.tensor_cores
    a, b = TensorCoreOperand(op, emit, is_a=True), TensorCoreOperand(op, emit, is_a=False)
    instructions = _instructions(op, wanted, fixed, emit)
    right = _Descriptors(b, op.b_in_shared, emit)
    left = _Descriptors(a, op.a_in_shared, emit) if op.a_in_shared else None
    if op in emit.once(_crowded_products):
        for descriptors in filter(None, (left, right)):
            (descriptors.low,) = cores.pin([descriptors.low])

    real = sorted(key for keys in instructions for key in keys)
    sums = {key: emit.fragments[op.accumulator][key] for key in real} if op.accumulator else {}
    words: dict[tuple[int, int], list[Reg]] = {}
    if left is None:
        for depth, keys in itertools.product(a.steps(), instructions):
            words[depth, keys[0]] = cores.pin(a.registers(a.at_depth(depth), keys[0]))
    # Every write to a register that wgmma reads must come before `wgmma.fence`.
    settled = cores.wgmma_fence([] if op.chained else list(sums.values()))
    sums.update(zip(list(sums), settled))

    transposed = bool(left and left.transposed), right.transposed
    for across, down in zip(a.steps(), b.steps()):
        for keys in instructions:
            x = left[a.first_needed(keys[0]) | across] if left else words[across, keys[0]]
            y = right[b.first_needed(keys[0]) | down]
            accumulator = [sums[key] for key in keys] if keys[0] in sums else None
            shape = instruction_shape(op, 64, 2 * len(keys))
            sums.update(zip(keys, cores.wgmma(shape, x, y, accumulator, transposed)))
    cores.wgmma_commit()
    # Padding that is constant needs no registers, and leaves what computed it dead.
    zero = literal(0, op.type.dtype)
    return sums | {key: zero for key in wanted if key not in sums}


@lowers(AwaitProducts)
def lower_await_products(op: AwaitProducts, emit: Emitter) -> Sequence[Fragment]:
    fragments = [emit.fragments[product] for product in op.products]
    registers = [register for fragment in fragments for register in fragment.values()]
    finished = iter(emit.target.tensor_cores.wgmma_wait(op.pending, registers))
    return [{key: next(finished) for key in fragment} for fragment in fragments]


@lowers(InParts)
def lower_in_parts(op: InParts, emit: Emitter) -> Sequence[Fragment]:
    product, *ops, end = op.body.ops
    assert isinstance(product, Product)
    tile, parts = Fragment(), LinearMap(op.bits).table()
    for part in parts:
        keys = [key for key in emit.keys(product.result) if key & sum(op.bits) == part]
        emit.fragments[product.result] = _start(product, keys, op.bits, emit)
        partial = {product.result}  # The values that have only these keys.
        for inner in ops:
            if partial.isdisjoint(inner.operands):
                is_late = isinstance(inner, Release | Peek)
                emit.run([inner] if part == parts[-1 if is_late else 0] else [])
                continue
            partial.add(inner.result)
            if isinstance(inner, Pin) and part == parts[-1]:
                emit.fragments[inner.result] = emit.fragments[inner.x]
            elif isinstance(inner, Pin | AwaitProducts):
                emit.run([inner])
            else:
                emit.fragments[inner.result] = emit.lower_elements(inner, keys)
        tile |= emit.fragments[end.operands[0]]
    return [dict(sorted(tile.items())), *(emit.fragments[value] for value in end.operands[1:])]
