"""Rings that a producer warp fills by TMA. Loops that run one after the other share them."""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Value
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.memory import Load, TileRead
from tilekit.ir.ops.rings import Fill, Release, Ring
from tilekit.layout.linear import axis_bits
from tilekit.passes.analysis.early_loads import check_producer_can_load
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.tensor_maps import TensorMaps
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import (
    Destination,
    RingMaker,
    add_ring,
    stage_bytes,
)
from tilekit.passes.products.choose import SWIZZLE_ALIGNMENT


@kernel_pass(needs={Stage.VECTORS, Stage.UNITS}, gives={Stage.TMA_RINGS}, before={Stage.COPY_RINGS})
def fill_by_tma(kernel: Kernel, room: int) -> None:
    """Turn the loads that feed products into TMA fills of rings.

    If two slots for each load would exceed `room` bytes, loads of one iteration share rings too.
    """
    maker = _TmaRings(kernel)
    chosen = maker.choose(room)
    is_crowded = 2 * stage_bytes(chosen, maker.flow) > room
    for load in kernel.body.find(Load):
        if load in chosen:
            maker.replace(load, chosen[load], is_crowded)
    remove_dead_code(kernel)


class _TmaRings(RingMaker):
    means = "TMA"

    def __init__(self, kernel: Kernel):
        super().__init__(kernel)
        self.tensor_maps = TensorMaps(kernel, Facts(kernel, self.flow))
        self.rings: dict[Ring, list[Load]] = {}
        self.releases: dict[Load, Release] = {}

    def applies_to(self, load: TileRead) -> bool:
        return isinstance(load, Load)

    def check_timing(self, load: TileRead) -> None:
        check_producer_can_load(load, self.aliasing)

    def fitted(self, load: TileRead, destination: Destination) -> Destination:
        assert isinstance(load, Load)
        dtype, order, width = destination.dtype, destination.order, destination.swizzled.width
        boxes = self.tensor_maps.boxes(load, dtype, order, width, own_map=True)
        unread = self._unread_bytes(load, destination, boxes.axes[0])
        return destination._replace(boxes=boxes, unread_bytes=unread)

    def _unread_bytes(self, load: Load, destination: Destination, axis: int) -> int:
        """The size of the last panels, if they are all padding: a quarter at a head size of 192."""
        swizzled, buffers = destination.swizzled, set(destination.buffers)
        along = list(map(destination.indices, axis_bits(swizzled.shape, swizzled.inner)))
        if not destination.is_only_multiplied or along != axis_bits(load.shape, axis):
            return 0
        products = (op for op in self.products if not buffers.isdisjoint(op.buffers))
        extents = [_extent_read(op, x) for op in products for x in op.buffers if x in buffers]
        padding = load.shape[axis] - max(load.true_shape[axis], *extents)
        panels = padding * swizzled.itemsize // swizzled.width
        return panels * swizzled.width * (load.result.type.size // load.shape[axis])

    def replace(self, load: Load, destination: Destination, is_crowded: bool) -> None:
        assert destination.boxes is not None
        ring = self._ring_for(load, destination.slot_bytes, is_crowded)
        self.rings.setdefault(ring, []).append(load)
        fill = Fill(ring.result, load.view, load.origin, load.shape, destination.boxes)
        fill.unpadded = load.unpadded
        readers = self.substitute(load, destination, fill)
        if self.flow.loops(load):
            self.releases[load] = self.release_after(readers, load, ring)

    def _ring_for(self, load: Load, slot_bytes: int, is_crowded: bool) -> Ring:
        for ring, loads in self.rings.items():
            is_idle = all(self._is_freed_before(earlier, load, is_crowded) for earlier in loads)
            if is_idle and ring.slot_bytes == slot_bytes:
                return ring
        builder = Builder(location=load.location)
        ring = add_ring(builder, slot_bytes, SWIZZLE_ALIGNMENT)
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


def _extent_read(op: Product, buffer: Value) -> int:
    """How far a product reads an operand along the axis that is contiguous in shared memory."""
    swizzled = op.b_in_shared if buffer is op.b else op.a_in_shared
    assert swizzled is not None
    _, columns, depth = op.extents
    depth_axis = 0 if buffer is op.b else 1
    if op.is_asynchronous and swizzled.inner == depth_axis:
        return depth
    # Warps cannot skip padding, so only an axis that none of them split is cut short.
    is_whole = set(op.layout.warps).isdisjoint(axis_bits(op.type.shape, -1))
    is_cut = op.is_asynchronous and buffer is op.b and is_whole
    return columns if is_cut else swizzled.shape[swizzled.inner]
