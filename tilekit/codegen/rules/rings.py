"""Rings: setting them up, and taking and freeing their slots."""

from __future__ import annotations

from tilekit.codegen.emitter import ALL_LANES, Emitter, Fragment, lowers
from tilekit.codegen.llvm import TRUE, i32
from tilekit.codegen.ring_slots import Counters, Slot, advance, counters
from tilekit.ir.ops.rings import Acquire, Pin, Release, Ring


@lowers(Ring)
def lower_ring(op: Ring, emit: Emitter) -> Fragment:
    emit.state[op] = Counters(*(emit.code.variable(i32(0)) for _ in Counters._fields))
    return emit.fragments[op.slots]


@lowers(Acquire)
def lower_acquire(op: Acquire, emit: Emitter) -> Fragment:
    slot = advance(op, counters(op, emit).acquired, emit)
    if op.queue.mbarriers:
        emit.target.copies.await_phase(slot.full, slot.parity)
    return {0: slot.address}


@lowers(Release)
def lower_release(op: Release, emit: Emitter) -> None:
    code, (*_, acquired, released) = emit.code, counters(op, emit)
    position = released.get()
    slot, due = Slot(op.queue, position, emit), TRUE
    if op.keep is not None:
        due = code.icmp("ne", slot.following if op.keep else position, acquired.get())
    released.set(code.select(due, slot.following, position))
    emit.target.threads.warp_barrier(ALL_LANES)
    emit.target.copies.arrive(slot.empty, code.and_(due, emit.is_first_lane()))


@lowers(Pin)
def lower_pin(op: Pin, emit: Emitter) -> Fragment:
    fragment = emit.fragments[op.x]
    pinned = emit.target.tensor_cores.pin(list(fragment.values()))
    slot = Slot(op.queue, counters(op, emit).released.get(), emit)
    emit.target.copies.await_phase(slot.full, slot.parity)
    return dict(zip(fragment, pinned))
