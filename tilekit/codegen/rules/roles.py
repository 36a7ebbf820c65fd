"""Lowers warp specialization: one warp branches to the producer's code, others to consumers'."""

from __future__ import annotations

from tilekit.arch import WARP, WARPGROUP
from tilekit.codegen.device_maps import MapPool
from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Reg, i32
from tilekit.codegen.pacing import Pacer
from tilekit.codegen.ring_slots import Slot
from tilekit.ir.ops.rings import (
    KeepPace,
    PassTurn,
    Receive,
    RingOp,
    Roles,
    StoreBoxes,
    TakeTurn,
    UserGrid,
)
from tilekit.layout.linear import log2

_FIRST_TURN_BARRIER = 2  # Named barrier 0 is for the whole block, and 1 for all consumers.
# The `setmaxnreg` limits of a thread in the producer, and in a consumer. A single consumer
# warpgroup has half of a multiprocessor.
_REGISTERS = {WARPGROUP: (40, 216), 2 * WARPGROUP: (40, 232), 3 * WARPGROUP: (32, 160)}
_REGISTERS_IF_HUNGRY = (24, 240)
_REGISTERS_IF_BUSY = {
    WARPGROUP: (56, 200),
    2 * WARPGROUP: (72, 216),
    3 * WARPGROUP: (56, 152),
}


@lowers(Roles)
def lower_roles(op: Roles, emit: Emitter) -> None:
    code, threads, thread = emit.code, emit.target.threads, emit.thread
    _initialize_mbarriers(op, emit)
    pool = emit.state[MapPool] = MapPool(fills, emit) if (fills := op.self_described) else None
    few, many = (_REGISTERS_IF_BUSY if op.is_busy else _REGISTERS)[op.consumers]
    if op.is_hungry and not op.is_busy:
        few, many = _REGISTERS_IF_HUNGRY
    moves_registers = emit.kernel.threads == op.consumers + WARPGROUP

    # The shuffle tells ptxas that a warp's threads agree, so it can use uniform registers.
    warp = emit.warp = emit.shuffle("idx", emit.warp, i32(0))
    producer, consumer, done = (code.fresh(stem) for stem in ("producer", "consumer", "done"))
    code.branch(code.icmp("uge", emit.warp, op.consumers // WARP), producer, consumer)

    code.begin(producer)
    with code.scope():
        if moves_registers:
            threads.set_register_limit(few, increase=False)
        if op.gathers:
            _produce_in_warpgroup(op, emit)
        else:
            _produce_in_one_thread(op, pool, emit)
    code.jump(done)

    code.begin(consumer)
    with code.scope():
        if moves_registers:
            threads.set_register_limit(many, increase=True)
        emit.thread, emit.warp, emit.role_threads = thread, warp, op.consumers
        if op.consumer.find(TakeTurn):
            with code.when(code.icmp("eq", _warpgroup(emit), op.consumers // WARPGROUP - 1)):
                lower_pass_turn(PassTurn(), emit)
        emit.inline(op.consumer)
        if op.consumer.find(StoreBoxes):
            emit.target.copies.await_box_stores(0, source_only=True)
        _outlast_copies(pool, emit)
    code.jump(done)
    code.begin(done)


def _produce_in_one_thread(op: Roles, pool: MapPool | None, emit: Emitter) -> None:
    code, threads = emit.code, emit.target.threads
    in_first_warp = code.icmp("eq", emit.warp, op.consumers // WARP)
    with code.when(in_first_warp), code.when(threads.elect()):
        emit.thread = i32(0)
        if pool:
            pool.claim()
        pacer = emit.state[Pacer] = Pacer(emit) if op.producer.find(KeepPace) else None
        emit.inline(op.producer)
        if pacer:
            pacer.finish()
        # The other lanes exit. Were they to wait too, this one's waits would become busy loops.
        if not pool:
            _outlast_copies(pool, emit)
    if pool:
        _outlast_copies(pool, emit)
        with code.when(in_first_warp), code.when(threads.elect()):
            pool.give_back()


def _produce_in_warpgroup(op: Roles, emit: Emitter) -> None:
    emit.thread = emit.code.and_(emit.thread, WARPGROUP - 1)
    emit.warp = emit.code.and_(emit.warp, WARPGROUP // WARP - 1)
    emit.role_threads = WARPGROUP
    emit.inline(op.producer)
    emit.target.copies.commit_copies()
    emit.target.copies.await_copies(0)
    _outlast_copies(None, emit)


def _initialize_mbarriers(op: Roles, emit: Emitter) -> None:
    code, copies, clustered = emit.code, emit.target.copies, emit.kernel.cluster > 1
    with code.when(code.icmp("eq", emit.thread, 0)):
        # How many threads arrive to free a slot: one of each warp that reads it.
        producers = WARPGROUP // WARP if op.gathers else 1
        readers = {
            each.queue: producers if isinstance(each, Receive) else op.consumers // WARP
            for each in op.producer.find(RingOp)
        }
        for ring, arrivals in readers.items():
            for stage in range(ring.stages):
                slot = Slot(ring, i32(stage), emit)
                copies.init_mbarrier(slot.full, WARPGROUP if ring.is_gathered else 1)
                copies.init_mbarrier(slot.empty, arrivals)
                if clustered:
                    copies.init_mbarrier(slot.free_in_partner, 1)
        copies.fence_async_proxy()
    if clustered:
        emit.target.threads.cluster_barrier()
    else:
        emit.barrier()


def _outlast_copies(pool: MapPool | None, emit: Emitter) -> None:
    """Keep the block from exiting, or freeing its tensor maps, while TMA copies are in flight."""
    if emit.kernel.cluster > 1:
        emit.target.threads.cluster_barrier()
    elif pool:
        emit.target.threads.barrier(i32(0))


def _warpgroup(emit: Emitter) -> Reg:
    return emit.code.binary("lshr", emit.warp, log2(WARPGROUP // WARP))


@lowers(TakeTurn)
def lower_take_turn(op: TakeTurn, emit: Emitter) -> None:
    own = emit.code.add(_warpgroup(emit), _FIRST_TURN_BARRIER)
    emit.target.threads.barrier(own, 2 * WARPGROUP)


@lowers(PassTurn)
def lower_pass_turn(op: PassTurn, emit: Emitter) -> None:
    assert emit.role_threads
    code, count = emit.code, emit.role_threads // WARPGROUP
    following = code.binary("urem", code.add(_warpgroup(emit), 1), count)
    emit.target.threads.barrier_arrive(code.add(following, _FIRST_TURN_BARRIER), 2 * WARPGROUP)


@lowers(KeepPace)
def lower_keep_pace(op: KeepPace, emit: Emitter) -> None:
    emit.state[Pacer].begin_tile(emit.scalar(op.looks))


@lowers(UserGrid)
def lower_user_grid(op: UserGrid, emit: Emitter) -> Fragment:
    return {0: emit.target.user_grid(op.axis)}
