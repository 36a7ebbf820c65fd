"""Unrolls a short loop, and issues the loads of several iterations together.

A recurrence that reads a few words in each step would otherwise wait for memory in every one.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import AnyLoop, For, Yield
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.types import int32, int64
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.early_loads import can_prefetch, repeat_for
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.load_ahead import (
    MOST_SMALL_STREAMS,
    STREAMING_REGISTERS,
    registers_per_thread,
)
from tilekit.passes.prepare.code_size import thread_operations

_BATCH_SIZES = (8, 4, 2)
_MOST_OPERATIONS = 1024  # For one thread in one batch.
_MOST_LOOPS = 16
_GREATEST_INDEX = 2**62 - 1  # The distance between two such fits an int64.


@kernel_pass(before={Stage.LAYOUTS})
def batch_loads(kernel: Kernel, threads: int) -> None:
    """Put an unrolled copy before each suitable loop, which is left to run the remainder."""
    if not 0 < len(loops := kernel.body.find(For)) <= _MOST_LOOPS:
        return
    aliasing, ranges = Aliasing(kernel), Ranges(kernel)
    plans = {loop: _plan(loop, aliasing, ranges, threads) for loop in loops}

    def unroll(loop: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(loop, For) or not (plan := plans[loop]):
            return None
        loads, size = plan
        for load in loads:
            kernel.remark(load, f"this load runs for {size} iterations at a time")
        batches = _batches(loop, loads, size, builder)
        loop.start, loop.initial = batches.stop, batches.results
        return None

    rewrite(kernel.body, unroll)
    remove_dead_code(kernel)


def _plan(
    loop: For, aliasing: Aliasing, ranges: Ranges, threads: int
) -> tuple[list[Op], int] | None:
    """The loads to issue together, and for how many iterations."""
    step = constant_of(loop.step) or 0
    greatest_step = int32.bounds[1] // max(_BATCH_SIZES)
    if loop.index.dtype not in (int32, int64) or not 0 < step <= greatest_step:
        return None
    if any(abs(bound) > _GREATEST_INDEX for x in (loop.start, loop.stop) for bound in ranges.of(x)):
        return None
    if any(isinstance(op, AnyLoop) or op.foreign or op.is_ordered for op in loop.body.walk()):
        return None
    work = thread_operations(loop.body, threads).total()
    if not (sizes := [size for size in _BATCH_SIZES if size * work <= _MOST_OPERATIONS]):
        return None
    loads: list[Op] = [
        op for op in loop.body.ops if isinstance(op, TileRead) and can_prefetch(op, aliasing)
    ]
    cost = sum(max(1, registers_per_thread(load.result, threads)) for load in loads)
    are_small = all(load.result.type.size <= threads for load in loads)
    room = MOST_SMALL_STREAMS if are_small else STREAMING_REGISTERS
    sizes = [size for size in sizes if are_small or size > 2]  # `load_ahead` does as well as 2.
    return next(((loads, size) for size in sizes if 0 < size * cost <= room), None)


def _batches(loop: For, loads: list[Op], size: int, builder: Builder) -> For:
    """Add a loop that runs `size` iterations at a time, while that many remain."""
    stride = builder.binary("mul", loop.step, size)
    start, stop, span = (builder.cast(x, int64) for x in (loop.start, loop.stop, stride))
    count = builder.binary("floordiv", builder.binary("sub", stop, start), span)
    distance = builder.binary("mul", builder.binary("max", count, 0), span)
    last = builder.cast(builder.binary("add", start, distance), loop.index.dtype)

    with builder.region(*(argument.type for argument in loop.body.arguments)) as body:
        first, *carried = body.arguments
        indices = [
            builder.binary("add", first, builder.binary("mul", loop.step, n)) for n in range(size)
        ]
        loaded = []
        for index in indices:
            ops, twins = repeat_for(loop, index, loads)
            body.ops += ops
            loaded.append({load.result: twin.result for load, twin in zip(loads, twins)})
        for index, copies in zip(indices, loaded):
            copies.update(zip(loop.body.arguments, [index, *carried]))
            *ops, end = (op.clone(copies) for op in loop.body.ops if op not in loads)
            body.ops += ops
            carried = end.operands
        builder.add(Yield(tuple(carried)))
    return builder.add(For(loop.start, last, stride, loop.initial, body))
