"""Remarks on what is slow in the finished kernel, and that no earlier pass has reported."""

from __future__ import annotations

from tilekit.arch import Arch, blocks_that_fit
from tilekit.ir.core import Kernel
from tilekit.ir.ops.foreign import absorbs_sources
from tilekit.ir.ops.hardware import runs_wgmma
from tilekit.ir.ops.memory import Gather, Load, Scatter, Store
from tilekit.ir.ops.output import Report, posts_reports
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.passes.analysis.coalescing import moved_tile, unit_axis
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.LAYOUTS, Stage.OFFSETS})
def remark_on_losses(kernel: Kernel, arch: Arch) -> None:
    """Name narrow accesses, calls that serialize wgmma, and an `occupancy` that is not met."""
    for op in kernel.body.walk():
        if isinstance(op, Load | Store | Gather | Scatter):
            _remark_if_narrow(op, kernel)
    _remark_if_serialized(kernel)
    _remark_on_occupancy(kernel, arch)


def _remark_if_narrow(op: Load | Store | Gather | Scatter, kernel: Kernel) -> None:
    tile = moved_tile(op).type
    width = tile.dtype.itemsize << len(op.vector)
    # Where each thread has less than a vector to move, nothing is lost.
    if width < VECTOR_BYTES <= tile.nbytes // kernel.threads:
        message = f"this {op.name} is narrow: it moves {width} of {VECTOR_BYTES} bytes at a time"
        kernel.remark(op, message, because=_why_narrow(op))


def _why_narrow(op: Load | Store | Gather | Scatter) -> str:
    if op.is_ordered and not op.vector:
        return "it has a memory order"
    if isinstance(op, Gather | Scatter):
        return "its elements are not known to be aligned neighbours"
    axis = unit_axis(op.array, op.tile_type.shape)
    if axis is None:
        return "the array has no axis of stride 1"
    if op.tile_type.shape[axis] == 1 << len(op.vector):
        return "the tile is no longer than that along the array's contiguous axis"
    return f"its rows are not known to start and end at multiples of {VECTOR_BYTES} bytes"


def _remark_if_serialized(kernel: Kernel) -> None:
    """A call out of the module makes ptxas wait for each wgmma before it starts the next."""
    if posts_reports(kernel) or not runs_wgmma(kernel):
        return
    kinds = {source.kind for source in kernel.sources.values()}
    is_inlined = kinds == {"ll"} or absorbs_sources(kernel)
    calls = (op for op in kernel.body.walk() if op.foreign)
    if call := next((op for op in calls if isinstance(op, Report) or not is_inlined), None):
        kernel.remark(call, "wgmma is serialized", because="this code calls a function")


def _remark_on_occupancy(kernel: Kernel, arch: Arch) -> None:
    wanted = kernel.options.occupancy or 1
    fitting = blocks_that_fit(arch.shared_limit, kernel.shared_bytes)
    place = next((op for op in kernel.body.walk() if op.location), None)
    if place and min(fitting, kernel.resident_blocks or wanted) < wanted:
        because = "so many blocks would lack registers or shared memory"
        kernel.remark(place, f"occupancy={wanted} is not met", because)
