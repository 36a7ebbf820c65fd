"""Computes from a loop's index the integers that it would otherwise carry and add to.

    for k in range(steps):              for k in range(steps):
        tile = gather(x, offsets)           tile = gather(x, offsets + k * stride)
        offsets += stride

An iteration can then compute a later iteration's addresses, and start its loads early.
"""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Value
from tilekit.ir.ops.arithmetic import Binary
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.ops.tiles import Broadcast
from tilekit.ir.types import int32, int64
from tilekit.passes.analysis.liveness import Flow, Slice, remove_dead_code
from tilekit.passes.analysis.rewriting import replace_uses
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.HOISTED}, before={Stage.VECTORS})
def solve_counters(kernel: Kernel) -> None:
    """Rewrite the counters that loads' addresses depend on."""
    counters = {loop: found for loop in kernel.body.find(For) if (found := _counters(loop))}
    if not counters:
        return
    flow = Flow(kernel.body)
    addresses = Slice(flow, [op for op in flow.parent if isinstance(op, TileRead)]).values
    for loop in counters:
        # Find the counters again, since rewriting an outer loop may have replaced their increments.
        if increments := {x: step for x, step in _counters(loop).items() if x in addresses}:
            _solve(loop, increments)
    remove_dead_code(kernel)


def _counters(loop: For) -> dict[Value, Value]:
    """The carried integers that grow by a loop-invariant amount, each with that amount."""
    last, local = loop.body.ops[-1], loop.body.local_values()
    if not isinstance(last, Yield) or loop.index.dtype is not int32:
        return {}
    return {
        counter: increment
        for counter, following in zip(loop.carried, last.values)
        if isinstance(addition := following.producer, Binary) and addition.function == "add"
        for own, increment in ((addition.x, addition.y), (addition.y, addition.x))
        if own is counter and counter.dtype.is_integer and increment not in local
    }


def _solve(loop: For, increments: dict[Value, Value]) -> None:
    builder, solved = Builder(location=loop.location), {}
    index, start, step = (builder.cast(x, int64) for x in (loop.index, loop.start, loop.step))
    done = builder.binary("floordiv", builder.binary("sub", index, start), step)
    for counter, initial in zip(loop.carried, loop.initial):
        if counter in increments:
            count = builder.emit(Broadcast(builder.cast(done, counter.dtype), counter.shape))
            distance = builder.binary("mul", increments[counter], count)
            solved[counter] = builder.binary("add", initial, distance)
    replace_uses(loop.body, solved)
    loop.body.ops[:0] = builder.ops
