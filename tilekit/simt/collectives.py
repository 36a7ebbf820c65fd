"""What threads do together: barriers, fences, shuffles and votes.

`mask` has a bit for each lane of the warp that takes part. All of those must make the same call.
"""

from __future__ import annotations

import functools

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.modes import ShuffleMode
from tilekit.ir.ops.threads import (
    ActiveLanes,
    Ballot,
    CountInBlock,
    Fence,
    Match,
    Shuffle,
    Sleep,
    SyncBlock,
    SyncWarp,
)
from tilekit.ir.types import bool_, int32, uint32
from tilekit.language.elementwise import select
from tilekit.language.operands import converted, literal, reinterpreted
from tilekit.signature.dtypes import unsigned_like
from tilekit.simt.numbers.arithmetic import unary
from tilekit.simt.numbers.scalars import Scalar, cast, emitted, integer, thread_builtin, typed
from tilekit.simt.positions import laneid

_ALL_LANES = 0xFFFFFFFF


@thread_builtin
def syncthreads() -> None:
    """Wait for every thread of the block that has not returned, and see what they wrote."""
    current().add(SyncBlock())


@thread_builtin
def syncthreads_count(predicate: object) -> Scalar:
    """`syncthreads`, which gives the number of threads whose `predicate` is true."""
    return emitted(CountInBlock(_truth(predicate)))


@thread_builtin
def syncthreads_and(predicate: object) -> Scalar:
    """`syncthreads`, which gives 1 if every thread's `predicate` is true, and otherwise 0."""
    dissenters = current().emit(CountInBlock(unary("not", _truth(predicate))))
    return Scalar(converted(current().compare("eq", dissenters, 0), int32))


@thread_builtin
def syncthreads_or(predicate: object) -> Scalar:
    """`syncthreads`, which gives 1 if any thread's `predicate` is true, and otherwise 0."""
    return Scalar(current().binary("min", syncthreads_count(predicate).value, 1))


@thread_builtin
def syncwarp(mask: object = _ALL_LANES) -> None:
    """Wait for the lanes in `mask`, and see what they wrote."""
    current().add(SyncWarp(_members(mask)))


@thread_builtin
def threadfence() -> None:
    """Let the whole device see this thread's earlier writes before its later ones."""
    current().add(Fence("device"))


@thread_builtin
def threadfence_block() -> None:
    """`threadfence` for the block alone."""
    current().add(Fence("block"))


@thread_builtin
def threadfence_system() -> None:
    """`threadfence` for the host and other devices too."""
    current().add(Fence("system"))


@thread_builtin
def nanosleep(ns: object) -> None:
    """Give way to other threads for about `ns` nanoseconds."""
    current().add(Sleep(converted(integer(ns, "`ns`"), uint32)))


@thread_builtin
def shfl_sync(mask: object, value: object, src_lane: object) -> Scalar:
    """The `value` of lane `src_lane`."""
    return _shuffle("idx", mask, value, src_lane)


@thread_builtin
def shfl_up_sync(mask: object, value: object, delta: object) -> Scalar:
    """The `value` of lane `laneid - delta`, or this lane's own if there is no such lane."""
    return _shuffle("up", mask, value, delta)


@thread_builtin
def shfl_down_sync(mask: object, value: object, delta: object) -> Scalar:
    """The `value` of lane `laneid + delta`, or this lane's own if there is no such lane."""
    return _shuffle("down", mask, value, delta)


@thread_builtin
def shfl_xor_sync(mask: object, value: object, lane_mask: object) -> Scalar:
    """The `value` of lane `laneid ^ lane_mask`."""
    return _shuffle("bfly", mask, value, lane_mask)


@thread_builtin
def ballot_sync(mask: object, predicate: object) -> Scalar:
    """A uint32 with a bit for each lane in `mask` whose `predicate` is true."""
    return emitted(Ballot(_members(mask), _truth(predicate)))


@thread_builtin
def any_sync(mask: object, predicate: object) -> Scalar:
    """Whether `predicate` is true in any of the lanes."""
    return Scalar(converted(ballot_sync(mask, predicate).value, bool_))


@thread_builtin
def all_sync(mask: object, predicate: object) -> Scalar:
    """Whether `predicate` is true in all of the lanes."""
    return Scalar(unary("not", any_sync(mask, Scalar(unary("not", _truth(predicate)))).value))


@thread_builtin
def eq_sync(mask: object, predicate: object) -> Scalar:
    """Whether `predicate` has the same truth in all of the lanes."""
    some, every = any_sync(mask, predicate), all_sync(mask, predicate)
    return Scalar(current().compare("eq", some.value, every.value))


@thread_builtin
def match_any_sync(mask: object, value: object) -> Scalar:
    """A uint32 with a bit for each lane in `mask` whose `value` has the same bits as this one's."""
    trace, members, x = current(), _members(mask), typed(value, "`value`")
    bits = x if x.dtype.is_bool else reinterpreted(x, unsigned_like(x.dtype))
    words = [trace.binary("shr", bits, shift) for shift in range(0, x.dtype.bitwidth, 32)]
    matches = [trace.emit(Match(members, converted(word, uint32))) for word in words]
    return Scalar(functools.reduce(functools.partial(trace.binary, "and"), matches))


@thread_builtin
def match_all_sync(mask: object, value: object) -> tuple[Scalar, Scalar]:
    """`(mask, True)` if `value` has the same bits in all of the lanes, or else `(0, False)`."""
    present = ballot_sync(mask, True).value
    agree = current().compare("eq", match_any_sync(mask, value).value, present)
    return Scalar(select(agree, present, literal(0, uint32))), Scalar(agree)


@thread_builtin
def activemask() -> Scalar:
    """A uint32 with a bit for each lane that happens to run this call together with this one."""
    return emitted(ActiveLanes())


@thread_builtin
def lanemask_lt() -> Scalar:
    """A uint32 with a bit for each lane before this one."""
    trace = current()
    own_bit = trace.binary("shl", literal(1, uint32), converted(laneid().value, uint32))
    return Scalar(trace.binary("sub", own_bit, 1))


def _members(mask: object) -> Value:
    return converted(integer(mask, "`mask`"), uint32)


def _truth(predicate: object) -> Value:
    return cast(predicate, bool_, "`predicate`")


def _shuffle(mode: ShuffleMode, mask: object, value: object, lane: object) -> Scalar:
    source = converted(integer(lane, "the lane"), int32)
    return emitted(Shuffle(mode, _members(mask), typed(value, "`value`"), source))
