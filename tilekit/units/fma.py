"""Plain multiply-adds, for the products that no tensor core takes."""

from __future__ import annotations

import math

from tilekit.arch import Arch
from tilekit.ir import types
from tilekit.ir.ops.hardware import Unit
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import DType, Shape
from tilekit.layout.linear import Layout, log2
from tilekit.layout.registers import matrix_bits
from tilekit.units.tensor_cores import HOPPER_RATE


class MultiplyAdds(Unit):
    name = "fma"
    rate = HOPPER_RATE  # Too high, but only the wgmma schedule estimates cycles.
    registers_per_sum = 2  # The operands need about as many registers as the accumulator.

    def fits(self, op: Mma) -> bool:
        return True

    def explain(self, op: Mma) -> str:
        if op.a.dtype == types.float32:
            return "mma runs without tensor cores: they take float32 only when cast to tfloat32"
        return "mma runs without tensor cores: they need 16 rows, 8 columns and 32 bytes of depth"

    def operand_dtype(self, dtype: DType, accumulator: DType, arch: Arch) -> DType:
        return accumulator

    def can_transpose(self, dtype: DType) -> bool:
        return True

    def accumulator(self, shape: Shape, threads: int, *, whole_rows: bool = False) -> Layout:
        """Each thread gets a small square, so that it uses every element that it loads often."""
        batch, rows, columns = matrix_bits(shape)
        held = max(0, log2(math.prod(shape)) - log2(threads))
        columns = columns[min(2, (held + 1) // 2) :]
        lanes = columns[:3] + rows[:2]
        rest = batch + rows[2:3] + columns[3:4] + rows[3:] + columns[4:]
        return Layout.spread(math.prod(shape), threads, lanes + rest)


FMA = MultiplyAdds()
