"""Runs a grid one cluster at a time, and within it each warp as far as it can go.

That order is as far from lockstep as the hardware allows, so a missing barrier tends to show.
Every other cluster takes its warps in reverse, to show the races that the usual order wins.
The scheduler is itself a fiber: any fiber can pause the whole machine and return to Python.
"""

from __future__ import annotations

import ctypes

from tilekit.arch import WARP
from tilekit.codegen.llvm import FALSE, NULL, TRUE, Reg, i32
from tilekit.targets.host.native.races import tick
from tilekit.targets.host.native.routine import Record, Routine, address_of, routine
from tilekit.targets.host.state import (
    COPY_QUEUE,
    GARBAGE,
    SHARED_BASE,
    STACK_HEADROOM,
    Block,
    Copy,
    Event,
    Status,
    Thread,
)

_ROUNDS_PER_TICK = 256  # Python gets a turn this often, to notice Ctrl-C.
_ITERATIONS_PER_TURN = 1 << 16


# Between Python and the fibers


@routine()
def start(code: Routine) -> None:
    """Make the next `resume` begin the launch. The first stack is the scheduler's."""
    top = code.advance(code.machine["stacks"], code.machine["stack_bytes"])
    code.machine["paused"] = code.run("new_fiber", top, address_of("run_grid"), returns="ptr")


@routine()
def resume(code: Routine) -> Reg:
    """Run until the next `Event`, and give it."""
    code.run("switch", code.machine.address("python"), code.machine["paused"])
    return code.machine["event"]


@routine("i32")
def pause(code: Routine, event: Reg) -> None:
    code.machine["event"] = event
    code.run("switch", code.machine.address("paused"), code.machine["python"])


@routine("i32", "i64", "i32")
def fault(code: Routine, event: Reg, value: Reg, detail: Reg) -> None:
    code.machine["fault_value"] = value
    code.machine["fault_detail"] = detail
    code.run("pause", event)


@routine()
def abandon_launch(code: Routine) -> None:
    code.run("pause", Event.FINISHED)


@routine("i32")
def request(code: Routine, site: Reg) -> None:
    """Suspend this thread until Python has performed the request at `site`."""
    code.current()["site"] = site
    code.run("pause", Event.REQUEST)


@routine("ptr", "i32")
def request_for_warp(code: Routine, lanes: Reg, present: Reg) -> None:
    code.run("pause", Event.REQUEST)


# What threads call


@routine("i32")
def suspend(code: Routine, status: Reg) -> None:
    thread = code.current()
    thread["status"] = status
    code.run("switch", thread.address("context"), code.machine["scheduler"])


@routine("ptr", "i32", "i32", "i32")
def meet(code: Routine, operation: Reg, members: Reg, key: Reg, site: Reg) -> None:
    """Wait for the lanes in `members`. `operation(lanes, present)` then runs once for them all."""
    thread = code.current()
    thread["site"] = site
    code.fault_if(code.not_(code.has_bit(members, thread["laneid"])), Event.NOT_A_MEMBER, members)
    thread["operation"] = operation
    thread["members"] = members
    thread["key"] = key
    code.run("suspend", Status.MEETING)


@routine("ptr", "i32")
def converge(code: Routine, operation: Reg, site: Reg) -> None:
    """Meet for an `.aligned` instruction, which the whole warp must reach at the same place."""
    code.run("meet", operation, -1, site, site)


@routine()
def count_iteration(code: Routine) -> None:
    """Count a loop's iteration, and now and then let the other threads and Python run."""
    code.machine.increase("iterations", 1)
    with code.when(code.equal(code.and_(code.machine["iterations"], _ITERATIONS_PER_TURN - 1), 0)):
        code.run("pause", Event.TICK)
        code.run("suspend", Status.READY)


@routine("i32")
def check_stack(code: Routine, site: Reg) -> None:
    thread, position = code.current(), code.call("ptr", "llvm.stacksave.p0")
    thread["site"] = site
    code.fault_if(code.icmp("ult", position, thread["stack_limit"]), Event.STACK_OVERFLOW, position)


@routine()
def run_thread(code: Routine) -> None:
    code.current()["copies"] = code.alloca(f"[{COPY_QUEUE * ctypes.sizeof(Copy)} x i8]", 8)
    code.run(code.machine["kernel"], FALSE)
    code.run("suspend", Status.EXITED)


# The scheduler


@routine()
def run_grid(code: Routine) -> None:
    machine = code.machine
    backwards, started = code.variable(FALSE), code.variable(i32(0))
    with code.each(machine["nctaid", 2]) as z, code.each(machine["nctaid", 1]) as y:
        with code.each(machine["nctaid", 0]) as x:
            code.run("start_block", started.get(), x, y, z)
            started.set(code.add(started.get(), 1))
            with code.when(code.equal(started.get(), machine["cluster"])):
                started.set(i32(0))
                code.run("run_cluster", backwards.get())
                backwards.set(code.not_(backwards.get()))
                with code.when(code.icmp("ne", machine["report_exit"], 0)):
                    code.run("pause", Event.CLUSTER_EXITED)
    code.run("pause", Event.FINISHED)


@routine("i32", "i32", "i32", "i32")
def start_block(code: Routine, rank: Reg, x: Reg, y: Reg, z: Reg) -> None:
    machine = code.machine
    block = Record(code, Block, machine["blocks"]).at(rank)
    for axis, index in enumerate((x, y, z)):
        block["ctaid", axis] = index
    block["cluster_ctarank"] = rank
    block.increase("epoch", 1)
    block["live_threads"] = padded = machine["padded_threads"]
    code.fill(block.address("barriers"), 0, i32(Block.barriers.size))
    code.fill(code.advance(block["shared"], SHARED_BASE), GARBAGE, machine["shared_bytes"])

    width, height, depth = (machine["ntid", axis] for axis in range(3))
    now = tick(code)
    with code.each(padded) as number:
        position = code.add(code.mul(rank, padded), number)
        thread = Record(code, Thread, machine["threads"]).at(position)
        row = code.binary("udiv", number, width)
        plane = code.binary("udiv", row, height)
        thread["tid", 0] = code.binary("urem", number, width)
        thread["tid", 1] = code.binary("urem", row, height)
        thread["tid", 2] = plane
        thread["laneid"] = code.and_(number, WARP - 1)
        thread["number"] = number
        thread["synchronized"] = now
        thread["block"] = block.pointer
        exists = code.icmp("ult", plane, depth)
        thread["status"] = code.select(exists, i32(Status.READY), i32(Status.EXITED))
        thread["polled"] = NULL
        thread["copies_issued"] = thread["copies_landed"] = thread["copy_groups"] = 0
        offset = code.mul(code.resize(code.add(position, 2), "i64"), machine["stack_bytes"])
        top = code.advance(machine["stacks"], offset)
        bottom = code.advance(top, code.mul(machine["stack_bytes"], -1))
        thread["stack_limit"] = code.advance(bottom, STACK_HEADROOM)
        thread["context"] = code.run("new_fiber", top, address_of("run_thread"), returns="ptr")


@routine("i1")
def run_cluster(code: Routine, backwards: Reg) -> None:
    machine = code.machine
    threads = Record(code, Thread, machine["threads"])
    thread_count = code.mul(machine["cluster"], machine["padded_threads"])
    with code.forever():
        progressed, live_threads = code.variable(FALSE), code.variable(i32(0))
        with code.count(i32(0), thread_count, WARP) as rising:
            falling = code.binary("sub", code.add(thread_count, -WARP), rising)
            lanes = threads.at(code.select(backwards, falling, rising))
            ran = code.run("run_warp", lanes.pointer, returns="i1")
            progressed.set(code.or_(progressed.get(), ran))
        with code.each(machine["cluster"]) as rank:
            block = Record(code, Block, machine["blocks"]).at(rank)
            live_threads.set(code.add(live_threads.get(), block["live_threads"]))
        with code.when(code.not_(progressed.get())):
            code.run("pause", Event.STALL)
        machine.increase("rounds", 1)
        with code.when(code.equal(code.and_(machine["rounds"], _ROUNDS_PER_TICK - 1), 0)):
            code.run("pause", Event.TICK)
        code.return_if(code.equal(live_threads.get(), 0))


@routine("ptr")
def run_warp(code: Routine, lanes: Reg) -> Reg:
    """Run a warp until each lane waits for another warp or has yielded. Tell whether any ran."""
    warp = Record(code, Thread, lanes)
    progressed = code.variable(FALSE)
    exited = code.variable(i32(0))
    with code.forever() as stay_while:
        meeting = code.variable(i32(0))
        with code.each(WARP) as lane:
            thread = warp.at(lane)
            with code.when(code.run("can_run", thread.pointer, returns="i1")):
                code.machine["current"] = thread.pointer
                code.run("switch", code.machine.address("scheduler"), thread["context"])
                progressed.set(TRUE)
            for mask, status in ((meeting, Status.MEETING), (exited, Status.EXITED)):
                bit = code.resize(code.equal(thread["status"], status), "i32")
                mask.set(code.or_(mask.get(), code.binary("shl", bit, lane)))
        stay_while(code.run("hold_meeting", lanes, meeting.get(), exited.get(), returns="i1"))
    with code.when(code.and_(progressed.get(), code.equal(exited.get(), -1))):
        code.run("retire_warp", warp["block"])
    return progressed.get()


@routine("ptr")
def can_run(code: Routine, pointer: Reg) -> Reg:
    thread = Record(code, Thread, pointer)
    status = thread["status"]
    code.return_if(code.icmp("ne", status, Status.WATCHING), code.equal(status, Status.READY))
    return code.icmp("ne", code.load("i32", thread["watched"]), thread["seen"])


@routine("ptr", "i32", "i32")
def hold_meeting(code: Routine, lanes: Reg, meeting: Reg, exited: Reg) -> Reg:
    """Run one warp-wide operation whose lanes have all arrived or exited, if there is one."""
    warp = Record(code, Thread, lanes)
    code.return_if(code.equal(meeting, 0), FALSE)
    with code.each(WARP) as first, code.when(code.has_bit(meeting, first)):
        leader = warp.at(first)
        present = code.and_(leader["members"], code.not_(exited))
        with code.when(code.equal(code.and_(present, meeting), present)):
            agreed = code.variable(TRUE)
            with code.each(WARP) as lane, code.when(code.has_bit(present, lane)):
                for field in ("operation", "members", "key"):
                    same = code.equal(warp.at(lane)[field], leader[field])
                    agreed.set(code.and_(agreed.get(), same))
            with code.when(agreed.get()):
                end = code.add(code.machine["clock"], 1)
                with code.each(WARP) as lane, code.when(code.has_bit(present, lane)):
                    warp.at(lane)["status"] = Status.READY
                    warp.at(lane)["met"] = end
                code.machine["current"] = leader.pointer
                code.run(leader["operation"], lanes, present)
                tick(code)
                code.leave(f"ret {TRUE}")
    return FALSE
