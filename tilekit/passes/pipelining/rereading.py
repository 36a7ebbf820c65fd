"""Keeps in shared memory the tiles that one loop loads and a later loop loads again.

A norm or a softmax of long rows reads each row twice, and by then the first tiles have left the
cache. So the first iterations keep theirs, as many as there is room for. What does not fit comes
from memory again, and that last loop tells the cache to drop what it touches before anything else.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Select, constant_of
from tilekit.ir.ops.control import AnyLoop, For, If, Yield
from tilekit.ir.ops.hardware import Allocate, Barrier, PartOf, ReadShared, WriteShared
from tilekit.ir.ops.memory import Load, Store, View
from tilekit.ir.types import int32, int64
from tilekit.layout.linear import LinearMap, powers
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.coalescing import address_order
from tilekit.passes.analysis.early_loads import can_leave, may_see_other_writers
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.rewriting import replace_uses
from tilekit.passes.contracts import Stage, kernel_pass

_MOST_LOADS = 32  # Each is compared with every other.


class _Read(NamedTuple):
    """A load in `loop` of the tile that the first loop loads when its index is `position`."""

    loop: For
    load: Load
    position: Value


@kernel_pass(needs={Stage.VECTORS}, before={Stage.LAYOUTS})
def keep_for_rereading(kernel: Kernel, room: int, threads: int) -> None:
    """Use up to `room` bytes of shared memory."""
    if len(kernel.body.find(For)) < 2 or may_see_other_writers(kernel):
        return
    aliasing = Aliasing(kernel)
    chains = _chains(aliasing, threads)
    if not chains:
        return
    facts = Facts(kernel, aliasing.flow)
    capacity = room // sum(chain[0].load.result.type.nbytes for chain in chains)
    for chain in chains:
        first, last = chain[0], chain[-1]
        start, stop = (constant_of(bound) for bound in (first.loop.start, first.loop.stop))
        iterations = None if start is None or stop is None else max(int(stop - start), 0)
        count = capacity if iterations is None else min(capacity, iterations)
        if count != iterations:
            last.load.evict_first = True
            for store in last.loop.body.find(Store):
                store.evict_first = True
        if count:
            kernel.remark(
                first.load, f"shared memory keeps {count} of these tiles for a later loop"
            )
            _keep(chain, count, aliasing.flow, facts)


def _chains(aliasing: Aliasing, threads: int) -> list[list[_Read]]:
    """Each load that loops after its own repeat, followed by the loads that do so."""
    flow = aliasing.flow
    loads = [
        (loop, load)
        for load, loop in flow.parent.items()
        if isinstance(load, Load) and isinstance(loop, For) and load.result.type.size >= threads
    ]
    chains: list[list[_Read]] = []
    for loop, load in loads if len(loads) <= _MOST_LOADS else ():
        for chain in chains:
            first = chain[0]
            is_later = loop is not first.loop and flow.region[loop] is flow.region[first.loop]
            if is_later and load.checked and (index := _matching_index(first, load)):
                chain.append(_Read(loop, load, index))
                break
        else:
            if _runs_for_each_index(loop, flow) and aliasing.is_constant(load.view):
                chains.append([_Read(loop, load, loop.index)])
    return [chain for chain in chains if len(chain) > 1]


def _runs_for_each_index(loop: For, flow: Flow) -> bool:
    counts = constant_of(loop.step) == 1 and loop.index.dtype is int32
    is_innermost = not loop.body.find(AnyLoop)
    return counts and is_innermost and not any(can_leave(op, flow) for op in loop.body.ops)


def _matching_index(first: _Read, later: Load) -> Value | None:
    """The value that `later` has in place of the loop's index, if it is otherwise the same load."""
    index = None
    seen: set[tuple[Value, Value]] = set()
    pending = [(first.load.result, later.result)]
    while pending:
        ours, theirs = pair = pending.pop()
        if ours is theirs or pair in seen:
            continue
        seen.add(pair)
        if ours.type != theirs.type or (ours is first.position and index is not None):
            return None
        if ours is first.position:
            index = theirs
            continue
        one, other = ours.producer, theirs.producer
        if not (one and other and (one.pure or one is first.load) and _are_alike(one, other)):
            return None
        pending += zip(one.operands, other.operands)
    return index


def _are_alike(one: Op, other: Op) -> bool:
    """Whether two ops give the same result on the same operands."""
    texts = {(op.name, len(op.operands), repr(op.attributes)) for op in (one, other)}
    return len(texts) == 1 and not one.regions and len(one.results) == 1


def _keep(chain: list[_Read], count: int, flow: Flow, facts: Facts) -> None:
    first, *rereads = chain
    tile, region = first.load.result.type, flow.region[first.loop]
    order, _ = address_order(first.load, facts)
    offsets = LinearMap(tile.dtype.itemsize << order.index(bit) for bit in powers(1, tile.size))
    buffer = Allocate(count * tile.nbytes)

    def find(read: _Read, builder: Builder) -> tuple[Value, Value]:
        """Whether the tile of `read` is kept, and where."""
        number = builder.binary("sub", *(builder.cast(x, int64) for x in (read.position, start)))
        is_early = builder.compare("lt", number, count)
        exists = (
            builder.compare("ge", read.position, start),
            builder.compare("lt", read.position, stop),
        )
        place = builder.emit(PartOf(buffer.result, builder.cast(number, int32), tile.nbytes))
        return builder.binary("and", builder.binary("and", *exists), is_early), place

    start, stop = first.loop.start, first.loop.stop
    builder = Builder(location=first.load.location)
    is_kept, place = find(first, builder)
    with builder.region() as writing:
        builder.add(WriteShared(place, first.load.result, offsets))
        builder.add(Yield())
    builder.add(If(is_kept, writing, Region(ops=[Yield()]), ()))
    _replace(first.loop.body, first.load, [first.load, *builder.ops])

    for read in rereads:
        builder, load = Builder(location=read.load.location), read.load
        is_kept, place = find(read, builder)
        # The load stays where it can be started early. On an empty array it reads nothing.
        array = load.array
        extent, *others = array.extents
        extent = builder.emit(Select(is_kept, builder.constant(0, extent.dtype), extent))
        load.view = builder.emit(View(array.base, (extent, *others), array.strides, array.dtype))
        builder.add(load)
        with builder.region() as reading:
            builder.add(Yield((builder.emit(ReadShared(place, None, tile, offsets)),)))
        choice = builder.add(If(is_kept, reading, Region(ops=[Yield((load.result,))]), (tile,)))
        replace_uses(read.loop.body, {load.result: choice.result})
        _replace(read.loop.body, load, builder.ops)

    # The outer barriers are for whatever uses the same bytes before and after.
    _replace(region, first.loop, [buffer, Barrier(), first.loop, Barrier()])
    _replace(region, chain[-1].loop, [chain[-1].loop, Barrier()])


def _replace(region: Region, op: Op, ops: list[Op]) -> None:
    at = region.ops.index(op)
    region.ops[at : at + 1] = ops
