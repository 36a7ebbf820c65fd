"""Products by plain multiply-adds, in a loop over the depth."""

from __future__ import annotations

import math
from itertools import filterfalse

from tilekit.codegen.emitter import Emitter, Fragment
from tilekit.codegen.llvm import Function, Reg, i32
from tilekit.codegen.rules.products.operands import Operand, initial_sums, padding_of
from tilekit.codegen.rules.products.registry import lowers_product
from tilekit.ir.ops.hardware import Product
from tilekit.ir.types import DType
from tilekit.layout.linear import LinearMap, log2
from tilekit.layout.registers import fma_operand
from tilekit.units import FMA

_STEP = 4  # The elements of depth that a thread reads at a time.
_UNROLLED_FMAS = 1024


class _Operand(Operand):
    def __init__(self, op: Product, emit: Emitter, *, is_a: bool):
        super().__init__(op, emit, _STEP, is_a=is_a)
        self.layout = fma_operand(op.layout, op.type.shape, self.type.shape, self.depth_axis)
        self.words = self.step


@lowers_product(FMA)
def lower_by_fma(op: Product, emit: Emitter) -> Fragment:
    code, a, b = emit.code, _Operand(op, emit, is_a=True), _Operand(op, emit, is_a=False)
    sums = {key: code.variable(value) for key, value in initial_sums(op, emit).items()}
    real = filterfalse(padding_of(op).covers, sums)
    starts = {key: (a.first_needed(key), b.first_needed(key)) for key in real}
    # Unrolled steps let ptxas load the next operands under the arithmetic.
    unrolled = log2(math.gcd(a.step_count, max(1, _UNROLLED_FMAS // (_STEP * len(sums)))))
    steps = list(zip(a.steps(), b.steps()))[: 1 << unrolled]
    with code.count(i32(0), a.step_count >> unrolled) as lap:
        totals = {key: variable.get() for key, variable in sums.items()}
        for a_depth, b_depth in steps:
            rows, columns = a.at_depth(a_depth, lap, unrolled), b.at_depth(b_depth, lap, unrolled)
            for across, down in zip(LinearMap(a.step).table(), LinearMap(b.step).table()):
                for key, (row, column) in starts.items():
                    x, y = rows[row | across], columns[column | down]
                    totals[key] = _multiply_add(x, y, totals[key], op.type.dtype, code)
        for key, variable in sums.items():
            variable.set(totals[key])
    return {key: variable.get() for key, variable in sums.items()}


def _multiply_add(x: Reg, y: Reg, z: Reg, dtype: DType, code: Function) -> Reg:
    if dtype.is_float:
        return code.call(z.type, f"llvm.fma.f{dtype.bitwidth}", x, y, z, pure=True)
    return code.add(z, code.mul(x, y))
