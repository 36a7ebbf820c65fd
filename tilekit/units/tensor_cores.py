"""What the units on tensor cores have in common."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from tilekit.arch import Arch
from tilekit.ir import types
from tilekit.ir.ops.hardware import Unit
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import FLOAT8_OPERANDS, DType, Shape
from tilekit.layout.linear import Layout
from tilekit.layout.registers import matrix_bits

STEP_BYTES = 32  # The depth that one instruction covers.
HOPPER_RATE = 4096  # 2,048 multiply-adds of float16 in each cycle.

COMMON_DTYPES = (
    types.float16,
    types.bfloat16,
    types.tfloat32,
    types.int8,
    types.uint8,
    *FLOAT8_OPERANDS,
)


class TensorCoreUnit(Unit):
    dtypes: ClassVar[tuple[DType, ...]]
    least_rows: ClassVar[int]
    least_columns: ClassVar[int]

    def fits(self, op: Mma) -> bool:
        rows, columns = op.result.shape[-2:]
        large = rows >= self.least_rows and columns >= self.least_columns
        deep = op.a.shape[-1] * op.a.dtype.itemsize >= STEP_BYTES
        return op.a.dtype in self.dtypes and large and deep

    def explain(self, op: Mma) -> str:
        return f"mma runs on tensor cores, by {self.name}"

    def operand_dtype(self, dtype: DType, accumulator: DType, arch: Arch) -> DType:
        return types.float16 if dtype in FLOAT8_OPERANDS and not arch.has_float8 else dtype

    def can_chain(self, dtype: DType) -> bool:
        return dtype.itemsize == 2  # A lane's two columns of the result then fill one register.


def fragment_layout(shape: Shape, warps: Sequence[int], threads: int) -> Layout:
    """An accumulator in which a lane holds two neighbouring columns, and four lanes share a row."""
    _, rows, columns = matrix_bits(shape)
    return Layout.spread(math.prod(shape), threads, [*columns[1:3], *rows[:3], *warps])
