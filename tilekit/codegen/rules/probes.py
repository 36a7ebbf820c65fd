"""The profiler's probes. They have no branches, so they leave the code around them in one block."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tilekit.arch import WARP
from tilekit.codegen.emitter import Emitter, lowers
from tilekit.codegen.llvm import Reg, Variable, i32, i64
from tilekit.codegen.target import RegisterName
from tilekit.ir.ops.probes import EVENT_BYTES, Probe, StartProbes

_NEVER = 2**31 - 1  # No row has room for this many events, but the compilers cannot know that.


class _Row(NamedTuple):
    address: Reg
    room: Variable  # In events. It is zero or less in the threads that log nothing.


@lowers(StartProbes)
def lower_start_probes(op: StartProbes, emit: Emitter) -> None:
    code = emit.code
    block, blocks = _position(emit, "ctaid", "nctaid")
    thread, threads = _position(emit, "tid", "ntid")
    samples, capacity = (code.resize(emit.scalar(x), "i64") for x in (op.samples, op.capacity))
    spacing = code.binary("udiv", code.add(code.add(blocks, samples), -1), samples)
    warps = code.binary("udiv", code.add(threads, WARP - 1), WARP)
    first_row = code.mul(code.binary("udiv", block, spacing), warps)
    row = code.add(first_row, code.binary("udiv", thread, WARP))
    skipped = code.or_(code.binary("urem", block, spacing), code.and_(thread, WARP - 1))
    room = code.select(code.icmp("eq", skipped, 0), emit.scalar(op.capacity), i32(0))
    address = code.advance(emit.scalar(op.log), code.mul(code.mul(row, capacity), EVENT_BYTES))
    emit.state[StartProbes] = _Row(address, code.variable(room))


def _position(emit: Emitter, index: RegisterName, extent: RegisterName) -> tuple[Reg, Reg]:
    """The number of this block or thread over all three axes, and how many there are."""
    code, number, count = emit.code, i64(0), i64(1)
    for axis in range(3):
        own, size = (emit.target.threads.special(name, axis) for name in (index, extent))
        number = code.add(number, code.mul(code.resize(own, "i64"), count))
        count = code.mul(count, code.resize(size, "i64"))
    return number, count


@lowers(Probe)
def lower_probe(op: Probe, emit: Emitter) -> None:
    code, memory, row = emit.code, emit.target.memory, emit.state[StartProbes]
    room = row.room.get()
    awaited = [list(emit.fragments[value].values())[-1:] for value in op.computed]
    awaited += [list(emit.fragments[value].values()) for value in op.loaded]
    if words := [code.resize(word, "i32") for each in awaited for word in code.pack(each)]:
        # A store that never happens still waits for its operand, and stays ahead of the clock.
        digest = functools.reduce(functools.partial(code.binary, "xor"), words)
        memory.store(row.address, code.icmp("eq", room, _NEVER), [digest], "relaxed", "block")
    event = [emit.target.threads.clock(), i32(op.site)]
    row.room.set(slot := code.add(room, -1))
    address = code.advance(row.address, code.mul(code.resize(slot, "i64"), EVENT_BYTES))
    memory.store(address, code.icmp("sge", slot, 0), event, "weak", "device")
