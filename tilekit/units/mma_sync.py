"""`mma.sync`: a warp multiplies operands that it holds in registers. Every supported GPU has it."""

from __future__ import annotations

from tilekit.ir import types
from tilekit.ir.types import DType, Shape
from tilekit.layout.linear import Layout
from tilekit.layout.registers import matrix_bits
from tilekit.units.tensor_cores import COMMON_DTYPES, HOPPER_RATE, TensorCoreUnit, fragment_layout


class MmaSync(TensorCoreUnit):
    name = "mma.sync"
    rate = HOPPER_RATE
    dtypes = (*COMMON_DTYPES, types.float64)
    least_rows, least_columns = 16, 8

    def can_transpose(self, dtype: DType) -> bool:
        """`ldmatrix` transposes 16-bit elements, and wider ones can be read one at a time."""
        return dtype.itemsize >= 2

    def accumulator(self, shape: Shape, threads: int, *, whole_rows: bool = False) -> Layout:
        """Unless rows must stay whole, warps get square parts, which need the fewest operands."""
        batch, rows, columns = matrix_bits(shape)
        warps = batch
        while len(rows) > 4 or len(columns) > 3:
            split_rows = len(rows) > 4 and (whole_rows or len(rows) >= len(columns))
            warps.append((rows if split_rows else columns).pop())
        return fragment_layout(shape, warps, threads)


MMA_SYNC = MmaSync()
