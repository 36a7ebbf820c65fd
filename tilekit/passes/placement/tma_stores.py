"""Hands the storing of products' results to TMA, so that the warps can go on to the next tile."""

from __future__ import annotations

import math
from itertools import takewhile

from tilekit.arch import WARP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.hardware import Allocate, Convert, Product
from tilekit.ir.ops.memory import Store
from tilekit.ir.ops.rings import StoreBoxes
from tilekit.ir.ops.tiles import Permute
from tilekit.layout.linear import Layout, LinearMap, axis_bits, leading, log2, powers
from tilekit.layout.shared import ROW_BYTES, VECTOR_BYTES, Swizzled
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.coalescing import can_move, is_on_grid, unit_axis
from tilekit.passes.analysis.distances import are_disjoint, starts_at_corner
from tilekit.passes.analysis.early_loads import can_leave
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.analysis.tensor_maps import TensorMaps
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.products.choose import SWIZZLE_ALIGNMENT

_BOX_BYTES = 2048
_MOST_PENDING = 32
_MUST_BE_ORDERED = "other accesses must be ordered with it"


@kernel_pass(needs={Stage.LAYOUTS}, before={Stage.EXCHANGES})
def store_by_tma(kernel: Kernel, consumers: int, has_room: bool = True) -> None:
    """Replace each suitable store of a wgmma accumulator with `StoreBoxes`."""
    planner = _Planner(kernel, consumers)

    plans: dict[Op, StoreBoxes] = {}
    for op in kernel.body.find(Store):
        tile = op.tile.producer.x if isinstance(op.tile.producer, Convert) else op.tile
        if planner.is_accumulator(tile.layout):
            try:
                if not has_room:
                    raise Refusal("its buffer would cost the loop a stage")
                plans[op] = planner.plan(op, tile)
            except Refusal as refusal:
                kernel.remark(op, "this store cannot use TMA", because=refusal)
    # TMA's stores can wait for one another, but no other access can wait for them.
    while stuck := [op for op in plans if not plans.keys() >= set(planner.rivals(op))]:
        for store in stuck:
            kernel.remark(store, "this store cannot use TMA", because=Refusal(_MUST_BE_ORDERED))
            del plans[store]
    for store in plans:
        planner.order(store, plans)

    def replace(op: Op, builder: Builder) -> tuple[()] | None:
        if op not in plans:
            return None
        builder.add(plans[op])
        return ()

    rewrite(kernel.body, replace)
    kernel.body.ops[:0] = planner.staging.ops
    remove_dead_code(kernel)


def staging_bytes(consumers: int) -> int:
    """The least shared memory that a store by TMA takes, as a rule."""
    return consumers // WARP * _BOX_BYTES


class _Planner:
    def __init__(self, kernel: Kernel, consumers: int):
        self.kernel, self.aliasing, self.warps = kernel, Aliasing(kernel), consumers // WARP
        self.facts = Facts(kernel, self.aliasing.flow)
        self.tensor_maps = TensorMaps(kernel, self.facts)
        self.lanes = {op.layout.lanes for op in kernel.body.find(Product) if op.is_asynchronous}
        turned = (op for op in kernel.body.find(Permute) if op.x.layout.lanes in self.lanes)
        self.lanes |= {op.result.layout.lanes for op in turned}
        self.has_fences = any(a.acquires or a.releases for a in self.aliasing.accesses)
        self.staging = Builder()

    def is_accumulator(self, layout: Layout) -> bool:
        return layout.lanes in self.lanes and not layout.replica_mask

    def plan(self, op: Store, tile: Value) -> StoreBoxes:
        (dtype, shape), layout = tile.type, tile.layout
        inner = self._check_array(op)
        within_warp = set(powers(1, layout.size)).difference(layout.warps)
        along = axis_bits(shape, inner)
        row_length = math.gcd(ROW_BYTES // dtype.itemsize, op.true_shape[inner])
        row = leading(along, within_warp)[: log2(row_length)]
        rows = leading((bit for bit in powers(1, layout.size) if bit not in along), within_warp)
        order = (row + rows)[: log2(_BOX_BYTES // dtype.itemsize)]
        box = Swizzled((1 << len(order) - len(row), 1 << len(row)), dtype.itemsize, inner=1)

        has_all_lanes = set(layout.lanes) <= set(order)
        boxes = self.tensor_maps.boxes(op, dtype, order, box.width) if has_all_lanes else None
        if boxes is None or boxes.nbytes < box.nbytes:
            raise Refusal("a warp's part of the tile is not a box")
        if any(op.true_shape[axis] % n for axis, n in zip(boxes.axes, boxes.format.box)):
            raise Refusal("the tile ends inside a warp's part of it")
        staging = self.staging.emit(Allocate(self.warps * boxes.nbytes, SWIZZLE_ALIGNMENT))
        placement = LinearMap.selection(layout.size, order).then(box.placement)
        moves = can_move(op.array, self.kernel, self.aliasing.flow) and not op.adds
        how = placement, boxes
        return StoreBoxes(
            staging,
            op.view,
            op.origin,
            tile,
            *how,
            may_overlap=moves,
            unpadded=op.unpadded,
            adds=op.adds,
        )

    def rivals(self, op: Op) -> list[Op]:
        """The other ops that access the array which `op` writes."""
        accesses = self.aliasing.overlapping(op.accesses()[0].memory)
        ops = (other for other in self.aliasing.flow.parent if other is not op)
        return [other for other in ops if any(access in accesses for access in other.accesses())]

    def order(self, op: Op, plans: dict[Op, StoreBoxes]) -> None:
        """Let a store leave in flight the boxes that others have sent since it last had to wait."""
        flow, rivals = self.aliasing.flow, self.rivals(op)
        ops = flow.region[op].ops
        # A rival is disjoint only from the same iteration's tile.
        plans[op].may_overlap |= bool(rivals) and len(flow.loops(op)) > self.kernel.persistent
        if any(can_leave(other, flow) for other in ops):
            return
        before, after = ops[: ops.index(op)], ops[ops.index(op) + 1 :]
        since = [*before, *takewhile(lambda other: other not in rivals, reversed(after))]
        sent = [plans[other] for other in since if other in plans and not plans[other].adds]
        # A tile that is padded, or that may start before its array, may send fewer boxes.
        sent = [store for store in sent if starts_at_corner(store) and not store.unpadded]
        plans[op].pending = min(sum(store.boxes_per_warp for store in sent), _MOST_PENDING)

    def _check_array(self, op: Store) -> int:
        """Refuse a store that TMA cannot safely do in the background. Gives the contiguous axis."""
        if self.has_fences or op.is_ordered and not op.adds:
            raise Refusal(_MUST_BE_ORDERED)
        for rival in self.rivals(op):
            is_beside = self.aliasing.flow.region[rival] is self.aliasing.flow.region[op]
            is_beside &= not (op.is_ordered or rival.is_ordered)
            if not (is_beside and isinstance(rival, Store) and are_disjoint(op, rival)):
                raise Refusal(_MUST_BE_ORDERED)
        inner = unit_axis(op.array, op.tile.shape)
        if inner is None or op.tile.dtype.itemsize << len(op.vector) < VECTOR_BYTES:
            raise Refusal("its rows are not aligned")
        if not is_on_grid(op, self.facts):
            raise Refusal("its tiles may overlap")
        return inner
