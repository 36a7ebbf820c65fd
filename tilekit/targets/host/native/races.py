"""Finds unordered accesses to shared memory, which in the tile language are the compiler's fault.

A clock ticks at every synchronization, and each byte remembers its last read and last write. An
earlier access counts as ordered if this thread has synchronized since, whoever with. That can miss
a race between warps that use different barriers, but it never reports one that is not there.
"""

from __future__ import annotations

from tilekit.arch import WARP
from tilekit.codegen.llvm import Reg
from tilekit.targets.host.native.routine import Record, Routine, routine
from tilekit.targets.host.state import Event, History, Thread, Touch


def tick(code: Routine) -> Reg:
    """Advance the logical clock, and give a time that is later than every access so far."""
    code.machine.increase("clock", 1)
    return code.machine["clock"]


@routine()
def note_synchronization(code: Routine) -> None:
    code.current()["synchronized"] = tick(code)


@routine("ptr", "i32", "i32", "i1", "i1")
def note_access(
    code: Routine, pointer: Reg, address: Reg, size: Reg, writes: Reg, checks: Reg
) -> None:
    """Record that the thread at `pointer` touches shared memory, and check it if `checks`."""
    code.return_if(code.equal(code.machine["finds_races"], 0))
    thread = Record(code, Thread, pointer)
    first = Record(code, History, code.block_of(thread)["histories"]).at(address)
    now, number, site = code.machine["clock"], thread["number"], thread["site"]
    with code.each(size) as offset:
        read, write = (first.at(offset).address(name) for name in ("read", "write"))
        with code.when(checks):
            _check_order(code, thread, Record(code, Touch, write))
            with code.when(writes):
                _check_order(code, thread, Record(code, Touch, read))
        touch = Record(code, Touch, code.select(writes, write, read))
        touch["time"], touch["thread"], touch["site"] = now, number, site


def _check_order(code: Routine, thread: Record, earlier: Record) -> None:
    with code.when(code.icmp("sge", earlier["time"], thread["synchronized"])):
        distance = code.binary("xor", earlier["thread"], thread["number"])
        has_met = code.icmp("slt", earlier["time"], thread["met"])
        in_warp = code.and_(code.icmp("ult", distance, WARP), has_met)
        ordered = code.or_(code.equal(distance, 0), in_warp)
        code.fault_if(code.not_(ordered), Event.RACE, earlier["thread"], earlier["site"])
