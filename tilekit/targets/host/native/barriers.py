"""Named barriers, the barrier of a whole grid, and waiting on an mbarrier."""

from __future__ import annotations

from tilekit.arch import WARP
from tilekit.codegen.llvm import Reg
from tilekit.targets.host.native.races import tick
from tilekit.targets.host.native.routine import Record, Routine, address_of, routine
from tilekit.targets.host.state import (
    MBARRIER_TAG,
    NAMED_BARRIERS,
    Barrier,
    Block,
    Event,
    Status,
    Thread,
)


@routine("i32", "i32", "i1", "i32")
def barrier(code: Routine, number: Reg, expected: Reg, waits: Reg, site: Reg) -> None:
    """`bar.sync` or `bar.arrive`. The lanes gather first, and then their warp arrives as one."""
    thread = code.current()
    thread["site"] = site
    code.fault_if(code.icmp("uge", number, NAMED_BARRIERS), Event.BAD_BARRIER, number, expected)
    code.store(expected, thread.address("registers"))
    operation = code.select(waits, address_of("wait_as_warp"), address_of("arrive_as_warp"))
    code.run("meet", operation, -1, number, site)
    with code.when(waits):
        thread["synchronized"] = _named_barrier(code, thread)["opened"]


def _named_barrier(code: Routine, thread: Record) -> Record:
    return Record(code, Barrier, code.block_of(thread).address("barriers", thread["key"]))


@routine("ptr", "i32")
def arrive_as_warp(code: Routine, lanes: Reg, present: Reg) -> None:
    leader = code.current()
    barrier = _named_barrier(code, leader)
    expected = code.load("i32", leader.address("registers"))
    in_use = code.icmp("ne", barrier["arrived"], 0)
    disagrees = code.and_(in_use, code.icmp("ne", barrier["expected"], expected))
    code.fault_if(disagrees, Event.BAD_BARRIER, leader["key"], expected)
    barrier["expected"] = expected
    barrier.increase("arrived", WARP)
    code.run("open_if_complete", leader["block"], barrier.pointer)


@routine("ptr", "i32")
def wait_as_warp(code: Routine, lanes: Reg, present: Reg) -> None:
    barrier = _named_barrier(code, code.current())
    with code.each(WARP) as lane, code.when(code.has_bit(present, lane)):
        thread = Record(code, Thread, lanes).at(lane)
        thread["watched"] = barrier.address("generation")
        thread["seen"] = barrier["generation"]
        thread["status"] = Status.WATCHING
    code.run("arrive_as_warp", lanes, present)


@routine("ptr", "ptr")
def open_if_complete(code: Routine, block: Reg, pointer: Reg) -> None:
    barrier = Record(code, Barrier, pointer)
    live = Record(code, Block, block)["live_threads"]
    goal = code.select(code.equal(barrier["expected"], 0), live, barrier["expected"])
    with code.when(code.icmp("uge", barrier["arrived"], goal)):
        barrier["arrived"] = 0
        barrier["opened"] = tick(code)
        barrier.increase("generation", 1)


@routine("ptr")
def retire_warp(code: Routine, pointer: Reg) -> None:
    """Remove an exited warp from the count that a barrier of the whole block waits for."""
    block = Record(code, Block, pointer)
    block.increase("live_threads", -WARP)
    with code.each(NAMED_BARRIERS) as number:
        code.run("open_if_complete", pointer, block.address("barriers", number))


@routine("i32")
def await_grid(code: Routine, site: Reg) -> None:
    """Wait until one thread of each block has come here."""
    thread, barrier = code.current(), Record(code, Barrier, code.machine.address("grid_barrier"))
    thread["site"] = site
    thread["watched"] = barrier.address("generation")
    thread["seen"] = barrier["generation"]
    barrier.increase("arrived", 1)
    with code.when(code.equal(barrier["arrived"], code.machine["cluster"])):
        barrier["arrived"] = 0
        barrier.increase("generation", 1)
    code.run("suspend", Status.WATCHING)


@routine("i32")
def count_phases(code: Routine, mbarrier: Reg) -> Reg:
    return code.load("i32", code.shared_pointer(mbarrier))


@routine("i32", "i32", "i32")
def await_phase(code: Routine, mbarrier: Reg, parity: Reg, site: Reg) -> None:
    thread = code.current()
    phases = code.shared_pointer(mbarrier)
    code.run("check_shared", phases, 8, 8, site)
    with code.forever() as stay_while:
        tag = code.load("i32", code.advance(phases, 4))
        code.fault_if(code.icmp("ne", tag, MBARRIER_TAG), Event.BAD_MBARRIER, mbarrier)
        seen = code.load("i32", phases)
        stay_while(code.equal(code.and_(seen, 1), code.and_(parity, 1)))
        thread["watched"] = phases
        thread["seen"] = seen
        code.run("suspend", Status.WATCHING)
    code.run("note_synchronization")
