"""The run-time state of a ring: which slot comes next, and where its mbarriers are."""

from __future__ import annotations

from typing import NamedTuple

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import Reg, Variable
from tilekit.ir.ops.rings import MBARRIER_BYTES, MBARRIERS_PER_SLOT, Ring, RingOp


class Counters(NamedTuple):
    """This thread's positions in a ring: the slot in the low bits, and the laps made above them."""

    filled: Variable
    paired: Variable
    acquired: Variable
    released: Variable


class Slot:
    """The slot at a counter's position, and the parity of its mbarriers' phase."""

    def __init__(self, ring: Ring, count: Reg, emit: Emitter):
        code = emit.code
        bits = (ring.stages - 1).bit_length()
        stage = code.and_(count, (1 << bits) - 1)
        self.parity = code.and_(code.binary("lshr", count, bits), 1)
        self.following = code.add(count, 1)
        if unused := (1 << bits) - ring.stages:
            is_last = code.icmp("eq", stage, ring.stages - 1)
            self.following = code.select(is_last, code.add(count, 1 + unused), self.following)
        self.address = code.add(emit.scalar(ring.slots), code.mul(stage, ring.slot_bytes))
        if ring.mbarriers:
            offset = code.mul(stage, MBARRIERS_PER_SLOT * MBARRIER_BYTES)
            self.full = code.add(emit.scalar(ring.mbarriers), offset)
            self.empty = code.add(self.full, MBARRIER_BYTES)
            self.free_in_partner = code.add(self.full, 2 * MBARRIER_BYTES)


def counters(op: RingOp, emit: Emitter) -> Counters:
    return emit.state[op.queue]


def advance(op: RingOp, counter: Variable, emit: Emitter) -> Slot:
    slot = Slot(op.queue, counter.get(), emit)
    counter.set(slot.following)
    return slot


def await_empty(slot: Slot, emit: Emitter) -> None:
    """Wait until the readers have freed the slot from its last lap. In the first, it is free."""
    emit.target.copies.await_phase(slot.empty, emit.code.binary("xor", slot.parity, 1))
