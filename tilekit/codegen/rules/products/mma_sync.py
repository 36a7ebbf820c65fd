"""Products by `mma.sync`, on operands that each warp first reads into registers."""

from __future__ import annotations

from tilekit.codegen.addressing import groups
from tilekit.codegen.emitter import Emitter, Fragment
from tilekit.codegen.llvm import Reg
from tilekit.codegen.rules.products.operands import initial_sums, padding_of
from tilekit.codegen.rules.products.registry import lowers_product
from tilekit.codegen.rules.products.tensor_cores import (
    TensorCoreOperand,
    instruction_shape,
    is_tall,
)
from tilekit.ir.ops.hardware import Product
from tilekit.layout.linear import axis_bits, log2
from tilekit.units import MMA_SYNC


@lowers_product(MMA_SYNC)
def lower_by_mma_sync(op: Product, emit: Emitter) -> Fragment:
    a, b = TensorCoreOperand(op, emit, is_a=True), TensorCoreOperand(op, emit, is_a=False)
    sums = initial_sums(op, emit)
    shape = instruction_shape(op, 16 if is_tall(op, emit) else 8, 8)
    bits = [1, *axis_bits(op.type.shape, -2)[3 : log2(shape.m)]]
    padding = padding_of(op)
    instructions = [
        keys for keys in groups(emit.keys(op.result), bits) if not padding.covers(keys[0])
    ]
    for across, down in zip(a.steps(), b.steps()):
        rows, columns = _words(a, across, instructions), _words(b, down, instructions)
        for keys in instructions:
            operands = rows[a.first_needed(keys[0])], columns[b.first_needed(keys[0])]
            results = emit.target.tensor_cores.mma(shape, *operands, [sums[key] for key in keys])
            sums.update(zip(keys, results))
    return sums


def _words(
    operand: TensorCoreOperand, depth: int, instructions: list[list[int]]
) -> dict[int, list[Reg]]:
    """The operand's registers for one step, which several instructions share."""
    fragment = operand.at_depth(depth)
    users = {operand.first_needed(keys[0]): keys[0] for keys in instructions}
    return {first: operand.registers(fragment, key) for first, key in users.items()}
