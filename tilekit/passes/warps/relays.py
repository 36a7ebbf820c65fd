"""Passes scalars between the producer and the consumers, where only one of them can compute them.

Which tile comes next may depend on an atomic, which must run once, or on a reduction, which the
producer's single thread cannot do. One role then computes the scalar, and sends it to the other
through a ring.
"""

from __future__ import annotations

from collections.abc import Sequence, Set

from tilekit.ir.builder import Builder
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.ops.control import AwaitPriorGrid, Exit
from tilekit.ir.ops.memory import Atomic
from tilekit.ir.ops.output import Fail
from tilekit.ir.ops.rings import Copy, Fill, Receive, Send
from tilekit.ir.types import TileType, int32
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.early_loads import address_tiles, received_by_producer
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.pipelining.rings import add_ring, resize

_SLOT_BYTES = 8
_STAGES = 2


def relay_scalars(producer: Region, consumer: Region, aliasing: Aliasing, setup: Builder) -> None:
    """Add each `Send` and `Receive`, and put their rings in `setup`.

    `producer` is a copy of `consumer`, of which `aliasing` knows.
    """
    gathers = [op for op in consumer.find(Copy) if op.queue.is_gathered]
    early: set[Op] = {op for op in consumer.walk() if isinstance(op, Fill | AwaitPriorGrid)}
    early.update(gathers, address_tiles(gathers, aliasing.flow))
    by_consumers = received_by_producer(early, aliasing)
    # A producer that gathers has many threads, of which only one would get an atomic's result.
    by_producer = set() if gathers else _atomics_to_run_early(by_consumers, aliasing)
    if by_producer:
        by_consumers = received_by_producer([*early, *by_producer], aliasing)
    twins = dict(zip(consumer.walk(), producer.walk()))
    rings = {
        op: [_add_channel(setup) for _ in op.results]
        for op in twins
        if op in by_producer or op in by_consumers
    }
    _stop_at_failures(producer, {twins[op] for op in _scalar_failures(aliasing)}, setup)
    _connect(consumer, rings, by_producer)
    twin_rings = {twins[op]: each for op, each in rings.items()}
    _connect(producer, twin_rings, {twins[op] for op in by_consumers})


def _atomics_to_run_early(needed: Set[Op], aliasing: Aliasing) -> set[Op]:
    """Those of `needed` that the producer may run itself, and so not wait for a tile's end.

    A relaxed atomic may overtake accesses to other memory. All ordered reads of the kernel must be
    such atomics, or else one might overtake a wait for another block.
    """
    ordered = [op for op in aliasing.flow.parent if op.is_ordered]
    atomics = {op for op in needed if isinstance(op, Atomic)}
    is_relaxed = all(access.order == "relaxed" for op in ordered for access in op.accesses())
    read = {op for op in ordered if any(aliasing.flow.users[result] for result in op.results)}
    others = [a for op in aliasing.flow.parent if op not in atomics for a in op.accesses()]
    is_shared = any(not set(others).isdisjoint(aliasing.overlapping(op.base)) for op in atomics)
    return {*atomics} if is_relaxed and read <= atomics and not is_shared else set()


def _scalar_failures(aliasing: Aliasing) -> list[Fail]:
    """The failures that trap, and that the producer can foresee without the consumers' help."""
    flow = aliasing.flow
    failures = (op for op in flow.parent if isinstance(op, Fail))
    traps = (op for op in failures if not isinstance(flow.region[op].ops[-1], Exit))
    return [op for op in traps if not received_by_producer(list(flow.ancestors(op)), aliasing)]


def _stop_at_failures(producer: Region, failures: Set[Op], setup: Builder) -> None:
    """Let the producer wait for the trap, since the failed check may guard what it loads next."""
    never_sent = _add_channel(setup) if failures else None

    def wait(op: Op, builder: Builder) -> tuple[()] | None:
        if never_sent is None or op not in failures:
            return None
        builder.add(Receive(never_sent, TileType(int32)))
        return ()

    rewrite(producer, wait)


def _add_channel(setup: Builder) -> Value:
    ring = add_ring(setup, _SLOT_BYTES, _SLOT_BYTES)
    resize(ring, _STAGES)
    return ring.result


def _connect(role: Region, rings: dict[Op, list[Value]], received: Set[Op]) -> None:
    """Replace the `received` ops of a role, and send the results of the other ops in `rings`."""

    def relay(op: Op, builder: Builder) -> Sequence[Value] | None:
        if op not in rings:
            return None
        pairs = list(zip(rings[op], op.results))
        if op not in received:
            builder.add(op)
            for ring, result in pairs:
                builder.add(Send(ring, result))
            return op.results
        acquires = any(access.acquires for access in op.accesses())
        results = [builder.emit(Receive(ring, old.type, acquires)) for ring, old in pairs]
        for new, old in zip(results, op.results):
            new.layout = old.layout
        return results

    rewrite(role, relay)
