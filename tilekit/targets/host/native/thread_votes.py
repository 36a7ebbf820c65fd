"""Votes among the lanes of a warp."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.arch import WARP
from tilekit.codegen.llvm import NULL, Reg, i32
from tilekit.targets.host.native.routine import Record, Routine, address_of, routine
from tilekit.targets.host.state import Status, Thread

_OFFERED, _WANTED, _RESULT = range(3)  # Register slots.


def _word(code: Routine, thread: Record, number: int) -> Reg:
    return code.load("i32", thread.address("registers", number))


def _lanes_where(code: Routine, warp: Record, holds: Callable[[Record], Reg]) -> Reg:
    mask = code.variable(i32(0))
    with code.each(WARP) as lane:
        bit = code.binary("shl", code.resize(holds(warp.at(lane)), "i32"), lane)
        mask.set(code.or_(mask.get(), bit))
    return mask.get()


@routine("i32", "i32", "i32", "i32")
def find_lanes(code: Routine, word: Reg, wanted: Reg, members: Reg, site: Reg) -> Reg:
    """The mask of the members whose `word` is the one that this lane wants."""
    thread = code.current()
    code.store(word, thread.address("registers", _OFFERED))
    code.store(wanted, thread.address("registers", _WANTED))
    code.run("meet", address_of("compare_words"), members, 0, site)
    return _word(code, thread, _RESULT)


@routine("ptr", "i32")
def compare_words(code: Routine, lanes: Reg, present: Reg) -> None:
    warp = Record(code, Thread, lanes)
    with code.each(WARP) as lane, code.when(code.has_bit(present, lane)):
        wanted = _word(code, warp.at(lane), _WANTED)
        equal = _lanes_where(code, warp, lambda t: code.equal(_word(code, t, _OFFERED), wanted))
        code.store(code.and_(equal, present), warp.at(lane).address("registers", _RESULT))


@routine("i32")
def active_lanes(code: Routine, site: Reg) -> Reg:
    """`activemask`: let the other lanes run, and count those that then stop at this site too."""
    thread, mark = code.current(), address_of("active_lanes")

    def is_here(other: Record) -> Reg:
        return code.and_(code.equal(other["operation"], mark), code.equal(other["site"], site))

    thread["site"], thread["operation"] = site, mark
    code.run("suspend", Status.READY)
    with code.when(is_here(thread)):  # The first lane to resume answers for all of them.
        warp = thread.at(code.mul(code.resize(thread["laneid"], "i64"), -1))
        active = _lanes_where(code, warp, is_here)
        with code.each(WARP) as lane, code.when(code.has_bit(active, lane)):
            warp.at(lane)["operation"] = NULL
            code.store(active, warp.at(lane).address("registers", _RESULT))
    return _word(code, thread, _RESULT)
