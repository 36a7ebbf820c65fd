"""Rings that the producer's warpgroup fills by `cp.async`, for the gathers that TMA cannot do.

Consumers that gather for themselves must find addresses between products, and meet at a barrier in
every step. Beside two of them the producer is a whole warpgroup anyway, which can take over. To the
consumers such a ring is then like any other.

That pays in loops such as attention's. In a plain sum of products the consumers have nothing else
to do, and with twice the threads they start the copies sooner.
"""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region
from tilekit.ir.ops.arithmetic import Constant, Iota
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.hardware import Product, WriteShared
from tilekit.ir.ops.memory import Gather, TileRead
from tilekit.ir.ops.output import Fail
from tilekit.ir.ops.rings import Delegate
from tilekit.ir.ops.tiles import Mma, Rearrangement
from tilekit.passes.analysis.early_loads import (
    address_tiles,
    check_loop_can_prefetch,
    check_producer_can_load,
    received_by_producer,
    repeat_for,
)
from tilekit.passes.analysis.operands import follows_product
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.copy_rings import CopyRings, copy_for
from tilekit.passes.pipelining.rings import Destination, add_ring
from tilekit.passes.products.choose import SWIZZLE_ALIGNMENT

_LEAST_BYTES = 2048  # A vector for each of the producer's threads.


def gathers_to_delegate(kernel: Kernel) -> list[Gather]:
    """The large gathers of the loops in which one product leads to another."""
    bodies = [loop.body.ops for loop in kernel.body.find(For)]
    busy = [ops for ops in bodies if any(map(_takes_a_product, ops))]
    gathers = (op for ops in busy for op in ops if isinstance(op, Gather))
    return [op for op in gathers if op.result.type.nbytes >= _LEAST_BYTES]


def _takes_a_product(op: Op) -> bool:
    if isinstance(op, WriteShared):
        return follows_product(op.tile)
    if isinstance(op, Mma):
        return follows_product(op.a) or follows_product(op.b)
    return isinstance(op, Product) and not op.a_in_shared and follows_product(op.a)


@kernel_pass(needs={Stage.TMA_RINGS}, before={Stage.COPY_RINGS})
def delegate_gathers(kernel: Kernel, consumers: int, room: int) -> None:
    """Turn the gathers that feed a loop's products into `Delegate` ops, within `room` bytes."""
    _GatherRings(kernel).run(consumers, room)


class _GatherRings(CopyRings):
    means = "the producer's cp.async"

    def __init__(self, kernel: Kernel):
        super().__init__(kernel)
        # A check that only the consumers can make may be what keeps a gather inside its array.
        checks = [outer for op in kernel.body.find(Fail) for outer in self.flow.ancestors(op)]
        is_guarded = bool(received_by_producer(checks, self.aliasing))
        self.wanted = [] if is_guarded else gathers_to_delegate(kernel)

    def applies_to(self, load: TileRead) -> bool:
        """The consumers get their turn at any other load, and then explain what they cannot do."""
        if not (load in self.wanted and self.is_in_innermost_loop(load)):
            return False
        tiles = address_tiles([load], self.flow)
        try:
            check_loop_can_prefetch(load, self.aliasing)
            check_producer_can_load(load, self.aliasing, tiles)
        except Refusal:
            return False
        return bool(load.vector) and all(map(_needs_no_other_thread, tiles))

    def check_timing(self, load: TileRead) -> None:
        """`applies_to` has done that."""

    def replace(self, load: TileRead, destination: Destination, threads: int) -> None:
        setup, loop = Builder(location=load.location), self.flow.parent[load]
        assert isinstance(loop, For)
        ring = add_ring(setup, destination.slot_bytes, SWIZZLE_ALIGNMENT)
        ring.is_gathered = True
        self.kernel.body.ops[:0] = setup.ops

        (*addressing, _), (twin,) = repeat_for(loop, loop.index, [load])
        assert isinstance(twin, TileRead)
        body = Builder(addressing, load.location)
        body.add(copy_for(twin, destination, ring.result, threads))
        delegate = Delegate(ring.result, Region(ops=[*body.ops, Yield()]))
        self.release_after(self.substitute(load, destination, delegate), load, ring)


def _needs_no_other_thread(op: Op) -> bool:
    return op.elementwise or isinstance(op, Constant | Iota | Rearrangement | TileRead)
