"""Whether a load may run ahead of the code around it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Select
from tilekit.ir.ops.control import AwaitPriorGrid, ControlFlow, Exit, For, If, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.memory import TileRead
from tilekit.ir.ops.rings import Delegate
from tilekit.ir.types import int64, uint64
from tilekit.passes.analysis.aliasing import Aliasing, is_global
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.analysis.refusal import Refusal

_DEPENDS_ON_WORK = "whether or where it reads depends on what the block computes"


def check_producer_can_load(load: TileRead, aliasing: Aliasing, tiles: Collection[Op] = ()) -> None:
    """Refuse unless the producer can issue this load. It computes only scalars, and `tiles`."""
    flow, received = aliasing.flow, received_by_producer({load, *tiles}, aliasing)
    if not all(_is_repeatable(op, aliasing) and not op.foreign for op in tiles):
        raise Refusal(_DEPENDS_ON_WORK)
    _check_unordered(load, aliasing, received)
    ops = flow.region[load].ops
    multiplying = [n for n, op in enumerate(ops) if any(isinstance(o, Product) for o in op.walk())]
    while_slot_held = ops[ops.index(load) : max(multiplying, default=0) + 1]
    if flow.loops(load) and any(can_leave(op, flow) for op in while_slot_held):
        raise Refusal("the code between it and its mma can leave the iteration early")
    # A producer that waits for a value in every step of the innermost loop never gets ahead.
    for loop in flow.loops(load)[:1]:
        is_innermost = all(
            flow.loops(op)[0] is loop for op in loop.walk() if isinstance(op, Product)
        )
        if is_innermost and not received.isdisjoint(loop.walk()):
            raise Refusal(_DEPENDS_ON_WORK)


def address_tiles(gathers: Collection[Op], flow: Flow) -> set[Op]:
    """The ops that compute the tiles of offsets and masks for `gathers`, up to any scalar."""

    def gives_scalars(op: Op) -> bool:
        is_computed = bool(op.results) and not isinstance(op, ControlFlow)
        return is_computed and all(result.type.size == 1 for result in op.results)

    ops = Slice(flow, gathers, gives_scalars).ops.difference(gathers)
    computing = (op for op in ops if op.results and not isinstance(op, ControlFlow))
    return {op for op in computing if not gives_scalars(op)}


def received_by_producer(loads: Collection[Op], aliasing: Aliasing) -> set[Op]:
    """The ops whose scalar results the producer needs for `loads`, and cannot compute itself."""

    def is_consumers_work(op: Op) -> bool:
        if op in loads or op.terminator or isinstance(op, ControlFlow | Delegate):
            return False
        reads_tile = any(operand.type.size > 1 for operand in op.operands)
        return reads_tile or op.foreign or not _is_repeatable(op, aliasing)

    return set(filter(is_consumers_work, Slice(aliasing.flow, loads, is_consumers_work).ops))


def check_loop_can_prefetch(load: TileRead, aliasing: Aliasing) -> None:
    """Refuse unless one iteration of the load's loop can work out where a later one loads."""
    flow = aliasing.flow
    loop = flow.parent[load]
    aliasing = aliasing.within(loop or load)  # The load passes no store outside its loop.
    _check_unordered(load, aliasing)
    if not isinstance(loop, For) or any(can_leave(op, flow) for op in loop.body.ops):
        raise Refusal("it does not run in every iteration of a for loop")
    if loop.body.find(AwaitPriorGrid):
        raise Refusal("its loop waits for the previous launch")
    needed = Slice(flow, [load])
    if not needed.values.isdisjoint(loop.carried):
        raise Refusal("its index depends on the previous iteration")
    if not all(_is_repeatable(op, aliasing) for op in loop.body.walk() if op in needed.ops):
        raise Refusal(_DEPENDS_ON_WORK)


def can_prefetch(load: TileRead, aliasing: Aliasing) -> bool:
    try:
        check_loop_can_prefetch(load, aliasing)
    except Refusal:
        return False
    return True


def repeat_for(
    loop: For, index: Value, loads: Sequence[Op], known: Mapping[Value, Value] | None = None
) -> tuple[list[Op], list[Op]]:
    """Copy `loads` for the iteration at `index`, with the ops of the body that they need.

    Gives all the copied ops, and the copies of `loads` among them. `known` has what some of the
    body's values will be in that iteration.
    """
    copies = {loop.index: index, **(known or {})}
    needed = [op for op in loop.body.ops[:-1] if copies.keys().isdisjoint(op.results)]
    twins = {op: op.clone(copies) for op in needed}
    region, roots = Region(ops=[*twins.values(), Yield()]), [twins[load] for load in loads]
    Slice(Flow(region), roots).prune(region)
    return region.ops[:-1], roots


def iteration_after(
    builder: Builder, loop: For, index: Value, distance: int | Value
) -> tuple[Value, Value]:
    """The loop's index `distance` iterations after `index`, and whether the loop gets there."""
    wide = uint64 if index.dtype is uint64 else int64
    stop, step, start = (builder.cast(x, wide) for x in (loop.stop, loop.step, index))
    count = builder.cast(distance, wide) if isinstance(distance, Value) else distance
    ahead = builder.binary("add", start, builder.binary("mul", step, count))
    before, after = (builder.compare(predicate, ahead, stop) for predicate in ("lt", "gt"))
    if index.dtype is wide:  # The sum has no room to spare, and may have wrapped round.
        before = builder.binary("and", before, builder.compare("ge", ahead, start))
        after = builder.binary("and", after, builder.compare("le", ahead, start))
    falls = builder.binary("and", builder.compare("lt", step, 0), after)
    exists = builder.emit(Select(builder.compare("gt", step, 0), before, falls))
    return builder.cast(ahead, index.dtype), exists


def load_for_iteration(
    builder: Builder, loop: For, loads: Sequence[Op], index: Value, distance: int
) -> tuple[Value, ...]:
    """What `loads` give `distance` iterations after `index`, or zeros if the loop ends before."""
    if not loads:
        return ()
    types = tuple(load.result.type for load in loads)
    ahead, exists = iteration_after(builder, loop, index, distance)
    ops, twins = repeat_for(loop, ahead, loads)
    loading = Region(ops=[*ops, Yield(tuple(twin.result for twin in twins))])
    with builder.region() as nothing:
        builder.add(Yield(tuple(builder.constant(0, *type) for type in types)))
    return builder.add(If(exists, loading, nothing, types)).results


def may_see_other_writers(kernel: Kernel) -> bool:
    """Whether an array that the kernel does not write may change between two of its loads."""
    return any(op.is_ordered or isinstance(op, AwaitPriorGrid) for op in kernel.body.walk())


def _may_follow_other_blocks(load: TileRead, flow: Flow, awaited: Collection[Op]) -> bool:
    """Whether the block may have waited for other blocks before it gets to `load`.

    To wait, a block must acquire, and use the value that an ordered access read. An atomic add
    whose result is unused is no wait. The `awaited` ops finish before the load starts anyway.
    """
    outermost = [load, *flow.loops(load)][-1]
    *_, last = outermost.walk()
    ops = list(flow.parent)
    ordered = [op for op in ops[: ops.index(last) + 1] if op.is_ordered]
    acquires = any(a.acquires for op in ordered if op not in awaited for a in op.accesses())
    return acquires and any(flow.users[result] for op in ordered for result in op.results)


def _check_unordered(load: TileRead, aliasing: Aliasing, awaited: Collection[Op] = ()) -> None:
    """Refuse if the load could read other values by running earlier."""
    if load.is_ordered or _may_follow_other_blocks(load, aliasing.flow, awaited):
        raise Refusal("it is ordered against other blocks")
    if not all(map(is_global, load.accesses())):
        raise Refusal("it reads constant memory")
    if not _is_repeatable(load, aliasing):
        raise Refusal("the kernel also writes to its array")


def _is_repeatable(op: Op, aliasing: Aliasing) -> bool:
    """Whether running `op` earlier, or twice, changes nothing."""
    if op.is_ordered or not (op.removable or op.terminator):
        return False
    return all(is_global(each) and aliasing.is_constant(each.memory) for each in op.accesses())


def can_leave(op: Op, flow: Flow) -> bool:
    """Whether `op` can jump out of its own region."""
    inside = set(op.walk())
    return any(isinstance(inner, Exit) and flow.target[inner] not in inside for inner in inside)
