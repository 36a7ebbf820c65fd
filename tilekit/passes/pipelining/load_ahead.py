"""Loads into registers one iteration early, so that memory is busy while the loop computes.

This serves loops that stream through an array, and operands that no asynchronous copy can fetch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilekit.arch import REGISTER_FILE
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import AnyLoop, For, Yield
from tilekit.ir.ops.hardware import Product, WriteShared
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.ops.rings import Copy, Fill
from tilekit.ir.ops.tiles import Broadcast
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.early_loads import can_prefetch, load_for_iteration
from tilekit.passes.analysis.liveness import Flow, Slice, remove_dead_code
from tilekit.passes.analysis.operands import origins
from tilekit.passes.analysis.persistent_loops import persistent_loops
from tilekit.passes.analysis.rewriting import replace_uses, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.products.block_size import CONSUMER_REGISTERS, consumer_registers, streams_alone

_REGISTER_BYTES = 4
_REGISTERS_FOR_ADDRESSES = 12
_REGISTERS_BESIDE_PRODUCT = 48
_MOST_SMALL_LOADS = 4
STREAMING_REGISTERS = 16  # More would cost resident blocks, which hide latency just as well.
_PERSISTENT_REGISTERS = 32
MOST_SMALL_STREAMS = 40  # Loads of at most one element for each thread that may be in flight.


class _Plan(NamedTuple):
    """The `loads` of the next iteration are issued just before `anchor`."""

    anchor: Op
    loads: list[Op]


@kernel_pass(needs={Stage.VECTORS, Stage.UNITS}, before={Stage.LAYOUTS})
def load_ahead(kernel: Kernel, threads: int) -> None:
    """Make each suitable loop carry the tiles that it has loaded for its next iteration."""
    aliasing = Aliasing(kernel)
    # All are planned first, since rewriting an inner loop outdates the analysis of an outer one.
    spare = max(0, CONSUMER_REGISTERS - consumer_registers(kernel, threads)) // 2
    persistent, is_alone = persistent_loops(aliasing.flow), streams_alone(kernel)

    def plan_for(loop: For) -> _Plan | None:
        if loop.body.find(Product):
            return _plan_beside_products(loop, aliasing, threads, spare)
        if loop.body.find(AnyLoop):
            return None
        return _plan_stream(kernel, loop, aliasing, threads, loop in persistent, is_alone)

    plans = {loop: plan_for(loop) for loop in kernel.body.find(For)}

    def pipeline(loop: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(loop, For) or not (plan := plans[loop]):
            return None
        for load in plan.loads:
            kernel.remark(load, "this load runs one iteration ahead, into registers")
        return _rotate(loop, plan, builder)

    rewrite(kernel.body, pipeline)
    remove_dead_code(kernel)


def _plan_beside_products(loop: For, aliasing: Aliasing, threads: int, spare: int) -> _Plan | None:
    ops = loop.body.ops
    large, small = _large_and_small_loads(ops, threads)
    product = next((op for op in ops if isinstance(op, Product)), None)
    before = ops[: ops.index(product)] if product else []
    writes = (op for op in before if isinstance(op, WriteShared))
    staged = {tile for write in writes for tile, _ in origins(write.tile)}
    # `cp.async` copies run several iterations ahead, so leave the loads of their addresses.
    copies = [op for op in loop.body.walk() if isinstance(op, Copy | Fill)]
    indices = Slice(aliasing.flow, copies).ops
    small = [op for op in small if _registers_when_repeated(op.result, aliasing.flow) <= spare]
    loads = [load for load in large if load.result in staged] + small[:_MOST_SMALL_LOADS]
    loads = [load for load in loads if load not in indices]
    early = _that_fit(loads, _REGISTERS_BESIDE_PRODUCT, aliasing, threads)
    return _Plan(product or loads[0], early) if early else None


def _plan_stream(
    kernel: Kernel, loop: For, aliasing: Aliasing, threads: int, is_persistent: bool, is_alone: bool
) -> _Plan | None:
    large, small = _large_and_small_loads(loop.body.ops, threads)
    room = min(STREAMING_REGISTERS, spare := _spare_registers(loop.body.ops, large, threads))
    if is_persistent:  # Its grid has few blocks, so spare registers would go unused.
        share = REGISTER_FILE // threads // (kernel.options.occupancy or 1) // 4
        spare = share if is_alone else spare
        room = max(room, min(_PERSISTENT_REGISTERS, share, spare))
        # A thread that waits for a late load also waits for the early ones that it has just issued.
        if sum(registers_per_thread(load.result, threads) for load in large) > room:
            large = []
    loads = sorted(large + small[:MOST_SMALL_STREAMS], key=loop.body.ops.index)
    early = _that_fit(loads, room, aliasing, threads)
    return _Plan(loads[0], early) if early else None


def _large_and_small_loads(ops: Sequence[Op], threads: int) -> tuple[list[TileRead], ...]:
    """Those that give each thread whole registers, and those with fewer elements than threads.

    Loads narrower than a register are packed together at once, so the thread would wait anyway.
    """
    loads = [op for op in ops if isinstance(op, TileRead)]
    wide = (op for op in loads if op.result.dtype.itemsize << len(op.vector) >= _REGISTER_BYTES)
    large = [op for op in wide if op.result.type.size >= threads]
    return large, [op for op in loads if op.result.type.size < threads]


def _that_fit(loads: Sequence[TileRead], room: int, aliasing: Aliasing, threads: int) -> list[Op]:
    """Those of `loads` that may run early, as far as `room` registers go."""
    early = list[Op]()
    for load in loads:
        cost = registers_per_thread(load.result, threads)
        if cost <= room and can_prefetch(load, aliasing):
            early.append(load)
            room -= cost
    return early


def _registers_when_repeated(vector: Value, flow: Flow) -> int:
    """A thread holds a quarter of a vector that is repeated down a product's rows, else little."""
    pending = [vector]
    for value in pending:
        for user in (user for user in flow.users[value] if user.pure and len(user.results) == 1):
            if user.result.type.size == vector.type.size:
                pending += [user.result] * (user.result not in pending)
            elif isinstance(user, Broadcast) and value.shape[-1:] > (1,):
                return vector.type.size // 4
    return 0


def registers_per_thread(tile: Value, threads: int) -> int:
    return tile.type.nbytes // _REGISTER_BYTES // threads


def _spare_registers(ops: Sequence[Op], loads: Sequence[Op], threads: int) -> int:
    """The registers that a thread has left after the loads, one computed tile and addresses."""
    computed = [value for op in ops for value in op.results if value.dtype.is_float]
    largest = max((registers_per_thread(value, threads) for value in computed), default=0)
    loaded = sum(registers_per_thread(load.result, threads) for load in loads)
    return REGISTER_FILE // threads - largest - loaded - _REGISTERS_FOR_ADDRESSES


def _rotate(loop: For, plan: _Plan, builder: Builder) -> Sequence[Value]:
    initial = load_for_iteration(builder, loop, plan.loads, loop.start, 0)
    with builder.region() as early:
        loaded = load_for_iteration(builder, loop, plan.loads, loop.index, 1)
    carried = [Value(value.type) for value in initial]
    replace_uses(loop.body, {load.result: tile for load, tile in zip(plan.loads, carried)})
    *ops, last = loop.body.ops
    position = ops.index(plan.anchor)
    ops[position:position] = early.ops
    body = Region(loop.body.arguments + carried, [*ops, Yield((*last.operands, *loaded))])
    rotated = builder.add(For(loop.start, loop.stop, loop.step, loop.initial + initial, body))
    return rotated.results[: len(loop.results)]
