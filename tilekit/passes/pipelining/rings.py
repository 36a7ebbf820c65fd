"""Turns the loads that feed products into asynchronous copies through rings.

A ring is a queue of slots in shared memory, and each slot holds one tile. A load that is only
reshaped or transposed on its way to a product is copied straight into the arrangement that the
product reads. Any other user reads the slot into registers.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable
from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import AnyLoop, For
from tilekit.ir.ops.hardware import Allocate, Product, ReadShared, WriteShared
from tilekit.ir.ops.memory import Gather, TileRead
from tilekit.ir.ops.rings import (
    MBARRIER_BYTES,
    MBARRIERS_PER_SLOT,
    Acquire,
    Boxes,
    Copy,
    Fill,
    ReadSlots,
    Release,
    Ring,
    RingOp,
)
from tilekit.ir.ops.tiles import Permute, Reshape
from tilekit.ir.types import DType
from tilekit.layout.linear import LinearMap
from tilekit.layout.shared import Swizzled
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.coalescing import contiguous_axis
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.analysis.operands import origins, rounds_as_tma_does
from tilekit.passes.analysis.ranges import Ranges, is_brief
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import replace_uses
from tilekit.passes.products.choose import SWIZZLE_ALIGNMENT

MOST_STAGES = 8
_ROOMY_STAGES = 3  # A load that feeds no product gets a ring only if this many stages still fit.
_MOST_SIDE_LOADS = 8
_LEAST_SIDE_BYTES = 64  # A smaller load is not worth a slot.
_MOST_RINGS = 64  # Bounds the compile time, since planning a ring scans the whole kernel.
_DETOUR = ", but passes through registers on its way to mma"


class Destination(NamedTuple):
    """How a load's elements should lie in a slot."""

    swizzled: Swizzled
    indices: LinearMap  # From the swizzled tile's index to the load's.
    dtype: DType
    buffers: tuple[Value, ...] = ()  # The operand buffers that the slot takes the place of.
    boxes: Boxes | None = None  # The TMA boxes that fill the slot. None for `cp.async`.
    is_only_multiplied: bool = False  # Nothing reads the slot but the users of `buffers`.
    unread_bytes: int = 0  # At the slot's end, for padding that nothing touches.

    @property
    def slot_bytes(self) -> int:
        return max(self.swizzled.nbytes - self.unread_bytes, SWIZZLE_ALIGNMENT)

    @property
    def order(self) -> list[int]:
        return [self.indices(bit) for bit in self.swizzled.order]

    @property
    def placement(self) -> LinearMap:
        return self.indices.inverse().then(self.swizzled.placement)

    def holds_the_same_as(self, other: Destination) -> bool:
        return (self.placement, self.dtype) == (other.placement, other.dtype)


def stage_bytes(loads: Iterable[Op], flow: Flow) -> int:
    """The most bytes that one iteration of any loop loads, not counting its inner loops."""
    totals: Counter[Op] = Counter()
    for load in loads:
        if loops := flow.loops(load):
            totals[loops[0]] += load.result.type.nbytes
    return max(totals.values(), default=0)


class RingMaker(ABC):
    """Chooses the loads that get rings. One subclass fills them by TMA, and one by `cp.async`."""

    means: str  # "TMA" or "cp.async", for remarks.

    def __init__(self, kernel: Kernel):
        self.kernel, self.flow = kernel, Flow(kernel.body)
        self.aliasing = Aliasing(kernel, self.flow)
        self.products = kernel.body.find(Product)
        self.staged = {
            buffer: swizzled
            for op in self.products
            for buffer, swizzled in ((op.a, op.a_in_shared), (op.b, op.b_in_shared))
            if swizzled
        }
        addresses = [x for load in self.loads() for x in load.operands]
        started = [op for op in self.flow.parent if isinstance(op, Fill | Copy)]
        self.address_ops = Slice(self.flow, [*addresses, *started]).ops

    @abstractmethod
    def applies_to(self, load: TileRead) -> bool:
        """Whether to consider this load at all. One that is passed over gets no remark."""

    @abstractmethod
    def check_timing(self, load: TileRead) -> None:
        """Refuse unless the load can start early."""

    @abstractmethod
    def fitted(self, load: TileRead, destination: Destination) -> Destination:
        """Work out how the elements get to `destination`, or refuse."""

    def feeding_loads(self) -> list[TileRead]:
        """The loads that the products' operands are computed from."""
        writes = [op for op in self.kernel.body.find(WriteShared) if op.buffer in self.staged]
        operands = [write.tile for write in writes]
        # An operand in registers may depend on loads too, such as a bias on attention's scores.
        operands += [op.a for op in self.products if op.is_asynchronous and not op.a_in_shared]
        tiles = {value for operand in operands for value, _ in origins(operand)}
        return [load for load in self.loads() if load.result in tiles]

    def loads(self) -> list[TileRead]:
        return [op for op in self.flow.parent if isinstance(op, TileRead)]

    def is_in_innermost_loop(self, load: Op) -> bool:
        """Whether the loop around `load` has products, and none of them is in a deeper loop."""
        loops = self.flow.loops(load)[:1]
        inside = [op for op in self.products if loops and loops[0] in self.flow.loops(op)]
        return bool(inside) and all(self.flow.loops(op)[:1] == loops for op in inside)

    def choose(self, room: int) -> dict[TileRead, Destination]:
        """Plan a slot for each load that feeds a product, and for a few others in their loops."""
        feeding = self.feeding_loads()
        if len(feeding) > _MOST_RINGS:
            raise Refusal(f"more than {_MOST_RINGS} loads feed its products")
        chosen = {}
        for load in filter(self.applies_to, feeding):
            try:
                destination = chosen[load] = self._plan(load)
            except Refusal as refusal:
                self.kernel.remark(load, f"this load is not pipelined by {self.means}", refusal)
            else:
                detour = "" if destination.buffers else _DETOUR
                message = f"this load is pipelined by {self.means}{detour}"
                self.kernel.remark(load, message, is_loss=bool(detour))
        self._add_side_loads(chosen, feeding, room)
        return chosen

    def _add_side_loads(
        self, chosen: dict[TileRead, Destination], feeding: Container[Op], room: int
    ) -> None:
        """Add loads that feed no product, such as scales, while `room` bytes allow.

        These matter little to speed, so a refusal gets no remark.
        """
        looped = {self.flow.parent[load] for load in chosen if self.is_in_innermost_loop(load)}
        # Around brief loops a tile is soon done, and it is the outer loop that streams.
        ranges = Ranges(self.kernel)
        for outer in {loop for load in chosen for loop in self.flow.loops(load)} - looped:
            if all(is_brief(loop, ranges) for loop in outer.regions[0].find(AnyLoop)):
                looped.add(outer)
        beside = [op for op in self.loads() if self.flow.parent[op] in looped and op not in feeding]
        large = [op for op in beside if op.result.type.nbytes >= _LEAST_SIDE_BYTES]
        for load in list(filter(self.applies_to, large))[:_MOST_SIDE_LOADS]:
            if _ROOMY_STAGES * stage_bytes([*chosen, load], self.flow) <= room:
                with contextlib.suppress(Refusal):
                    chosen[load] = self._plan(load)
                    self.kernel.remark(load, f"this load is pipelined by {self.means}")

    def _plan(self, load: TileRead) -> Destination:
        self.check_timing(load)
        # Another load's address needs this value before it could be read from a ring slot.
        if load in self.address_ops:
            raise Refusal("it says where another load goes")
        axis, (dtype, shape) = contiguous_axis(load), load.result.type
        if axis is None and isinstance(load, Gather):
            raise Refusal("its elements are not known to be aligned neighbours")
        if axis is None:
            raise Refusal("the array has no axis of stride 1")
        if not load.pads_with_zero_bits:
            raise Refusal("it pads with something other than zero")
        if direct := self._direct(load):
            with contextlib.suppress(Refusal):
                return self.fitted(load, direct)
        unchanged = LinearMap.identity(load.result.type.size)
        own = Destination(Swizzled(shape, dtype.itemsize, axis), unchanged, dtype)
        return self.fitted(load, own)

    def _direct(self, load: TileRead) -> Destination | None:
        """The arrangement in which a product can read the slot itself, if there is one.

        Where several products want different arrangements, the first one decides.
        """
        wanted, pending, has_other_users = [], [load.result], False
        while pending:
            for user in self.flow.users[pending.pop()]:
                if rounds_as_tma_does(user) or isinstance(user, Reshape | Permute):
                    pending.append(user.result)
                elif isinstance(user, WriteShared) and user.buffer in self.staged:
                    indices = dict(origins(user.tile))[load.result]
                    swizzled = self.staged[user.buffer]
                    wanted.append(Destination(swizzled, indices, user.tile.dtype, (user.buffer,)))
                else:
                    has_other_users = True
        if not wanted:
            return None
        first = wanted[0]
        alike = [each for each in wanted if each.holds_the_same_as(first)]
        is_only_multiplied = not has_other_users and len(alike) == len(wanted)
        if first.dtype != load.result.dtype and not is_only_multiplied:
            return None  # The others need the elements as they were before rounding.
        buffers = tuple(each.buffers[0] for each in alike)
        return first._replace(buffers=buffers, is_only_multiplied=is_only_multiplied)

    def substitute(self, load: Op, destination: Destination, start: RingOp) -> list[Op]:
        """Replace `load` with `start` and an `Acquire`. Gives the ops that read the slot."""
        flow, region, builder = self.flow, self.flow.region[load], Builder(location=load.location)
        builder.add(start)
        slot = builder.emit(Acquire(start.ring))
        read = builder.add(ReadShared(slot, None, load.result.type, destination.placement))
        position = region.ops.index(load)
        region.ops[position : position + 1] = builder.ops

        users = [user for buffer in destination.buffers for user in flow.users[buffer]]
        for write in (user for user in users if isinstance(user, WriteShared)):
            flow.region[write].ops.remove(write)
        replace_uses(region, {load.result: read.result, **dict.fromkeys(destination.buffers, slot)})
        return [read, *filter(None, (flow.within(region, user) for user in users))]

    def release_after(self, readers: list[Op], load: Op, ring: Ring) -> Release:
        ops, release = self.flow.region[load].ops, Release(ring.result)
        release.location = load.location
        ops.insert(max(n for n, op in enumerate(ops) if op in readers) + 1, release)
        return release


def reads_slots_only(product: Product, loop: For) -> bool:
    """Whether `product` is a wgmma that runs in every iteration, and may outlast its iteration.

    Each buffer must be a ring slot or come from outside the loop, so that the next iteration does
    not overwrite it.
    """
    rewritten = loop.body.local_values().intersection(product.buffers)
    is_stable = all(isinstance(buffer.producer, Acquire) for buffer in rewritten)
    return is_stable and product.is_asynchronous and product in loop.body.ops


def loads_share_a_ring(loop: For) -> bool:
    """Whether several loads of one iteration share a ring, so each must free its slot promptly."""
    rings = [op.ring for op in loop.body.walk() if isinstance(op, Acquire | ReadSlots)]
    return len(set(rings)) < len(rings)


def add_ring(builder: Builder, slot_bytes: int, alignment: int) -> Ring:
    """A ring of one slot, with mbarriers, between the producer and the consumers."""
    slots = builder.emit(Allocate(slot_bytes, alignment))
    mbarriers = builder.emit(Allocate(MBARRIER_BYTES * MBARRIERS_PER_SLOT * MOST_STAGES))
    return builder.add(Ring(slots, mbarriers, slot_bytes, stages=1))


def resize(ring: Ring, stages: int) -> None:
    assert isinstance(ring.slots.producer, Allocate) and stages <= MOST_STAGES
    ring.stages, ring.slots.producer.size = stages, stages * ring.slot_bytes
