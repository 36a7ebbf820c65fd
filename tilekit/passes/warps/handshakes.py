"""Hides the time that consumers take to get and to free ring slots under their running wgmma.

A look at an mbarrier takes about 40 cycles, and a proxy fence over 100. A scheduler has only two or
three consumer warps, so little else fills those gaps.
"""

from __future__ import annotations

from functools import partial, reduce

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import AwaitProducts, Product, ReadShared, WriteShared
from tilekit.ir.ops.rings import Acquire, Peek, Pin, Receive, Release, Ring, Send
from tilekit.ir.types import bool_
from tilekit.passes.analysis.rewriting import all_regions, carry_too, rewrite, yield_too
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring

_LEAST_STAGES_IF_ROTATED = 4


@kernel_pass(needs={Stage.BARRIERS})
def peek_at_slots(kernel: Kernel) -> None:
    """Look at the next iteration's slots while this one's last product runs.

    As a rule all are full, and then that iteration skips its waits with one branch.
    """

    def peek(op: Op, builder: Builder) -> None:
        if isinstance(op, For) and _can_take_early(op) and (at := _shadow(op)):
            if taken := _worth_a_peek(op, at):
                _peek_ahead(op, at, taken, builder.constant(False, bool_))

    rewrite(kernel.body, peek)


def _worth_a_peek(loop: For, at: int) -> list[Acquire]:
    ops = loop.body.ops
    if any(isinstance(op, Product) and op.chained for op in ops):
        return []  # Sums that stay in flight hide the waits already.
    # A rotated loop frees its slots late, so in a shallow ring the next one is seldom full yet.
    least = _LEAST_STAGES_IF_ROTATED if any(isinstance(op, Pin) for op in ops) else 2
    # A peek that came before a ring's `Acquire` would see this iteration's slot, and not the next.
    taken = (op for op in ops[:at] if isinstance(op, Acquire))
    return [op for op in taken if op.queue.mbarriers and op.queue.stages >= least]


def _can_take_early(loop: For) -> bool:
    """Whether all of an iteration's slots get filled, even if the consumers wait at its start."""
    for op in loop.body.walk():
        if isinstance(op, Send | Receive) or isinstance(op, Acquire) and op not in loop.body.ops:
            return False
    return True


def _peek_ahead(loop: For, at: int, taken: list[Acquire], false: Value) -> None:
    ops = loop.body.ops
    (were_full,), _ = carry_too(loop, (false,))
    peeks, end = [Peek(op.ring) for op in taken], Builder(location=loop.location)
    are_full = reduce(partial(end.binary, "and"), (peek.result for peek in peeks))
    yield_too(loop, (are_full,))
    waits = Region(ops=[*(Peek(op.ring, waits=True) for op in taken), Yield()])
    ops[-1:-1] = end.ops
    ops[at:at] = peeks
    ops.insert(0, If(were_full, Region(ops=[Yield()]), waits, ()))
    for op in taken:
        op.is_full = True


@kernel_pass(needs={Stage.BARRIERS})
def read_early(kernel: Kernel) -> None:
    """Read slots into registers before a loop's first products, if it starts several together.

    Those take all the bandwidth of shared memory, so a read that came after them would be late.
    """
    for loop in filter(_can_take_early, filter(_shadow, kernel.body.find(For))):
        ops = loop.body.ops
        wait = next(n for n, op in enumerate(ops) if isinstance(op, AwaitProducts))
        starts = [n for n, op in enumerate(ops[:wait]) if isinstance(op, Product)]
        if len(starts) < 2:
            continue
        after, early = ops[starts[-1] : wait], set[Op]()
        for op in after:
            if isinstance(op, ReadShared) and isinstance(taking := op.buffer.producer, Acquire):
                early |= {taking, op} if taking in after and taking.queue.mbarriers else set()
        ops[starts[0] : wait] = sorted(ops[starts[0] : wait], key=lambda op: op not in early)


@kernel_pass(needs={Stage.BARRIERS})
def fence_releases(kernel: Kernel) -> None:
    """Fence each slot that threads have read, or TMA could refill it before their loads are done.

    wgmma needs no fence: it reaches shared memory by the same path as TMA.
    """
    rings = {ring for op in kernel.body.walk() for ring in _read_by_threads(op)}
    for loop in kernel.body.find(For) if rings else ():
        _release_late(loop, rings)
    for region in all_regions(kernel.body):
        _mark_fences(region, rings)


def _shadow(loop: For) -> int:
    """The position at which the body starts to wait for its last wgmma, or 0 if none suits."""
    ops = loop.body.ops
    starts = [n for n, op in enumerate(ops) if isinstance(op, Product) and op.is_asynchronous]
    if not starts or loads_share_a_ring(loop) or any(op.jumps for op in loop.body.walk()):
        return 0
    waits = (n for n, op in enumerate(ops) if isinstance(op, AwaitProducts) and n > starts[-1])
    return next(waits, 0)


def _read_by_threads(op: Op) -> set[Ring]:
    if isinstance(op, ReadShared) or (isinstance(op, Product) and not op.unit.uses_async_proxy):
        return {x.producer.queue for x in op.operands if isinstance(x.producer, Acquire)}
    return set()


def _fences(op: Op) -> bool:
    return isinstance(op, WriteShared | Release) and op.fenced


def _release_late(loop: For, rings: set[Ring]) -> None:
    """Free each slot after a fence that the loop has anyway, or else where the warps would idle."""
    ops, end = loop.body.ops, _shadow(loop)
    for op in ops[:end]:
        if isinstance(op, Release) and op.queue in rings and op.queue.stages > 1:
            del ops[start := ops.index(op)]
            ops.insert(next((n + 1 for n in range(start, end - 1) if _fences(ops[n])), end - 1), op)


def _mark_fences(region: Region, rings: set[Ring]) -> None:
    unfenced = set(rings)
    for op in region.ops:
        if isinstance(op, Release):
            op.fenced = op.queue in unfenced
        if _fences(op):
            unfenced.clear()
        unfenced.update(ring for inner in op.walk() for ring in _read_by_threads(inner))
