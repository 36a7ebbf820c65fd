"""Computes from a loop's index the integers and pointers that it would otherwise carry and add to.

    for k in range(steps):              for k in range(steps):
        tile = gather(x, offsets)           tile = gather(x, offsets + k * stride)
        offsets += stride

An iteration can then compute a later iteration's addresses, and start its loads early.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.modes import ExactFunction
from tilekit.ir.ops.arithmetic import Binary
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.memory import Advance, IndexedAccess, TileAccess
from tilekit.ir.ops.tiles import Broadcast
from tilekit.ir.types import int32, int64
from tilekit.passes.analysis.liveness import Flow, Slice, remove_dead_code
from tilekit.passes.analysis.rewriting import replace_uses, rewrite
from tilekit.passes.contracts import Stage, kernel_pass

# What one iteration does to a counter: each amount is added or subtracted.
_Changes = list[tuple[ExactFunction, Value]]


@kernel_pass(needs={Stage.HOISTED}, before={Stage.VECTORS})
def solve_counters(kernel: Kernel) -> None:
    """Rewrite the counters that addresses and masks depend on."""
    if not any(map(_counters, kernel.body.find(For))):
        return
    flow = Flow(kernel.body)
    addresses = Slice(flow, [value for op in flow.parent for value in _placing(op)]).values

    def solve(loop: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(loop, For):
            return None
        counters = {x: changes for x, changes in _counters(loop).items() if x in addresses}
        if not counters:
            return None
        head = Builder(location=loop.location)
        replace_uses(loop.body, _solved(loop, counters, _steps_to(loop.index, loop, head), head))
        loop.body.ops[:0] = head.ops
        final = _solved(loop, counters, _iterations(loop, builder), builder)
        builder.add(loop)
        return [final.get(x, result) for x, result in zip(loop.carried, loop.results)]

    rewrite(kernel.body, solve)
    remove_dead_code(kernel)


def _placing(op: Op) -> list[Value]:
    """The operands that say which memory `op` accesses."""
    if isinstance(op, IndexedAccess):
        return [op.base, op.offsets, *filter(None, [op.mask])]
    return [op.view, *op.origin] if isinstance(op, TileAccess) else []


def _counters(loop: For) -> dict[Value, _Changes]:
    """The carried integers and pointers that change by loop-invariant amounts, if at all."""
    last, local = loop.body.ops[-1], loop.body.local_values()
    if not isinstance(last, Yield) or loop.index.dtype not in (int32, int64):
        return {}
    return {
        counter: changes
        for counter, following in zip(loop.carried, last.values)
        if counter.dtype.is_integer or counter.dtype.kind == "pointer"
        if (changes := _changes(counter, following, local)) is not None
    }


def _changes(counter: Value, following: Value, local: set[Value]) -> _Changes | None:
    changes: _Changes = []
    while following is not counter:
        match following.producer:
            case Advance(pointer=following, distance=amount) if amount not in local:
                changes.append(("add", amount))
            case Binary(function="add" | "sub" as function, x=x, y=y) if y not in local:
                following = x
                changes.append((function, y))
            case Binary(function="add", x=x, y=y) if x not in local:
                following = y
                changes.append(("add", x))
            case _:
                return None
    return changes


def _steps_to(index: Value, loop: For, builder: Builder) -> Value:
    """How many iterations come before the one at `index`, as an int64."""
    index, start, step = (builder.cast(x, int64) for x in (index, loop.start, loop.step))
    return builder.binary("floordiv", builder.binary("sub", index, start), step)


def _iterations(loop: For, builder: Builder) -> Value:
    stop, start, step = (builder.cast(x, int64) for x in (loop.stop, loop.start, loop.step))
    count = builder.binary("ceildiv", builder.binary("sub", stop, start), step)
    return builder.binary("max", count, 0)


def _solved(
    loop: For, counters: dict[Value, _Changes], done: Value, builder: Builder
) -> dict[Value, Value]:
    """The value of each counter after `done` iterations."""
    solved = {x: initial for x, initial in zip(loop.carried, loop.initial) if x in counters}
    for counter, changes in counters.items():
        for function, amount in changes:
            count = builder.emit(Broadcast(builder.cast(done, amount.dtype), amount.shape))
            distance = builder.binary("mul", amount, count)
            if counter.dtype.is_integer:
                solved[counter] = builder.binary(function, solved[counter], distance)
            else:
                solved[counter] = builder.emit(Advance(solved[counter], distance))
    return solved
