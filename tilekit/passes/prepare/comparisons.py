"""Replaces the integer comparisons whose answer is the same in every run.

Each tile index is checked before it is multiplied by the tile's extent. In a loop over an array's
tiles the check always holds, and so costs nothing once this pass has run. A truncating
division of numbers that cannot be negative becomes a flooring one, of which more is known.
"""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.folding import fold
from tilekit.ir.modes import FLOORING
from tilekit.ir.ops.arithmetic import Binary, Compare, Select
from tilekit.ir.types import bool_
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(before={Stage.VECTORS})
def settle_comparisons(kernel: Kernel) -> None:
    ranges = Ranges(kernel)

    def settle(op: Op, builder: Builder) -> list[Value] | None:
        if isinstance(op, Compare) and op in ranges.operands:
            least, greatest = ranges.of(op.result)
            if least == greatest:
                return [builder.constant(bool(least), bool_, op.result.shape)]
        elif isinstance(op, Binary) and op.function in FLOORING and op in ranges.operands:
            if all(least >= 0 for least, _ in ranges.operands[op]):
                return [builder.binary(FLOORING[op.function], op.x, op.y)]
        elif isinstance(op, Binary | Select) and fold(op) is not op:  # An operand was just settled.
            return [builder.emit(op)]
        return None

    rewrite(kernel.body, settle)
    remove_dead_code(kernel)
