"""Computes `(b.T @ a.T).T` where `b` must pass through registers, and `a` need not.

wgmma can take its left operand from registers, but its right one only from shared memory. Swapping
the two saves a computed operand, such as dequantized weights, a write to shared memory and a
barrier. The transposes only relabel indices, and cost nothing.
"""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.tiles import Mma, Permute
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.operands import follows_product, passes_through_registers
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.units import WGMMA


def better_transposed(kernel: Kernel) -> list[Mma]:
    """The products whose right operand alone passes through registers, if wgmma fits them."""
    structure = Structure(kernel.body)

    def is_better(op: Mma) -> bool:
        if op.result.type.rank > 2 or not WGMMA.fits(_transposed(op, Builder())):
            return False
        left, right = (passes_through_registers(op, axis, structure) for axis in (-1, -2))
        # A product's result lies the wrong way round in registers to be a transposed operand.
        return right and not left and not follows_product(op.b)

    products = kernel.body.find(Mma)
    if any(follows_product(op.a) for op in products):
        return []  # A product that feeds another must keep its rows in the same warps.
    return list(filter(is_better, products))


@kernel_pass(needs={Stage.VECTORS}, before={Stage.UNITS})
def transpose_products(kernel: Kernel) -> None:
    if not (chosen := better_transposed(kernel)):
        return

    def transpose(op: Op, builder: Builder) -> list[Value] | None:
        if not isinstance(op, Mma) or op not in chosen:
            return None
        kernel.remark(op, "this mma runs transposed, so that its right operand stays in registers")
        return [builder.emit(Permute(builder.emit(_transposed(op, builder)), (1, 0)))]

    rewrite(kernel.body, transpose)
    remove_dead_code(kernel)


def _transposed(op: Mma, builder: Builder) -> Mma:
    a, b, accumulator = (builder.emit(Permute(x, (1, 0))) for x in op.operands)
    unpadded = (*reversed(op.unpadded[:2]), *op.unpadded[2:])
    return Mma(b, a, accumulator, op.fast_accumulate, unpadded)
