"""Turns a counting `while` loop with products into a `For`, which later passes can pipeline.

    while k < stop:                 for k in range(k, stop):
        total = mma(...)                total = mma(...)
        k += 1

Only a step of 1 is certain to reach `stop` without wrapping.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Compare, constant_of
from tilekit.ir.ops.control import Block, Exit, For, If, Loop, Yield
from tilekit.ir.ops.tiles import Mma
from tilekit.passes.analysis.rewriting import replace_uses, rewrite, split_invariants
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(before={Stage.HOISTED})
def count_while_loops(kernel: Kernel) -> None:
    if kernel.body.find(Mma):
        rewrite(kernel.body, _count)


def _count(block: Op, builder: Builder) -> Sequence[Value] | None:
    match block:
        case Block(body=Region(ops=[Loop() as loop, _])) if loop.body.find(Mma):
            invariants, varying = split_invariants(loop.body)
        case _:
            return None
    match varying:
        case [
            Compare(predicate="lt") as test,
            If(
                then=Region(ops=[Yield(values=())]), otherwise=Region(ops=[Exit() as leave])
            ) as check,
            *_,
        ] if check.condition is test.result and leave.label == block.label:
            position = _counter_position(loop, test)
        case _:
            return None
    if position is None or test.result in leave.values:
        return None

    builder.ops += invariants
    counter, start = loop.carried[position], loop.initial[position]
    # The loop still carries the counter, in case the code after it wants the final value.
    index = Value(counter.type)
    body = Region([index, *loop.carried], [op for op in varying if op is not check])
    replace_uses(body, {counter: index})
    counted = For(start, test.y, builder.constant(1, start.dtype), loop.initial, body)
    counted.location = loop.location
    leave.substitute(dict(zip(loop.carried, counted.results)))
    if body.find(Exit):
        block.body.ops = [counted, Yield(leave.values)]
        return None
    builder.add(counted)
    return leave.values


def _counter_position(loop: Loop, test: Compare) -> int | None:
    """Which carried value `test` compares with a fixed limit, if each iteration adds 1 to it."""
    last = loop.body.ops[-1]
    if not isinstance(last, Yield) or test.x not in loop.carried or test.y in loop.carried:
        return None
    position = loop.carried.index(test.x)
    match last.values[position].producer:
        case Binary(function="add", x=x, y=step) if x is test.x and constant_of(step) == 1:
            return position if x.dtype.is_integer else None
    return None
