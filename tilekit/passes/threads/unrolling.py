"""Unrolls grid-stride loops, so that each thread has several loads in flight.

LLVM leaves a loop with a run-time step alone, since counting its iterations takes a division.
This pass needs no count: it runs *rounds* of four iterations while a round's last index is in
range, and then the original loop runs the rest.
"""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import Block, For, If, Yield
from tilekit.ir.ops.thread_memory import CheckIndex, ElementAccess, ReadElement
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_COPIES = 4
_MOST_OPS = 100
_SAFE = 2**58  # Sums of a few numbers up to this cannot overflow.


@kernel_pass(needs={Stage.INVARIANT_READS}, before={Stage.NARROW_INTEGERS})
def unroll_strided_loops(kernel: Kernel) -> None:
    loops = {loop for loop in kernel.body.find(For) if _waits_for_memory(loop)}
    if not loops:
        return
    ranges = Ranges(kernel)

    def unroll(op: Op, builder: Builder) -> None:
        if isinstance(op, For) and op in loops:
            start, stop, step, *_ = ranges.operands[op]
            if start.low >= 0 and step.low > 0 and stop.high > 0:
                _run_whole_rounds_first(op, min(stop.high, _SAFE), builder)

    rewrite(kernel.body, unroll)


def _waits_for_memory(loop: For) -> bool:
    """Whether the loop has a run-time step, and a short body that reads an unchanging array.

    A body with barriers or warp operations is left alone, since its threads must stay in step.
    """
    ops = list(loop.body.walk())
    return (
        constant_of(loop.step) is None
        and len(ops) <= _MOST_OPS
        and isinstance(loop.body.ops[-1], Yield)
        and any(isinstance(op, ReadElement) and op.invariant for op in ops)
        and all(
            op.pure or op.terminator or isinstance(op, ElementAccess | CheckIndex | If | Block)
            for op in ops
        )
    )


def _run_whole_rounds_first(loop: For, greatest_stop: int, builder: Builder) -> None:
    stop = builder.binary("min", builder.binary("max", loop.stop, 0), greatest_stop)
    # Clamp the step to keep the indices small. At the clamp or above it, no whole round fits.
    step = builder.binary("min", loop.step, greatest_stop // (_COPIES - 1) + 1)
    reach = builder.binary("mul", step, _COPIES - 1)
    limit = builder.binary("max", builder.binary("sub", stop, reach), 0)
    initial = (loop.start, *loop.initial)
    with builder.region(loop.index.type, *(value.type for value in initial)) as body:
        index, _, *carried = body.arguments
        for _ in range(_COPIES):
            carried = _add_iteration(loop, index, carried, builder)
            index = builder.binary("add", index, step)
        builder.add(Yield((index, *carried)))
    stride = builder.binary("mul", step, _COPIES)
    rounds = builder.add(For(loop.start, limit, stride, initial, body))
    loop.start, loop.initial = rounds.results[0], rounds.results[1:]


def _add_iteration(loop: For, index: Value, carried: list[Value], builder: Builder) -> list[Value]:
    copies = dict(zip(loop.body.arguments, [index, *carried]))
    *ops, last = (op.clone(copies) for op in loop.body.ops)
    builder.ops += ops
    return last.operands
