"""Lowers the thread language's special registers, loops, barriers and warp collectives."""

from __future__ import annotations

import functools

from tilekit.codegen.emitter import Emitter, Fragment, lowers, lowers_elementwise
from tilekit.codegen.llvm import Reg
from tilekit.codegen.rules.control import Merge
from tilekit.ir.ops.threads import (
    ActiveLanes,
    Ballot,
    CountInBlock,
    ExactBinary,
    Fence,
    JoinGrid,
    Match,
    RisingFor,
    Shuffle,
    Sleep,
    SpecialRegister,
    SyncBlock,
    SyncGrid,
    SyncWarp,
)

_FIRST_LOOP_NODE = 10**9  # The number of a loop's metadata must be clear of the line table's.


@lowers(SpecialRegister)
def lower_special_register(op: SpecialRegister, emit: Emitter) -> Fragment:
    return {0: emit.target.threads.special(op.register, op.axis)}


@lowers_elementwise(ExactBinary)
def lower_exact_binary(op: ExactBinary, emit: Emitter, x: Reg, y: Reg) -> Reg:
    return emit.code.pure(x.type, f"{op.function} nsw {x}, {y.name}")


@lowers(RisingFor)
def lower_rising_for(op: RisingFor, emit: Emitter) -> list[Fragment]:
    """A loop in the form of C's `for`, whose trip count LLVM can compute."""
    code, carried, sign = emit.code, Merge(emit, op.carried), "s" if op.signed else "u"
    start, stop, step = (emit.scalar(value) for value in (op.start, op.stop, op.step))
    body, latch, done = (code.fresh(stem) for stem in ("for", "next", "done"))
    counter = code.variable(start)
    carried.set([emit.fragments[value] for value in op.initial])
    code.branch(code.icmp("slt", start, stop), body, done)
    code.begin(body)
    with code.scope():
        index = counter.get()
        if not op.signed:  # After an `add nuw`, LLVM cannot see that the index is not negative.
            code.call("void", "llvm.assume", code.icmp("sge", index, 0))
        carried.run(op.body, latch, [{0: index}, *carried.get()])
        code.begin(latch)
        following = code.pure(index.type, f"add n{sign}w {index}, {step.name}")
        counter.set(following)
        more = code.icmp(f"{sign}lt", following, stop)
        hint = f", !llvm.loop {_unroll_fully(emit)}" if op.unrolled else ""
        code.do(f"br {more}, label %{body}, label %{done}{hint}")
    code.begin(done)
    return carried.get()


def _unroll_fully(emit: Emitter) -> str:
    node = f"!{_FIRST_LOOP_NODE + len(emit.code.module.entities)}"
    emit.code.module.define(node, f'{node} = distinct !{{{node}, !{{!"llvm.loop.unroll.full"}}}}')
    return node


@lowers(SyncBlock)
def lower_sync_block(op: SyncBlock, emit: Emitter) -> None:
    emit.target.simt.sync_block()


@lowers(JoinGrid)
def lower_join_grid(op: JoinGrid, emit: Emitter) -> None:
    """Only the launch changes."""


@lowers(SyncGrid)
def lower_sync_grid(op: SyncGrid, emit: Emitter) -> None:
    code, target = emit.code, emit.target
    position = functools.reduce(code.or_, (target.threads.special("tid", n) for n in range(3)))
    target.simt.sync_block()
    with code.when(code.icmp("eq", position, 0)):
        target.simt.await_grid()
    target.simt.sync_block()


@lowers_elementwise(CountInBlock)
def lower_count_in_block(op: CountInBlock, emit: Emitter, predicate: Reg) -> Reg:
    return emit.target.simt.count_in_block(predicate)


@lowers(SyncWarp)
def lower_sync_warp(op: SyncWarp, emit: Emitter) -> None:
    emit.target.threads.warp_barrier(emit.scalar(op.members))


@lowers(Fence)
def lower_fence(op: Fence, emit: Emitter) -> None:
    emit.target.simt.fence(op.scope)


@lowers_elementwise(Shuffle)
def lower_shuffle(op: Shuffle, emit: Emitter, members: Reg, x: Reg, lane: Reg) -> Reg:
    return emit.shuffle(op.mode, x, lane, members)


@lowers_elementwise(Ballot)
def lower_ballot(op: Ballot, emit: Emitter, members: Reg, predicate: Reg) -> Reg:
    return emit.target.simt.ballot(members, predicate)


@lowers_elementwise(Match)
def lower_match(op: Match, emit: Emitter, members: Reg, word: Reg) -> Reg:
    return emit.target.simt.match(members, word)


@lowers_elementwise(ActiveLanes)
def lower_active_lanes(op: ActiveLanes, emit: Emitter) -> Reg:
    return emit.target.simt.active_lanes()


@lowers(Sleep)
def lower_sleep(op: Sleep, emit: Emitter) -> None:
    emit.target.output.pause(emit.scalar(op.nanoseconds))
