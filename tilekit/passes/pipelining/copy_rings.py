"""Rings that threads fill by `cp.async`, which can also gather."""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Value
from tilekit.ir.ops.hardware import Allocate
from tilekit.ir.ops.memory import Gather, Load, TileRead
from tilekit.ir.ops.rings import Copy, CopyGathered, CopyTile, Ring
from tilekit.ir.types import TileType
from tilekit.layout.linear import LinearMap, axis_bits, powers
from tilekit.layout.registers import coalesced
from tilekit.passes.analysis.coalescing import contiguous_axis
from tilekit.passes.analysis.early_loads import check_loop_can_prefetch
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import Destination, RingMaker
from tilekit.passes.products.choose import SWIZZLE_ALIGNMENT

_LEAST_COPY_BYTES = 4


@kernel_pass(needs={Stage.VECTORS, Stage.UNITS}, gives={Stage.COPY_RINGS}, before={Stage.LAYOUTS})
def copy_by_threads(kernel: Kernel, threads: int, room: int) -> None:
    """Turn the loads that feed a loop's products into `cp.async` copies, within `room` bytes.

    Each copy still stands just before its use. `prefetch` moves it to an earlier iteration.
    """
    CopyRings(kernel).run(threads, room)


class CopyRings(RingMaker):
    means = "cp.async"

    def run(self, threads: int, room: int) -> None:
        for load, destination in self.choose(room).items():
            self.replace(load, destination, threads)
        remove_dead_code(self.kernel)

    def applies_to(self, load: TileRead) -> bool:
        return self.is_in_innermost_loop(load)

    def check_timing(self, load: TileRead) -> None:
        check_loop_can_prefetch(load, self.aliasing)

    def fitted(self, load: TileRead, destination: Destination) -> Destination:
        dtype, vector = load.result.dtype, list(load.vector)
        if dtype.itemsize << len(vector) < _LEAST_COPY_BYTES:
            raise Refusal("its rows are not aligned")
        if destination.dtype != dtype or destination.order[: len(vector)] != vector:
            raise Refusal("cp.async can neither round nor transpose")
        return destination

    def replace(self, load: TileRead, destination: Destination, threads: int) -> None:
        loop, builder = self.flow.loops(load)[0], Builder(location=load.location)
        slots = builder.emit(Allocate(destination.slot_bytes, SWIZZLE_ALIGNMENT))
        ring = builder.emit(Ring(slots, None, destination.slot_bytes, stages=1))
        ops = self.flow.region[loop].ops
        ops[ops.index(loop) : ops.index(loop)] = builder.ops
        self.substitute(load, destination, copy_for(load, destination, ring, threads))


def copy_for(load: TileRead, destination: Destination, ring: Value, threads: int) -> Copy:
    tile, placement = load.result.type, destination.placement
    # Shared memory may hold a long row in several panels, but one warp should fetch all of it.
    row = axis_bits(tile.shape, contiguous_axis(load) or 0)
    order = sorted(vectors_in_order(tile, placement, load.vector), key=lambda bit: bit not in row)
    layout = coalesced(order, 0, threads)
    how = tile, layout._replace(size=tile.size), placement, load.vector
    if isinstance(load, Load):
        return CopyTile(ring, load.view, load.origin, load.checked, *how, unpadded=load.unpadded)
    assert isinstance(load, Gather)
    return CopyGathered(ring, load.base, load.offsets, load.mask, *how)


def vectors_in_order(tile: TileType, placement: LinearMap, vector: tuple[int, ...]) -> list[int]:
    """Each thread copies whole vectors, and neighbouring threads write neighbouring ones."""
    return sorted(set(powers(1, tile.size)) - set(vector), key=placement)
