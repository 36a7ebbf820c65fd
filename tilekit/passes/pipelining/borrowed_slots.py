"""Loads the tiles that go with a loop's result, such as a residual, through that loop's own ring.

    out = mma_loop(a, b) + load(residual)

Loaded after the loop, such a tile leaves the tensor cores idle until it comes, and it is too large
to wait in registers or in a buffer of its own. But between loops the operands' slots are free. So
the producer sends it through them, in parts, right behind the last operands.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from dataclasses import replace

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region
from tilekit.ir.ops.control import If, Yield
from tilekit.ir.ops.foreign import ForeignOp
from tilekit.ir.ops.hardware import Convert
from tilekit.ir.ops.memory import Load
from tilekit.ir.ops.rings import Copy, Fill, ReadSlots, Ring
from tilekit.ir.ops.tiles import Reshape
from tilekit.ir.types import Shape
from tilekit.layout.linear import Layout, LinearMap, axis_bits, log2, powers
from tilekit.layout.shared import Swizzled
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.coalescing import contiguous_axis
from tilekit.passes.analysis.early_loads import check_producer_can_load, may_see_other_writers
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Slice
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import Structure, replace_uses
from tilekit.passes.analysis.tensor_maps import TensorMaps
from tilekit.passes.contracts import Stage, kernel_pass

_LEAST_BYTES = 4096
_MOST_PARTS = 8
_MOST_LOADS = 8  # Bounds the compile time, since each load takes a new analysis of the kernel.


@kernel_pass(needs={Stage.LAYOUTS, Stage.WAITS}, before={Stage.ROLES})
def borrow_slots(kernel: Kernel) -> None:
    """Replace each large load beside a loop of products with fills and a `ReadSlots`."""
    large = [op for op in kernel.body.find(Load) if op.result.type.nbytes >= _LEAST_BYTES]
    if not large or not (fills := kernel.body.find(Fill)):
        return
    users = Structure(kernel.body).users
    rings = {fill.queue: users[fill.ring] for fill in fills}
    for load in large[:_MOST_LOADS]:
        with contextlib.suppress(Refusal):
            _Borrower(kernel, load, rings).run()
            kernel.remark(load, "this load is pipelined by TMA")


class _Borrower:
    def __init__(self, kernel: Kernel, load: Load, rings: dict[Ring, list[Op]]):
        """`rings` has the ops that used each ring before any slot was borrowed."""
        self.kernel, self.load, self.rings = kernel, load, rings
        self.aliasing = Aliasing(kernel)
        self.flow = self.aliasing.flow
        self.ops = self.flow.region[load].ops

    def run(self) -> None:
        load, flow, inner = self.load, self.flow, contiguous_axis(self.load)
        if inner is None or not load.pads_with_zero_bits:
            raise Refusal("TMA cannot load it")
        if load in Slice(flow, [op for op in flow.parent if isinstance(op, Fill | Copy)]).ops:
            raise Refusal("it says where another load goes")
        check_producer_can_load(load, self._earlier_accesses())
        reading: list[Op] = [load]
        if isinstance(conversion := self._sole_user(load), Convert):
            reading.append(conversion)
        tile, work = reading[-1].result, self._work_on(reading[-1])
        last = (work or reading)[-1]
        ring = self._idle_ring(last)
        shape = self._part_shape(tile.layout, ring.slot_bytes)
        swizzled = Swizzled(shape, tile.dtype.itemsize, inner)
        builder = Builder(location=load.location)
        self._fill(ring, swizzled, builder)

        axes = enumerate(shape)
        within = sorted(bit for a, n in axes for bit in axis_bits(load.shape, a)[: log2(n)])
        placement = LinearMap.selection(tile.type.size, within).then(swizzled.placement)
        bits = tuple(bit for bit in powers(1, tile.type.size) if bit not in within)
        copies = {tile: (part := tile.twin(None))}
        body = Region([part], [*(op.clone(copies) for op in work), Yield((copies[last.result],))])
        result = builder.add(ReadSlots(ring.result, body, last.result.type, placement, bits)).result
        result.layout, at = last.result.layout, self.ops.index(last)
        self.ops[at:at] = builder.ops
        self.ops[:] = [op for op in self.ops if op not in reading + work]
        replace_uses(flow.region[load], {last.result: result})

    def _earlier_accesses(self) -> Aliasing:
        """The accesses whose effects the load must see, which leaves out a later store in place.

        Another block's store counts only if this one can have waited for it. Blocks that cannot
        wait are in no order, even where one persistent block plays several of them.
        """
        calls_out = any(isinstance(op, ForeignOp) and not op.pure for op in self.flow.parent)
        if calls_out or may_see_other_writers(self.kernel):
            return self.aliasing
        loops = self.flow.loops(self.load)
        users_loops = loops[:-1] if self.kernel.persistent else loops
        return self.aliasing.up_to(users_loops[-1] if users_loops else self.load)

    def _sole_user(self, op: Op) -> Op | None:
        """The only user of the op's result, if the load may be put off until there."""
        users = set(self.flow.users[op.result])
        if len(users) != 1 or (user := users.pop()) not in self.ops:
            return None
        between = self.ops[self.ops.index(op) : self.ops.index(user)]
        rivals = [access for access in self.aliasing.overlapping(self.load.view) if access.writes]
        passed = (inner for each in between for inner in each.walk())
        is_blocked = any(o.is_ordered or any(a in rivals for a in o.accesses()) for o in passed)
        return None if is_blocked else user

    def _work_on(self, op: Op) -> list[Op]:
        """The elementwise ops that take the tile in turn, and so can run on each part as it comes.

        The whole of a float32 tile would not fit in the registers beside the sums.
        """
        work: list[Op] = []
        while (user := self._sole_user(op)) and user.pure and len(user.results) == 1:
            if not (user.elementwise or isinstance(user, Reshape)):
                break
            work.append(op := user)
        return work

    def _idle_ring(self, place: Op) -> Ring:
        """Of the rings that hold nothing at `place`, that with the largest slots."""
        if idle := [ring for ring, uses in self.rings.items() if self._is_beside(place, uses)]:
            return max(idle, key=lambda ring: ring.slot_bytes)
        raise Refusal("no ring is idle")

    def _is_beside(self, place: Op, uses: list[Op]) -> bool:
        """Whether `uses` run in a loop, and all before `place` or all after it."""
        flow, ops = self.flow, self.flow.region[place].ops
        holders = [flow.within(flow.region[place], op) for op in uses]
        if None in holders:
            branch = flow.parent[place]
            return isinstance(branch, If) and self._is_beside(branch, uses)
        is_looped = any(len(flow.loops(op)) > len(flow.loops(place)) for op in uses)
        end = ops.index(place)
        return is_looped and (set(holders) <= set(ops[:end]) or set(holders) <= set(ops[end + 1 :]))

    def _part_shape(self, layout: Layout, slot_bytes: int) -> Shape:
        """Halve the tile until it fits a slot. Each thread must have a share of every part."""
        load, shape = self.load, list(self.load.shape)
        for axis in reversed(range(len(shape))):
            for bit in reversed(axis_bits(load.shape, axis)):
                can_halve = bit in layout.registers and load.true_shape[axis] == load.shape[axis]
                if math.prod(shape) * load.result.dtype.itemsize <= slot_bytes or not can_halve:
                    break
                shape[axis] //= 2
        size = math.prod(shape) * load.result.dtype.itemsize
        if not load.result.type.nbytes // _MOST_PARTS <= size <= slot_bytes:
            raise Refusal("the slots are too small")
        return tuple(shape)

    def _fill(self, ring: Ring, swizzled: Swizzled, builder: Builder) -> None:
        load, shape = self.load, swizzled.shape
        unpadded = tuple(map(min, shape, load.unpadded))
        first = replace(load, shape=shape, unpadded=unpadded)
        maps = TensorMaps(self.kernel, Facts(self.kernel, self.flow))
        boxes = maps.boxes(first, load.result.dtype, swizzled.order, swizzled.width)
        for offsets in itertools.product(*map(range, [0] * len(shape), load.shape, shape)):
            origin = tuple(builder.binary("add", x, n) for x, n in zip(load.origin, offsets))
            builder.add(Fill(ring.result, load.view, origin, shape, boxes, unpadded=unpadded))
