"""Pipelines a loop whose own threads fill its rings: each iteration copies for a later one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from tilekit.arch import blocks_that_fit, shared_share
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import Allocate, Barrier, WriteShared
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.ops.rings import AwaitCopies, CommitCopies, Copy, Fill, Ring
from tilekit.passes.analysis.early_loads import iteration_after, load_for_iteration, repeat_for
from tilekit.passes.analysis.liveness import Flow, Slice, remove_dead_code
from tilekit.passes.analysis.rewriting import Structure, carry_too, rewrite, yield_too
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import resize
from tilekit.passes.pipelining.waits import asynchronous_products, sums_in_flight

_MOST_STAGES = 4
_MOST_STAGES_ALONE = 5
_MOST_LOOKUP_BYTES = 1024
_ENOUGH_STAGES = 3  # Take more only if a second block still fits on the multiprocessor.


@kernel_pass(needs={Stage.COPY_RINGS}, before={Stage.WAITS})
def prefetch(kernel: Kernel, room: int, blocks: int = 1, is_alone: bool = False) -> None:
    """Size each `cp.async` ring, and start its copies as many iterations early as it allows.

    `room` is the shared memory, in bytes, for all rings and staged operands. So many `blocks`
    should share it, if that leaves each of them two stages. A block that `is_alone` on its
    multiprocessor, for lack of registers, has no reason to leave any room.
    """
    if not (all_copies := kernel.body.find(Copy)):
        return
    structure, fills = Structure(kernel.body), kernel.body.find(Fill)
    staged = sum(write.tile.type.nbytes for write in kernel.body.find(WriteShared))

    def pipeline(loop: Op, builder: Builder) -> tuple[Value, ...] | None:
        copies = [copy for copy in all_copies if structure.parent[copy] is loop]
        if not isinstance(loop, For) or not copies:
            return None
        loads = [op for op in loop.body.walk() if isinstance(op, Copy | Fill)]
        stage_bytes = sum(load.queue.slot_bytes for load in loads)
        taken = staged + sum(fill.queue.slot_bytes for fill in fills if fill not in loads)
        resident = min(blocks, blocks_that_fit(room, taken + 2 * stage_bytes))
        rooms = shared_share(room, resident), shared_share(room, max(2, resident))
        fitting, sharing = ((size - taken) // stage_bytes for size in rooms)
        # A wgmma may outlast its iteration, and then holds one more slot.
        spare = 1 if asynchronous_products(loop) else 0
        enough = _MOST_STAGES_ALONE if is_alone else _ENOUGH_STAGES
        stages = max(2, min(enough + spare, fitting), min(_MOST_STAGES + spare, sharing))
        for copy in copies:
            resize(copy.queue, stages)
        held = 2 if sums_in_flight(loop, structure) else 1
        _copy_ahead(loop, copies, stages - held, builder)
        return loop.results

    rewrite(kernel.body, pipeline)
    remove_dead_code(kernel)


def _take_staging(ops: list[Op]) -> list[Op]:
    """Remove and give the last writes of operands, which would wait for their loads."""
    quiet = takewhile(
        lambda op: op.pure or isinstance(op, Allocate | Ring | WriteShared), ops[::-1]
    )
    writes: list[Op] = [op for op in quiet if isinstance(op, WriteShared)]
    ops[:] = [op for op in ops if op not in writes]
    return writes[::-1]


def _lookups(loop: For, copies: list[Copy]) -> list[Op]:
    """The small loads that say where `copies` read, as from a page table.

    They run an iteration before the copies do, or else each copy would first wait for memory.
    """
    needed = Slice(Flow(loop.body), copies).ops
    loads: list[Op] = [op for op in loop.body.ops if isinstance(op, TileRead) and op in needed]
    is_small = sum(load.result.type.nbytes for load in loads) <= _MOST_LOOKUP_BYTES
    return loads if is_small else []


def _copy_ahead(loop: For, copies: list[Copy], distance: int, builder: Builder) -> None:
    lookups = _lookups(loop, copies)

    def look_up(index: Value, distance: int) -> tuple[Value, ...]:
        return load_for_iteration(builder, loop, lookups, index, distance)

    def start_copies(index: Value, distance: int, found: Sequence[Value]) -> None:
        """Start the copies of the iteration `distance` after `index`, if the loop gets there."""
        ahead, exists = iteration_after(builder, loop, index, distance)
        known = {load.result: value for load, value in zip(lookups, found)}
        ops, _ = repeat_for(loop, ahead, copies, known)
        if not lookups and all(op.pure or isinstance(op, Copy) for op in ops):
            # With no branch, ptxas can spread the copies among the products. Scattered
            # reads are slower to arrive, and gain more from starting at once.
            for op in map(builder.add, ops):
                if isinstance(op, Copy):
                    op.wanted = exists
        else:
            builder.add(If(exists, Region(ops=[*ops, Yield()]), Region(ops=[Yield()])))
        builder.add(CommitCopies())

    staging = _take_staging(builder.ops)
    *first, initial = (look_up(loop.start, iteration) for iteration in range(distance + 1))
    for iteration, found in enumerate(first):
        start_copies(loop.start, iteration, found)
    carried, _ = carry_too(loop, initial)
    builder.ops += staging
    with builder.region() as head:
        builder.add(AwaitCopies((), distance - 1, fenced=bool(asynchronous_products(loop))))
        # After this barrier, every thread sees this iteration's slots full, and has finished
        # reading the slots that the next copies overwrite.
        builder.add(Barrier())
        start_copies(loop.index, distance, carried)
        following = look_up(loop.index, distance + 1)
    yield_too(loop, following)
    loop.body.ops = head.ops + [op for op in loop.body.ops if op not in copies]
    builder.add(loop)
    builder.add(AwaitCopies(tuple(copy.queue.slots for copy in copies), 0))
