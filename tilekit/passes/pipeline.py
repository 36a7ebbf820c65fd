"""The order of a tile kernel's passes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tilekit.arch import WARPGROUP, Arch
from tilekit.errors import TileSharedMemoryError
from tilekit.ir.core import Kernel
from tilekit.ir.ops.hardware import Allocate
from tilekit.ir.ops.rings import Ring
from tilekit.ir.ops.tiles import Mma
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.pipelining.borrowed_slots import borrow_slots
from tilekit.passes.pipelining.copy_rings import copy_by_threads
from tilekit.passes.pipelining.early_products import start_products_early
from tilekit.passes.pipelining.gather_rings import delegate_gathers, gathers_to_delegate
from tilekit.passes.pipelining.load_ahead import load_ahead
from tilekit.passes.pipelining.overlap import overlap_products
from tilekit.passes.pipelining.prefetch import prefetch
from tilekit.passes.pipelining.scheduling import schedule_blocks
from tilekit.passes.pipelining.side_work import defer_side_work
from tilekit.passes.pipelining.third_block import admit_third_block
from tilekit.passes.pipelining.tma_rings import fill_by_tma
from tilekit.passes.pipelining.waits import place_waits
from tilekit.passes.placement.allocation import allocate_shared
from tilekit.passes.placement.barriers import place_barriers
from tilekit.passes.placement.exchanges import EXCHANGE_BYTES, expand_exchanges
from tilekit.passes.placement.layouts import assign_layouts
from tilekit.passes.placement.losses import remark_on_losses
from tilekit.passes.placement.rederiving import rederive_conversions
from tilekit.passes.placement.tma_stores import store_by_tma
from tilekit.passes.prepare.code_size import check_code_size
from tilekit.passes.prepare.comparisons import settle_comparisons
from tilekit.passes.prepare.counters import solve_counters
from tilekit.passes.prepare.interleaving import join_neighbours
from tilekit.passes.prepare.masks import guard_masks
from tilekit.passes.prepare.simplify import hoist_invariants
from tilekit.passes.prepare.single_iterations import inline_single_iterations
from tilekit.passes.prepare.strided import recognize_tiles
from tilekit.passes.prepare.vectors import vectorize
from tilekit.passes.products.block_size import (
    block_threads,
    consumer_threads,
    has_brief_products,
    note_few_blocks,
    note_lone_block,
    wanted_blocks,
)
from tilekit.passes.products.choose import PORTABLE_UNITS, choose_units, stage_early
from tilekit.passes.products.deep_steps import deepen_steps
from tilekit.passes.products.large_tiles import halve_large_tiles
from tilekit.passes.products.running_softmax import defer_row_sums, shorten_softmax_steps
from tilekit.passes.products.softmax_weights import approximate_weights
from tilekit.passes.products.transposing import better_transposed, transpose_products
from tilekit.passes.streaming import schedule_streaming
from tilekit.passes.warps.first_steps import peel_first_steps
from tilekit.passes.warps.gathering import lay_out_producer
from tilekit.passes.warps.handshakes import fence_releases, peek_at_slots, read_early
from tilekit.passes.warps.late_adds import add_late
from tilekit.passes.warps.late_stores import store_late
from tilekit.passes.warps.multicast import pair_blocks
from tilekit.passes.warps.pacing import keep_pace
from tilekit.passes.warps.promotion import promote_in_parts
from tilekit.passes.warps.roles import (
    deepen_rings,
    limit_residency,
    split_roles,
    staging_costs_a_stage,
)
from tilekit.passes.warps.three_groups import (
    LAID_OUT_THREADS,
    check_absent_group,
    suits_three_groups,
)
from tilekit.passes.warps.turns import alternate_warpgroups
from tilekit.units import WGMMA

_EXCHANGE_BYTES_WITH_WGMMA = EXCHANGE_BYTES // 2  # Its deep rings leave less room.
_EXCHANGE_BYTES_IF_TIGHT = EXCHANGE_BYTES // 4


def prepare_tile_kernel(kernel: Kernel, arch: Arch) -> None:
    inline_single_iterations(kernel)
    settle_comparisons(kernel)
    approximate_weights(kernel)
    halve_large_tiles(kernel)
    check_code_size(kernel, block_threads(kernel))
    guard_masks(kernel)
    hoist_invariants(kernel)
    solve_counters(kernel)
    join_neighbours(kernel)
    recognize_tiles(kernel)
    hoist_invariants(kernel)
    vectorize(kernel, arch)
    _schedule(kernel, arch)
    _check_shared_memory(kernel, arch)
    place_barriers(kernel)
    read_early(kernel)
    fence_releases(kernel)
    peek_at_slots(kernel)
    promote_in_parts(kernel)
    alternate_warpgroups(kernel)
    store_late(kernel)
    add_late(kernel)
    peel_first_steps(kernel)
    remark_on_losses(kernel, arch)


def _schedule(kernel: Kernel, arch: Arch) -> None:
    """Take the fastest schedule that applies and fits, trying each on a copy of the kernel."""
    if not (products := kernel.body.find(Mma)):
        schedule_streaming(kernel, arch)
        return
    suits_wgmma = any(map(WGMMA.fits, products)) or better_transposed(kernel)
    schedules: dict[str, Callable[[Kernel, Arch], None]] = {}
    if arch.has_wgmma and suits_three_groups(kernel):
        schedules["a third warpgroup"] = partial(_with_wgmma, has_three_groups=True)
    if arch.has_wgmma and suits_wgmma:
        if gathers_to_delegate(kernel) and consumer_threads(kernel) > WARPGROUP:
            schedules["a producer that gathers"] = partial(_with_wgmma, delegates=True)
        schedules["wgmma"] = _with_wgmma
    schedules |= {"pipelining": _with_prefetch}
    if has_brief_products(kernel):
        schedules = {}
    for name, schedule in schedules.items():
        attempt = kernel.copy()
        try:
            schedule(attempt, arch)
            if attempt.shared_bytes > arch.shared_limit:
                raise Refusal("its tiles would not fit in shared memory")
        except Refusal as refusal:
            kernel.remarks += [remark for remark in attempt.remarks if remark.obstacle]
            kernel.remark(products[0], f"this kernel does without {name}", because=refusal)
        else:
            vars(kernel).update(vars(attempt))
            return
    # The products are brief, or pipelining lacked room. Either way none is spared for early loads.
    kernel.threads = block_threads(kernel)
    choose_units(kernel, arch, kernel.threads, PORTABLE_UNITS)
    note_lone_block(kernel)
    _distribute(kernel)


def _with_wgmma(
    kernel: Kernel, arch: Arch, has_three_groups: bool = False, delegates: bool = False
) -> None:
    """Up to three consumer warpgroups run wgmma, and a producer warp loads their tiles by TMA.

    The consumers themselves load the tiles that TMA cannot, unless the schedule `delegates`.
    """
    if any(source.kind == "cubin" for source in kernel.sources.values()):
        raise Refusal("it links a cubin, which may want more registers than its threads would have")
    deepen_steps(kernel)
    vectorize(kernel, arch)
    if not has_three_groups:
        transpose_products(kernel)
    consumers = LAID_OUT_THREADS if has_three_groups else consumer_threads(kernel)
    choose_units(kernel, arch, consumers, (WGMMA, *PORTABLE_UNITS))
    shorten_softmax_steps(kernel, consumers)
    stage_early(kernel)  # Not after the next pass, or operands would stay staged between tiles.
    schedule_blocks(kernel)
    hoist_invariants(kernel)
    fill_by_tma(kernel, arch.shared_limit)
    if delegates and consumers > WARPGROUP:
        delegate_gathers(kernel, consumers, arch.shared_limit)
    copy_by_threads(kernel, consumers, arch.shared_limit)
    if not kernel.body.find(Ring):
        raise Refusal("none of its operands can be loaded by TMA or cp.async")
    load_ahead(kernel, consumers)
    admit_third_block(kernel, consumers, arch.shared_limit)
    if not kernel.resident_blocks:  # A rotated loop would leave the third block no registers.
        overlap_products(kernel, consumers)
    start_products_early(kernel)
    defer_side_work(kernel)
    room = arch.shared_limit - _EXCHANGE_BYTES_WITH_WGMMA
    prefetch(kernel, room, wanted_blocks(kernel, consumers), is_alone=consumers > WARPGROUP)
    place_waits(kernel)
    assign_layouts(kernel, consumers)
    rederive_conversions(kernel)
    borrow_slots(kernel)
    # A second stage in every step is worth more than the buffers that speed up the last stores.
    is_tight = staging_costs_a_stage(kernel, consumers, arch.shared_limit)
    store_by_tma(kernel, consumers, has_room=not is_tight)
    split_roles(kernel, consumers)
    lay_out_producer(kernel)
    expand_exchanges(kernel, _EXCHANGE_BYTES_IF_TIGHT if is_tight else _EXCHANGE_BYTES_WITH_WGMMA)
    if has_three_groups:
        check_absent_group(kernel)
    deepen_rings(kernel, consumers, arch.shared_limit)
    pair_blocks(kernel)
    keep_pace(kernel)
    allocate_shared(kernel)
    limit_residency(kernel, arch.shared_limit)


def _with_prefetch(kernel: Kernel, arch: Arch) -> None:
    """All threads fill rings by `cp.async`, some iterations ahead of their `mma.sync`."""
    kernel.threads = block_threads(kernel)
    choose_units(kernel, arch, kernel.threads, PORTABLE_UNITS)
    defer_row_sums(kernel, kernel.threads)
    hoist_invariants(kernel)
    stage_early(kernel)
    copy_by_threads(kernel, kernel.threads, arch.shared_limit)
    load_ahead(kernel, kernel.threads)
    prefetch(kernel, arch.shared_limit, kernel.options.occupancy or 1)
    _distribute(kernel)
    note_few_blocks(kernel, arch.shared_limit)


def _distribute(kernel: Kernel) -> None:
    """Spread the tiles over the threads, and place the buffers in shared memory."""
    assign_layouts(kernel, kernel.threads)
    rederive_conversions(kernel)
    expand_exchanges(kernel, EXCHANGE_BYTES)
    allocate_shared(kernel)


def _check_shared_memory(kernel: Kernel, arch: Arch) -> None:
    if kernel.shared_bytes > arch.shared_limit:
        largest = max(kernel.body.find(Allocate), key=lambda buffer: buffer.size)
        error = TileSharedMemoryError(
            f"the kernel needs {kernel.shared_bytes:,} bytes of shared memory, {largest.size:,} of "
            f"them for one tile here, but a block on {arch} has only {arch.shared_limit:,}",
            largest.location,
            hint="use smaller tiles",
        )
        error.required, error.limit = kernel.shared_bytes, arch.shared_limit
        raise error
