"""Rings: setting them up, and taking and freeing their slots."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from tilekit.codegen.emitter import ALL_LANES, Emitter, Fragment, lowers
from tilekit.codegen.llvm import TRUE, i32, register_type
from tilekit.codegen.ring_slots import Counters, Slot, advance, await_empty, counters
from tilekit.codegen.shared_access import SharedAccess
from tilekit.ir.core import Op
from tilekit.ir.ops.hardware import InParts
from tilekit.ir.ops.rings import Acquire, Peek, Pin, ReadSlots, Receive, Release, Ring, RingOp, Send
from tilekit.layout.linear import LinearMap


@lowers(Ring)
def lower_ring(op: Ring, emit: Emitter) -> Fragment:
    emit.state[op] = Counters(*(emit.code.variable(i32(0)) for _ in Counters._fields))
    return emit.fragments[op.slots]


@lowers(Peek)
def lower_peek(op: Peek, emit: Emitter) -> Fragment:
    slot = Slot(op.queue, counters(op, emit).acquired.get(), emit)
    if not op.waits:
        return {0: emit.target.copies.test_phase(slot.full, slot.parity)}
    emit.target.copies.await_phase(slot.full, slot.parity)
    return {0: TRUE}


@lowers(Acquire)
def lower_acquire(op: Acquire, emit: Emitter) -> Fragment:
    slot = emit.state[Acquire, op.queue] = advance(op, counters(op, emit).acquired, emit)
    if op.queue.mbarriers and not op.is_full:
        emit.target.copies.await_phase(slot.full, slot.parity)
    if op.queue.is_gathered:  # Threads wrote the slot, and wgmma may be about to read it.
        emit.target.copies.fence_async_proxy()
    return {0: slot.address}


def _rings_that_count_releases(emit: Emitter) -> set[Ring]:
    """Any other ring frees each slot where it took it, and before the next, so needs no count."""
    counting = set()

    def visit(ops: Sequence[Op], outside: set[Ring]) -> None:
        held: set[Ring] = set()
        for op in chain(*(each.body.ops if isinstance(each, InParts) else [each] for each in ops)):
            if isinstance(op, Acquire):
                counting.update({op.queue} & (held | outside))
                held.add(op.queue)
            elif isinstance(op, Release):
                counting.update({op.queue} if op.keep is not None else {op.queue} - held)
                held.discard(op.queue)
            for region in op.regions:
                visit(region.ops, held | outside)
        counting.update(held)

    visit(emit.kernel.body.ops, set())
    return counting


def _oldest_slot(op: RingOp, emit: Emitter) -> Slot:
    if op.queue in emit.once(_rings_that_count_releases):
        return Slot(op.queue, counters(op, emit).released.get(), emit)
    return emit.state[Acquire, op.queue]


@lowers(Release)
def lower_release(op: Release, emit: Emitter) -> None:
    code, (*_, acquired, released) = emit.code, counters(op, emit)
    slot, due = _oldest_slot(op, emit), TRUE
    if op.queue in emit.once(_rings_that_count_releases):
        position = released.get()
        if op.keep is not None:
            due = code.icmp("ne", slot.following if op.keep else position, acquired.get())
        released.set(code.select(due, slot.following, position))
    if op.fenced:
        emit.target.copies.fence_async_proxy()
    emit.target.threads.warp_barrier(ALL_LANES)
    emit.target.copies.arrive(slot.empty, code.and_(due, emit.is_first_lane()))


@lowers(ReadSlots)
def lower_read_slots(op: ReadSlots, emit: Emitter) -> Fragment:
    (tile,), (*work, end), result = op.body.arguments, op.body.ops, Fragment()
    free = [bit for bit in tile.layout.registers if bit not in op.bits]
    for part in LinearMap(op.bits).table():
        keys = [key for key in emit.keys(tile) if key & sum(op.bits) == part]
        slot = lower_acquire(Acquire(op.ring), emit)[0]
        access = SharedAccess(emit, slot, tile.dtype, tile.layout, op.placement, free)
        emit.fragments[tile] = access.read(keys)
        lower_release(Release(op.ring, fenced=True), emit)
        for inner in work:
            emit.fragments[inner.result] = emit.lower_elements(inner, keys)
        result |= emit.fragments[end.operands[0]]
    return dict(sorted(result.items()))


@lowers(Send)
def lower_send(op: Send, emit: Emitter) -> None:
    code, copies = emit.code, emit.target.copies
    slot = advance(op, counters(op, emit).filled, emit)
    with code.when(code.icmp("eq", emit.thread, 0)):
        await_empty(slot, emit)
        (word,) = code.pack([emit.scalar(op.x)])
        code.store(word, emit.target.memory.shared_pointer(slot.address))
        copies.arrive(slot.full, TRUE)


@lowers(Receive)
def lower_receive(op: Receive, emit: Emitter) -> Fragment:
    code, copies, dtype = emit.code, emit.target.copies, op.type.dtype
    slot = advance(op, counters(op, emit).acquired, emit)
    copies.await_phase(slot.full, slot.parity)
    word = code.load(f"i{8 * dtype.itemsize}", emit.target.memory.shared_pointer(slot.address))
    if emit.role_threads:  # Whole warps run this, and not a producer's single thread.
        emit.target.threads.warp_barrier(ALL_LANES)
    copies.arrive(slot.empty, emit.is_first_lane())
    if op.fenced:
        copies.fence_async_proxy(shared_only=False)
    return {0: code.unpack([word], register_type(dtype))[0]}


@lowers(Pin)
def lower_pin(op: Pin, emit: Emitter) -> Fragment:
    fragment = emit.fragments[op.x]
    pinned = emit.target.tensor_cores.pin(list(fragment.values()))
    slot = _oldest_slot(op, emit)
    emit.target.copies.await_phase(slot.full, slot.parity)
    return dict(zip(fragment, pinned))
