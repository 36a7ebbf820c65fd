"""Checks on memory accesses, polling, and `cp.async`."""

from __future__ import annotations

from tilekit.codegen.llvm import FALSE, NULL, TRUE, Reg, i32
from tilekit.targets.host.native.routine import Record, Routine, routine
from tilekit.targets.host.state import (
    CHUNK,
    COPY_QUEUE,
    GARBAGE,
    SHARED_BASE,
    Copy,
    Event,
    Range,
    Status,
    Thread,
)

_SPIN_LIMIT = 1 << 20


def _check_alignment(code: Routine, address: Reg, alignment: Reg) -> None:
    excess = code.and_(code.resize(address, "i32"), code.add(alignment, -1))
    code.fault_if(code.icmp("ne", excess, 0), Event.MISALIGNED, address, alignment)


@routine("ptr", "i32", "i32", "i32", "i1")
def check_global(
    code: Routine, pointer: Reg, size: Reg, alignment: Reg, site: Reg, writes: Reg
) -> Reg:
    """Check a global access, and give the address to use: `pointer`, or a redirected copy."""
    machine = code.machine
    code.current()["site"] = site
    start = code.bitcast(pointer, "i64")
    _check_alignment(code, start, alignment)
    with code.each(machine["range_count"]):  # Starting from the array that was used last.
        array = Record(code, Range, machine["ranges"]).at(machine["last_range"])
        last_start = code.binary("sub", array["stop"], code.resize(size, "i64"))
        inside = code.icmp("sge", start, array["start"]), code.icmp("sle", start, last_start)
        allowed = code.or_(code.not_(writes), code.equal(array["read_only"], 0))
        code.return_if(code.and_(code.and_(*inside), allowed), pointer)
        following = code.add(machine["last_range"], 1)
        wraps = code.equal(following, machine["range_count"])
        machine["last_range"] = code.select(wraps, i32(0), following)
    machine["fault_writes"] = code.resize(writes, "i32")
    code.run("fault", Event.OUTSIDE_ARRAYS, start, size)
    return machine["redirected"]


@routine("ptr", "i1", "ptr", "i32")
def check_origin(code: Routine, pointer: Reg, mask: Reg, origin: Reg, site: Reg) -> None:
    """End the launch if `mask` holds, and no array has both `pointer` and `origin` in it."""
    code.return_if(code.not_(mask))
    address, home = code.bitcast(pointer, "i64"), code.bitcast(origin, "i64")
    own = code.variable(i32(-1))
    with code.each(code.machine["range_count"]) as index:
        array = Record(code, Range, code.machine["ranges"]).at(index)
        size = code.binary("sub", array["stop"], array["start"])
        has_address = code.icmp("ult", code.binary("sub", address, array["start"]), size)
        has_home = code.icmp("ule", code.binary("sub", home, array["start"]), size)
        code.return_if(code.and_(has_address, has_home))
        own.set(code.select(has_home, index, own.get()))
    code.current()["site"] = site
    code.fault_if(TRUE, Event.OUTSIDE_OWN_ARRAY, address, own.get())


@routine("ptr", "i1", "ptr", "i32")
def write_back_if_redirected(code: Routine, pointer: Reg, mask: Reg, place: Reg, site: Reg) -> None:
    with code.when(code.and_(mask, code.icmp("ne", place, pointer))):
        code.run("request", site)


def _shared_address(code: Routine, pointer: Reg, block: Record | None = None) -> Reg:
    origin = (block or code.block_of(code.current()))["shared"]
    return code.binary("sub", code.bitcast(pointer, "i64"), code.bitcast(origin, "i64"))


def _in_shared(code: Routine, address: Reg, size: Reg) -> Reg:
    last = code.binary("sub", code.add(code.machine["shared_bytes"], SHARED_BASE), size)
    below_end = code.icmp("sle", address, code.resize(last, "i64"))
    return code.and_(code.icmp("sge", address, SHARED_BASE), below_end)


@routine("ptr", "i32", "i32", "i32")
def check_shared(code: Routine, pointer: Reg, size: Reg, alignment: Reg, site: Reg) -> None:
    code.current()["site"] = site
    address = _shared_address(code, pointer)
    code.fault_if(code.not_(_in_shared(code, address, size)), Event.OUTSIDE_SHARED, address, size)
    _check_alignment(code, address, alignment)


@routine("ptr", "i32", "i32", "i32", "i1")
def access_shared(
    code: Routine, pointer: Reg, size: Reg, alignment: Reg, site: Reg, writes: Reg
) -> None:
    code.run("check_shared", pointer, size, alignment, site)
    _note_shared(code, code.current(), pointer, size, writes, checks=TRUE)


def _note_shared(
    code: Routine, thread: Record, pointer: Reg, size: Reg, writes: Reg, checks: Reg
) -> None:
    block = code.block_of(thread)
    address = code.resize(_shared_address(code, pointer, block), "i32")
    code.run("note_access", thread.pointer, address, size, writes, checks)
    with code.when(writes):  # TMA and wgmma may not read these bytes before the next proxy fence.
        chunk = code.binary("udiv", address, CHUNK)
        code.store(block["epoch"], code.advance(block["write_epochs"], code.mul(chunk, 4)))


@routine()
def fence_async_proxy(code: Routine) -> None:
    code.block_of(code.current()).increase("epoch", 1)


@routine("ptr", "i1", "i32", "i32", "i1")
def locate_global(code: Routine, pointer: Reg, mask: Reg, size: Reg, site: Reg, writes: Reg) -> Reg:
    """`pointer`, after checking it. If `mask` is false, a scratch area of zeros instead."""
    with code.when(code.not_(mask)):
        scratch = code.current().address("registers")
        code.fill(scratch, 0, i32(16))
        code.leave(f"ret {scratch}")
    return code.run("check_global", pointer, size, size, site, writes, returns="ptr")


@routine("ptr", "i1", "i32", "i32", "i1")
def poll(code: Routine, pointer: Reg, mask: Reg, size: Reg, site: Reg, writes: Reg) -> Reg:
    """Like `locate_global`, for any space, after letting others run: this may be a spin loop."""
    with code.when(mask):
        code.run("suspend", Status.READY)
    with code.when(code.and_(mask, _in_shared(code, _shared_address(code, pointer), i32(1)))):
        code.run("check_shared", pointer, size, size, site)
        code.run("count_poll", pointer, size)
        code.leave(f"ret {pointer}")
    place = code.run("locate_global", pointer, mask, size, site, writes, returns="ptr")
    with code.when(mask):
        code.run("count_poll", place, size)
    return place


@routine("ptr", "i32")
def count_poll(code: Routine, pointer: Reg, size: Reg) -> None:
    """End the launch if the thread keeps finding the same value at `pointer`."""
    thread, value = code.current(), code.variable(Reg("i64", "0"))
    code.copy(value.slot, pointer, code.select(code.icmp("ult", size, 8), size, i32(8)))
    same_value = code.equal(thread["polled_value"], value.get())
    repeats = code.and_(code.equal(thread["polled"], pointer), same_value)
    thread["polls"] = code.select(repeats, code.add(thread["polls"], 1), i32(0))
    thread["polled"] = pointer
    thread["polled_value"] = value.get()
    code.fault_if(code.equal(thread["polls"], _SPIN_LIMIT), Event.ENDLESS_SPIN, pointer, size)


def _queued_copy(code: Routine, thread: Record, counter: str) -> Record:
    return Record(code, Copy, thread["copies"]).at(code.and_(thread[counter], COPY_QUEUE - 1))


@routine("i32", "ptr", "i32", "i1", "i32")
def start_copy(code: Routine, address: Reg, source: Reg, size: Reg, mask: Reg, site: Reg) -> None:
    """Start a `cp.async`. Its destination holds garbage until the copy completes."""
    thread = code.current()
    target = code.shared_pointer(address)
    code.run("access_shared", target, size, size, site, TRUE)
    with code.when(mask):
        code.run("check_global", source, size, size, site, FALSE, returns="ptr")
    code.run("land_copies", thread.pointer, code.add(thread["copies_issued"], 1 - COPY_QUEUE))
    code.fill(target, GARBAGE, size)
    copy = _queued_copy(code, thread, "copies_issued")
    copy["source"] = code.select(mask, source, NULL)
    copy["target"] = target
    copy["size"] = size
    copy["group"] = thread["copy_groups"]
    thread.increase("copies_issued", 1)


@routine("ptr", "i32")
def land_copies(code: Routine, pointer: Reg, count: Reg) -> None:
    """Complete the first `count` copies that a thread has ever issued."""
    thread = Record(code, Thread, pointer)
    with code.count(thread["copies_landed"], count):
        copy = _queued_copy(code, thread, "copies_landed")
        code.fill(copy["target"], 0, copy["size"])
        with code.when(code.icmp("ne", copy["source"], NULL)):
            code.copy(copy["target"], copy["source"], copy["size"])
        _note_shared(code, thread, copy["target"], copy["size"], writes=TRUE, checks=FALSE)
        thread.increase("copies_landed", 1)


@routine()
def commit_copies(code: Routine) -> None:
    code.current().increase("copy_groups", 1)


@routine("i32")
def await_copies(code: Routine, pending: Reg) -> None:
    thread = code.current()
    complete_groups = code.binary("sub", thread["copy_groups"], pending)
    with code.count(thread["copies_landed"], thread["copies_issued"]) as number:
        group = _queued_copy(code, thread, "copies_landed")["group"]
        code.return_if(code.icmp("sge", group, complete_groups))
        code.run("land_copies", thread.pointer, code.add(number, 1))
