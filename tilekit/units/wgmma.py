"""Hopper's `wgmma`: four warps start a product that reads shared memory, and wait for it later."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import permutations

from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import FLOAT8_OPERANDS, DType, Shape
from tilekit.layout.linear import LANE_BITS, Layout, log2
from tilekit.layout.registers import matrix_bits
from tilekit.units.tensor_cores import COMMON_DTYPES, HOPPER_RATE, TensorCoreUnit, fragment_layout


class Wgmma(TensorCoreUnit):
    name = "wgmma"
    rate = HOPPER_RATE
    dtypes = COMMON_DTYPES
    least_rows, least_columns = 64, 16
    is_asynchronous = True
    uses_async_proxy = True
    prefers_computed_a_in_registers = True

    def fits(self, op: Mma) -> bool:
        return math.prod(op.result.shape[:-2]) == 1 and super().fits(op)

    def can_transpose(self, dtype: DType) -> bool:
        return dtype.itemsize == 2

    def adds_outside(self, op: Mma) -> bool:
        """wgmma sums float8 products in fewer bits than float32 has, too few for a long sum."""
        return op.a.dtype in FLOAT8_OPERANDS and not op.fast_accumulate

    def accumulator(self, shape: Shape, threads: int, *, whole_rows: bool = False) -> Layout:
        """Each warp has 16 rows in 64. Warpgroups split the rows, or else the columns."""
        _, rows, columns = matrix_bits(shape)
        return fragment_layout(shape, rows[4:6] + rows[:5:-1] + columns[:2:-1], threads)

    def reordered_accumulators(self, shape: Shape, threads: int, vector: int) -> Iterator[Layout]:
        """A thread's rows are neighbours, for up to `vector` index bits.

        Any order of the rows will do where the left operand is in registers, in the same order.
        """
        _, rows, columns = matrix_bits(shape)
        warp_bits = log2(threads) - LANE_BITS
        spread = rows[min(vector, len(rows) - 3 - warp_bits) :]
        for lanes in permutations(spread[:4], 3):
            warps = [bit for bit in spread if bit not in lanes][-warp_bits:]
            yield Layout.spread(math.prod(shape), threads, [*columns[1:3], *lanes, *warps])


WGMMA = Wgmma()
