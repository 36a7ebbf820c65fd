"""Splits a kernel into a producer, which fills the rings, and consumers, which do all the rest.

The producer is the program slice of the fills: a copy of just the control flow and scalar
arithmetic that they depend on. So it runs ahead of the consumers as far as the rings allow.
"""

from __future__ import annotations

from collections import Counter

from tilekit.arch import WARP, WARPGROUP, blocks_that_fit, shared_share
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region
from tilekit.ir.ops.control import AwaitPriorGrid, Yield
from tilekit.ir.ops.hardware import Allocate, Product
from tilekit.ir.ops.memory import Store
from tilekit.ir.ops.rings import (
    Acquire,
    Copy,
    Delegate,
    Fill,
    ProducersFill,
    Receive,
    Release,
    Ring,
    Roles,
    Send,
    StoreBoxes,
)
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.liveness import Flow, Slice, keep_effects
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import resize
from tilekit.passes.placement.allocation import assign_offsets
from tilekit.passes.placement.tma_stores import staging_bytes
from tilekit.passes.products.block_size import CONSUMER_REGISTERS, consumer_registers, wanted_blocks
from tilekit.passes.warps.relays import relay_scalars
from tilekit.passes.warps.three_groups import LAID_OUT_THREADS, PRESENT_THREADS

_MOST_STAGES = {WARPGROUP: 4, 2 * WARPGROUP: 6, LAID_OUT_THREADS: 6}
_MOST_STORE_SLOTS = 4
_EVEN_SHARE_OF_REGISTERS = 168  # Of a thread, where two blocks of five warps are resident.
_MOST_PRODUCERS = 4  # On one multiprocessor. With more, TMA loads take up to three times as long.


@kernel_pass(needs={Stage.TMA_RINGS, Stage.WAITS}, gives={Stage.ROLES})
def split_roles(kernel: Kernel, consumers: int) -> None:
    """Make the kernel's body one `Roles` op, and add the producer's threads to `consumers`."""
    rings = [ring for ring in kernel.body.find(Ring) if ring.mbarriers]
    buffers = [buffer for ring in rings for buffer in ring.operands]
    buffers += [store.staging for store in kernel.body.find(StoreBoxes)]
    setup = [*(buffer.producer for buffer in buffers if buffer.producer), *rings]
    consumer = kernel.body = Region(ops=[op for op in kernel.body.ops if op not in setup])
    producer, mailboxes = consumer.clone({}), Builder()
    relay_scalars(producer, consumer, Aliasing(kernel), mailboxes)
    setup += mailboxes.ops
    buffers += [op.result for op in mailboxes.ops if isinstance(op, Allocate)]

    rewrite(producer, _unwrap)
    roots = [op for op in producer.walk() if isinstance(op, Send | Receive | AwaitPriorGrid)]
    Slice(Flow(producer), roots + _fills(producer)).prune(producer)
    rewrite(consumer, lambda op, _: () if isinstance(op, ProducersFill) else None)
    keep_effects(consumer)
    consumers = min(consumers, PRESENT_THREADS)
    is_hungry = consumers == 2 * WARPGROUP and _is_short_of_registers(kernel, consumers)
    roles = Roles(tuple(buffers), producer, consumer, consumers, is_hungry)
    kernel.body = Region(ops=[*setup, roles, Yield()])

    # Several consumer warpgroups need the producer's registers. `setmaxnreg` moves registers only
    # between whole warpgroups, so the producer must then be one too.
    if consumers > WARPGROUP:
        kernel.resident_blocks = 1
    kernel.threads = consumers + (WARP if consumers == WARPGROUP else WARPGROUP)


def _unwrap(op: Op, builder: Builder) -> tuple[()] | None:
    if not isinstance(op, Delegate):
        return None
    builder.ops += op.body.ops[:-1]
    return ()


def _fills(region: Region) -> list[Fill | Copy]:
    """The loads that the producer starts."""
    return [op for op in region.walk() if isinstance(op, Fill | Copy) and op.queue.mbarriers]


def _is_short_of_registers(kernel: Kernel, consumers: int) -> bool:
    """A lone product does not count, since it can run in parts."""
    has_several = len(kernel.body.find(Product)) > 1
    return has_several and consumer_registers(kernel, consumers) > CONSUMER_REGISTERS


@kernel_pass(needs={Stage.OFFSETS})
def limit_residency(kernel: Kernel, shared_limit: int) -> None:
    """Claim enough shared memory to keep too many small blocks from running at once."""
    if kernel.body.find(Fill) and kernel.resident_blocks <= _MOST_PRODUCERS:
        kernel.shared_bytes = max(kernel.shared_bytes, shared_limit // (_MOST_PRODUCERS + 1))


def _shrink_to_fit(kernel: Kernel, rings: set[Ring], shared_limit: int) -> int:
    """Leave some of `rings` with one stage, if need be. Gives the bytes that the kernel needs."""
    slots = {buffer.producer for op in kernel.body.find(Product) for buffer in op.buffers}
    multiplied = {slot.queue for slot in slots if isinstance(slot, Acquire)}
    # First shrink the rings that no product reads: a slot that is copied to registers is soon free.
    for shrunk in (rings - multiplied, rings):
        if (needed := assign_offsets(kernel)) <= shared_limit:
            return needed
        for ring in shrunk:
            resize(ring, 1)
    return assign_offsets(kernel)


def _loop_depths(kernel: Kernel) -> dict[Ring, int]:
    """For each ring that the producer fills, the most loops around a fill."""
    structure, depths = Structure(kernel.body), dict[Ring, int]()
    for fill in _fills(kernel.body):
        depths[fill.queue] = max(depths.get(fill.queue, 0), len(structure.loops(fill)))
    return depths


def staging_costs_a_stage(kernel: Kernel, consumers: int, shared_limit: int) -> bool:
    """Whether a second stage of the innermost loop fits only if no store after it uses TMA."""
    depths, structure = _loop_depths(kernel), Structure(kernel.body)
    deepest = max(depths.values(), default=0)
    if any(len(structure.loops(op)) >= deepest for op in kernel.body.find(Store)):
        return False
    second = sum(ring.slot_bytes for ring, depth in depths.items() if depth == deepest)
    needed = second + sum(op.size for op in kernel.body.find(Allocate))
    return needed <= shared_limit < needed + staging_bytes(consumers)


def _plan_residency(
    kernel: Kernel, consumers: int, needed: int, inner: list[Ring], shared_limit: int
) -> int:
    """Decide how many blocks share a multiprocessor. With two `inner` stages, one has `needed`."""
    stage = sum(ring.slot_bytes for ring in inner if ring.stages > 1)
    is_held_twice = any(release.keep for release in kernel.body.find(Release))
    # A block of one warpgroup gains more from a second resident block than from deeper rings.
    unasked = min(2, blocks_that_fit(shared_limit, needed + stage * is_held_twice))
    wanted = wanted_blocks(kernel, consumers, unasked)
    blocks = min(wanted, blocks_that_fit(shared_limit, needed))
    # While one block waits for its only stage, the others have the tensor cores.
    crowded = min(wanted, blocks_that_fit(shared_limit, needed - stage))
    if crowded > blocks and not is_held_twice:
        blocks = crowded
        for ring in inner:
            resize(ring, 1)
    if blocks == 2 and consumer_registers(kernel, consumers) > _EVEN_SHARE_OF_REGISTERS:
        kernel.threads, kernel.resident_blocks = 2 * WARPGROUP, 2  # As with two consumers.
    elif kernel.resident_blocks or (kernel.options.occupancy or 1) > 1:
        kernel.resident_blocks = blocks
    return blocks


@kernel_pass(
    needs={Stage.ROLES, Stage.EXCHANGES}, gives={Stage.RING_DEPTHS}, before={Stage.OFFSETS}
)
def deepen_rings(kernel: Kernel, consumers: int, shared_limit: int) -> None:
    """Spend the free shared memory on more slots, first for the innermost loops' rings."""
    depths = _loop_depths(kernel)
    inner = [ring for ring, depth in depths.items() if depth == max(depths.values()) > 0]
    outer = [ring for ring, depth in depths.items() if depth and ring not in inner]
    # Products that stay in flight hold two slots of a ring, however little memory there is.
    held_twice = {release.queue for release in kernel.body.find(Release) if release.keep}
    for ring in depths:
        resize(ring, 2 if ring in inner or ring in held_twice else 1)
    needed = _shrink_to_fit(kernel, depths.keys() - held_twice, shared_limit)
    blocks = _plan_residency(kernel, consumers, needed, inner, shared_limit)
    left = shared_share(shared_limit, blocks) - assign_offsets(kernel)

    def deepen(rings: list[Ring], most: int) -> None:
        nonlocal left
        rings = [ring for ring in rings if ring.stages < most]
        while rings and rings[0].stages < most and left >= sum(r.slot_bytes for r in rings):
            for ring in rings:
                resize(ring, ring.stages + 1)
                left -= ring.slot_bytes

    def widen_stores(most: int, only_adding: bool = False) -> None:
        nonlocal left
        for store in (op for op in kernel.body.find(StoreBoxes) if op.adds or not only_adding):
            staging = store.staging.producer
            assert isinstance(staging, Allocate)
            while store.slots < min(most, store.boxes_per_warp) and left >= staging.size:
                left -= staging.size
                store.slots, staging.size = 2 * store.slots, 2 * staging.size

    widen_stores(2, only_adding=True)  # As a rule, these run in every step.
    deepen(inner, 4)
    # Where not every ring can have a second slot, those that are filled most often get one.
    fills = Counter(fill.queue for fill in _fills(kernel.body))
    for ring in sorted(inner, key=lambda ring: -fills[ring]):
        deepen([ring], 2)
    widen_stores(2)
    deepen(outer, 2)
    deepen(inner, _MOST_STAGES[consumers])
    widen_stores(_MOST_STORE_SLOTS)
