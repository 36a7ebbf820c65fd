"""Replaces the integer comparisons whose answer is the same in every run.

Each tile index is checked before it is multiplied by the tile's extent. In a loop over an array's
tiles the check always holds, and so costs nothing once this pass has run. The same goes for a
check that an array is aligned, and for the branch or the assertion that it decides. A truncating
division of numbers that cannot be negative becomes a flooring one, of which more is known.
"""

from __future__ import annotations

import functools

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.folding import fold
from tilekit.ir.modes import FLOORING
from tilekit.ir.ops.arithmetic import Binary, Compare, Select, constant_of
from tilekit.ir.ops.control import If, Yield
from tilekit.ir.types import bool_
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(before={Stage.VECTORS})
def settle_comparisons(kernel: Kernel) -> None:
    ranges, facts = Ranges(kernel), functools.cache(lambda: Facts(kernel))

    def masks_only_zeros(op: Binary) -> bool:
        is_scalar_mask = op.function == "and" and op.x.dtype.is_integer and not op.x.shape
        return is_scalar_mask and 0 < (constant_of(op.y) or 0) < facts()[op.x].divisor

    def settle(op: Op, builder: Builder) -> list[Value] | None:
        if isinstance(op, If) and (holds := constant_of(op.condition)) is not None:
            *ops, last = (op.then if holds else op.otherwise).ops
            if isinstance(last, Yield):
                builder.ops += ops
                return list(last.values)
        if isinstance(op, Binary) and masks_only_zeros(op):
            return [builder.constant(0, op.x.dtype)]
        if isinstance(op, Compare) and op in ranges.operands:
            least, greatest = ranges.of(op.result)
            if least == greatest:
                return [builder.constant(bool(least), bool_, op.result.shape)]
        if isinstance(op, Binary) and op.function == "max" and op in ranges.operands:
            x, y = ranges.operands[op]
            if op.x.dtype.is_integer and x.low >= y.high:
                return [op.x]
        if isinstance(op, Binary) and op.function in FLOORING and op in ranges.operands:
            if all(least >= 0 for least, _ in ranges.operands[op]):
                return [builder.binary(FLOORING[op.function], op.x, op.y)]
        if isinstance(op, Binary | Compare | Select) and fold(op) is not op:
            return [builder.emit(op)]  # An operand was just settled.
        return None

    rewrite(kernel.body, settle)
    remove_dead_code(kernel)
