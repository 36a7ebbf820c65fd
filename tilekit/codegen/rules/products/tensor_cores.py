"""The operands and instruction shapes that `mma.sync` and `wgmma` share."""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter, Fragment
from tilekit.codegen.llvm import Reg
from tilekit.codegen.rules.products.operands import Operand
from tilekit.codegen.target import MmaShape
from tilekit.ir.ops.hardware import Product
from tilekit.layout.linear import LinearMap, axis_bits
from tilekit.layout.registers import mma_operand
from tilekit.units.tensor_cores import STEP_BYTES


def is_tall(op: Product, emit: Emitter) -> bool:
    """Whether one instruction gives a warp 16 rows, and not 8."""
    return op.a_type.dtype.itemsize < 8 or emit.target.arch.has_tall_float64_mma


def lower_rows_bit(op: Product) -> int:
    """The accumulator's index bit that tells a thread's two rows in one instruction apart."""
    return next(bit for bit in axis_bits(op.type.shape, -2) if bit not in op.layout.threads)


def instruction_shape(op: Product, rows: int, columns: int) -> MmaShape:
    a, b = op.a_type.dtype, op.b_type.dtype
    return MmaShape(rows, columns, STEP_BYTES // a.itemsize, a, b, op.type.dtype)


class TensorCoreOperand(Operand):
    def __init__(self, op: Product, emit: Emitter, *, is_a: bool):
        itemsize = (op.a_type if is_a else op.b_type).dtype.itemsize
        super().__init__(op, emit, STEP_BYTES // itemsize, is_a=is_a)
        shapes = op.type.shape, self.type.shape
        self.layout = mma_operand(op.layout, *shapes, self.depth_axis, itemsize)
        # PTX orders the elements by their place in a register, then by the upper or lower eight
        # rows of A, then by the first or second half of the step.
        rows = [self.first_needed(lower_rows_bit(op))] if is_a and is_tall(op, emit) else []
        self.words = rows if itemsize == 8 else self.step[:-3] + rows + self.step[-1:]

    def registers(self, fragment: Fragment, accumulator_key: int) -> list[Reg]:
        """The operand registers of the instruction whose results begin at `accumulator_key`."""
        first = self.first_needed(accumulator_key)
        elements = [fragment[first | offset] for offset in LinearMap(self.words).table()]
        return elements if self.type.dtype.itemsize == 8 else self.emit.code.pack(elements)
