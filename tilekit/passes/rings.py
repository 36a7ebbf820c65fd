"""Turns the loads that feed products into asynchronous copies through rings.

A load that is only reshaped or transposed on its way to a product is copied straight into the
arrangement that the product reads. Any other user reads the slot into registers. Loops that run one
after the other use the same rings.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tilekit.ir.arithmetic import Number, constant_of
from tilekit.ir.builder import Builder
from tilekit.ir.control import For
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.hardware import Allocate, Product, ReadShared, WriteShared
from tilekit.ir.memory import Gather, Load
from tilekit.ir.pipelines import (
    MBARRIER_BYTES,
    MBARRIERS_PER_SLOT,
    Acquire,
    Boxes,
    CopyGathered,
    CopyTile,
    Fill,
    Release,
    Ring,
    RingOp,
)
from tilekit.ir.tiles import Permute, Reshape
from tilekit.ir.types import DType
from tilekit.layout.linear import LinearMap, powers
from tilekit.layout.registers import coalesced
from tilekit.layout.shared import Swizzled
from tilekit.passes.aliasing import Aliasing
from tilekit.passes.coalescing import contiguous_axis
from tilekit.passes.early_loads import check_loop_can_prefetch, check_producer_can_load
from tilekit.passes.facts import Facts
from tilekit.passes.liveness import Flow, Slice, remove_dead_code
from tilekit.passes.operands import origins, rounds_as_tma_does
from tilekit.passes.products import SWIZZLE_ALIGNMENT
from tilekit.passes.rewriting import replace_uses
from tilekit.passes.tensor_maps import Refusal, TensorMaps

_LEAST_COPY_BYTES = 4
_ROOMY_STAGES, _MOST_STAGES = 3, 8
_MOST_SIDE_LOADS = 4
_LEAST_SIDE_BYTES = 64
_MOST_RINGS = 64  # Planning each one looks at the whole kernel.


class _Destination(NamedTuple):
    """How a load's elements should lie in a slot."""

    swizzled: Swizzled
    indices: LinearMap  # From the swizzled tile's index to the load's.
    dtype: DType
    buffers: tuple[Value, ...] = ()  # The operand buffers that the slot takes the place of.
    boxes: Boxes | None = None  # How TMA gets them there.

    @property
    def slot_bytes(self) -> int:
        return max(self.swizzled.nbytes, SWIZZLE_ALIGNMENT)

    @property
    def order(self) -> list[int]:
        return [self.indices(bit) for bit in self.swizzled.order]

    @property
    def placement(self) -> LinearMap:
        return self.indices.inverse().then(self.swizzled.placement)

    def holds_the_same_as(self, other: _Destination) -> bool:
        return (self.placement, self.dtype) == (other.placement, other.dtype)


def fill_by_tma(kernel: Kernel, room: int) -> None:
    """Make the rings that a producer warp will fill.

    If two stages for each would not fit in `room` bytes, an iteration's loads share rings too.
    """
    maker = _TmaRings(kernel)
    chosen = maker.choose(room)
    is_crowded = 2 * _stage_bytes(chosen, maker.flow) > room
    for load in kernel.body.find(Load):
        if load in chosen:
            maker.replace(load, chosen[load], is_crowded)
    remove_dead_code(kernel)


def copy_by_threads(kernel: Kernel, threads: int, room: int) -> None:
    """Make the rings that an innermost loop of products will fill for itself, by `cp.async`."""
    maker = _CopyRings(kernel)
    for load, destination in maker.choose(room).items():
        maker.replace(load, destination, threads)
    remove_dead_code(kernel)


def _stage_bytes(loads: Iterable[Op], flow: Flow) -> int:
    """The most that one iteration of a loop loads, not counting its inner loops."""
    totals: Counter[Op] = Counter()
    for load in loads:
        if loops := flow.loops(load):
            totals[loops[0]] += load.result.type.nbytes
    return max(totals.values(), default=0)


def _pads_with_zeros(load: Load | Gather) -> bool:
    if isinstance(load, Gather):
        return load.mask is None or _is_zero(constant_of(load.fill))
    return not load.checked or load.padding is None or _is_zero(load.padding)


def _is_zero(number: Number | None) -> bool:
    return number is not None and repr(float(number)) == "0.0"  # Unlike -0.0.


class _RingMaker(ABC):
    """What the two ways of filling a ring have in common."""

    means: str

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
        self.indices = Slice(self.flow, [x for load in self.loads() for x in load.operands]).ops

    @abstractmethod
    def applies_to(self, load: Load | Gather) -> bool:
        """Whether this means is worth considering, and a refusal worth a remark."""

    @abstractmethod
    def check_timing(self, load: Load | Gather) -> None:
        """Refuse unless the load can start early."""

    @abstractmethod
    def fitted(self, load: Load | Gather, destination: _Destination) -> _Destination:
        """Work out how the elements get to `destination`, or refuse."""

    def feeding_loads(self) -> list[Load | Gather]:
        writes = [op for op in self.kernel.body.find(WriteShared) if op.buffer in self.staged]
        operands = [write.tile for write in writes]
        # Such as a bias that is added to attention's scores.
        operands += [op.a for op in self.products if op.is_asynchronous and not op.a_in_shared]
        tiles = {value for operand in operands for value, _ in origins(operand)}
        return [load for load in self.loads() if load.result in tiles]

    def loads(self) -> list[Load | Gather]:
        return [op for op in self.flow.parent if isinstance(op, Load | Gather)]

    def is_in_innermost_loop(self, load: Op) -> bool:
        """Whether its loop has products, and no inner loop that has."""
        loops = self.flow.loops(load)[:1]
        inside = [op for op in self.products if loops and loops[0] in self.flow.loops(op)]
        return bool(inside) and all(self.flow.loops(op)[:1] == loops for op in inside)

    def choose(self, room: int) -> dict[Load | Gather, _Destination]:
        """The loads that feed products, and others that their loops would stall on."""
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
                detour = (
                    ""
                    if destination.buffers
                    else ", but passes through registers on its way to mma"
                )
                self.kernel.remark(load, f"this load is pipelined by {self.means}{detour}")

        looped = {self.flow.parent[load] for load in chosen if self.is_in_innermost_loop(load)}
        beside = [op for op in self.loads() if self.flow.parent[op] in looped and op not in feeding]
        for load in [op for op in beside if self.applies_to(op)][:_MOST_SIDE_LOADS]:
            fits = _ROOMY_STAGES * _stage_bytes([*chosen, load], self.flow) <= room
            if fits and load.result.type.nbytes >= _LEAST_SIDE_BYTES:
                with contextlib.suppress(Refusal):
                    chosen[load] = self._plan(load)
                    self.kernel.remark(load, f"this load is pipelined by {self.means}")
        return chosen

    def _plan(self, load: Load | Gather) -> _Destination:
        self.check_timing(load)
        if load in self.indices:  # Its slot would be read too late for that.
            raise Refusal("it says where another load goes")
        axis, (dtype, shape) = contiguous_axis(load), load.result.type
        if axis is None and isinstance(load, Gather):
            raise Refusal("its elements are not known to be aligned neighbours")
        if axis is None:
            raise Refusal("the array has no axis of stride 1")
        if not _pads_with_zeros(load):
            raise Refusal("it pads with something other than zero")
        if direct := self._direct(load):
            with contextlib.suppress(Refusal):
                return self.fitted(load, direct)
        unchanged = LinearMap.identity(load.result.type.size)
        own = _Destination(Swizzled(shape, dtype.itemsize, axis), unchanged, dtype)
        return self.fitted(load, own)

    def _direct(self, load: Load | Gather) -> _Destination | None:
        """The arrangement that the first product to read the load as it is wants."""
        wanted, pending, has_other_users = [], [load.result], False
        while pending:
            for user in self.flow.users[pending.pop()]:
                if rounds_as_tma_does(user) or isinstance(user, Reshape | Permute):
                    pending.append(user.result)
                elif isinstance(user, WriteShared) and user.buffer in self.staged:
                    indices = dict(origins(user.tile))[load.result]
                    swizzled = self.staged[user.buffer]
                    wanted.append(_Destination(swizzled, indices, user.tile.dtype, (user.buffer,)))
                else:
                    has_other_users = True
        if not wanted:
            return None
        first = wanted[0]
        alike = [each for each in wanted if each.holds_the_same_as(first)]
        if first.dtype != load.result.dtype and (has_other_users or len(alike) < len(wanted)):
            return None  # The others need the elements as they were before rounding.
        return first._replace(buffers=tuple(each.buffers[0] for each in alike))

    def substitute(self, load: Op, destination: _Destination, start: RingOp) -> list[Op]:
        """Replace `load` with `start`, and a wait for it. Gives the ops that read the slot."""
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


class _CopyRings(_RingMaker):
    means = "cp.async"

    def applies_to(self, load: Load | Gather) -> bool:
        return self.is_in_innermost_loop(load)

    def check_timing(self, load: Load | Gather) -> None:
        check_loop_can_prefetch(load, self.aliasing)

    def fitted(self, load: Load | Gather, destination: _Destination) -> _Destination:
        dtype, vector = load.result.dtype, list(load.vector)
        if dtype.itemsize << len(vector) < _LEAST_COPY_BYTES:
            raise Refusal("its rows are not aligned")
        if destination.dtype != dtype or destination.order[: len(vector)] != vector:
            raise Refusal("cp.async can neither round nor transpose")
        return destination

    def replace(self, load: Load | Gather, destination: _Destination, threads: int) -> None:
        loop, builder = self.flow.loops(load)[0], Builder(location=load.location)
        slots = builder.emit(Allocate(destination.slot_bytes, SWIZZLE_ALIGNMENT))
        ring = builder.emit(Ring(slots, None, destination.slot_bytes, stages=1))
        ops = self.flow.region[loop].ops
        ops[ops.index(loop) : ops.index(loop)] = builder.ops

        tile, placement = load.result.type, destination.placement
        vectors = sorted(set(powers(1, tile.size)) - set(load.vector), key=placement)
        how = tile, coalesced(vectors, 0, threads)._replace(size=tile.size), placement, load.vector
        if isinstance(load, Load):
            self.substitute(
                load, destination, CopyTile(ring, load.view, load.origin, load.checked, *how)
            )
        else:
            self.substitute(
                load, destination, CopyGathered(ring, load.base, load.offsets, load.mask, *how)
            )


class _TmaRings(_RingMaker):
    means = "TMA"

    def __init__(self, kernel: Kernel):
        super().__init__(kernel)
        self.tensor_maps = TensorMaps(kernel, Facts(kernel, self.flow))
        self.rings: dict[Ring, list[Load]] = {}
        self.releases: dict[Load, Release] = {}

    def applies_to(self, load: Load | Gather) -> bool:
        return isinstance(load, Load)

    def check_timing(self, load: Load | Gather) -> None:
        check_producer_can_load(load, self.aliasing)

    def fitted(self, load: Load | Gather, destination: _Destination) -> _Destination:
        assert isinstance(load, Load)
        dtype, order, width = destination.dtype, destination.order, destination.swizzled.width
        return destination._replace(boxes=self.tensor_maps.boxes(load, dtype, order, width))

    def replace(self, load: Load, destination: _Destination, is_crowded: bool) -> None:
        assert destination.boxes is not None
        ring = self._ring_for(load, destination.slot_bytes, is_crowded)
        self.rings.setdefault(ring, []).append(load)
        fill = Fill(ring.result, load.view, load.origin, load.shape, destination.boxes)
        readers, ops = self.substitute(load, destination, fill), self.flow.region[load].ops
        if self.flow.loops(load):
            release = self.releases[load] = Release(ring.result)
            release.location = load.location
            ops.insert(max(n for n, op in enumerate(ops) if op in readers) + 1, release)

    def _ring_for(self, load: Load, slot_bytes: int, is_crowded: bool) -> Ring:
        for ring, loads in self.rings.items():
            is_idle = all(self._is_freed_before(earlier, load, is_crowded) for earlier in loads)
            if is_idle and ring.slot_bytes == slot_bytes:
                return ring
        builder = Builder(location=load.location)
        slots = builder.emit(Allocate(slot_bytes, SWIZZLE_ALIGNMENT))
        mbarriers = builder.emit(Allocate(MBARRIER_BYTES * MBARRIERS_PER_SLOT * _MOST_STAGES))
        ring = builder.add(Ring(slots, mbarriers, slot_bytes, stages=1))
        self.kernel.body.ops[:0] = builder.ops
        return ring

    def _is_freed_before(self, earlier: Load, later: Load, is_crowded: bool) -> bool:
        """Whether `earlier` never holds a slot while `later` wants one."""
        if earlier not in self.releases or not self.flow.loops(later):
            return False
        ours, theirs = self.flow.loops(earlier), self.flow.loops(later)
        if ours[0] not in theirs and theirs[0] not in ours:
            return True
        ops, release = self.flow.region[later].ops, self.releases[earlier]
        return is_crowded and release in ops[: ops.index(later)]


def reads_slots_only(product: Product, loop: For) -> bool:
    """Whether it is a wgmma in every iteration, on buffers that the next one leaves alone."""
    rewritten = loop.body.local_values().intersection(product.buffers)
    is_stable = all(isinstance(buffer.producer, Acquire) for buffer in rewritten)
    return is_stable and product.is_asynchronous and product in loop.body.ops


def loads_take_turns(loop: For) -> bool:
    """Whether one iteration takes several slots of a ring, and so must free each one promptly."""
    rings = [acquire.ring for acquire in loop.body.find(Acquire)]
    return len(set(rings)) < len(rings)


def resize(ring: Ring, stages: int) -> None:
    assert isinstance(ring.slots.producer, Allocate) and stages <= _MOST_STAGES
    ring.stages, ring.slots.producer.size = stages, stages * ring.slot_bytes
