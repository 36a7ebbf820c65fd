"""The schedule of a kernel without products, whose speed is that of memory."""

from __future__ import annotations

from tilekit.arch import Arch
from tilekit.ir.core import Kernel
from tilekit.ir.ops.control import AnyLoop
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.pipelining.batching import batch_loads
from tilekit.passes.pipelining.cache_ahead import prefetch_blocks, prefetch_iterations
from tilekit.passes.pipelining.load_ahead import load_ahead
from tilekit.passes.pipelining.load_groups import group_loads
from tilekit.passes.pipelining.rereading import keep_for_rereading
from tilekit.passes.placement.allocation import allocate_shared
from tilekit.passes.placement.clusters import check_can_spread, share_in_cluster
from tilekit.passes.placement.exchanges import EXCHANGE_BYTES, expand_exchanges
from tilekit.passes.placement.layouts import assign_layouts
from tilekit.passes.placement.rederiving import rederive_conversions
from tilekit.passes.products.block_size import (
    block_threads,
    fills_multiprocessor,
    largest_tile,
    note_lone_block,
    reduced_loads,
)
from tilekit.passes.products.choose import PORTABLE_UNITS, choose_units

_SHARE_OF_A_BLOCK = 8192  # Elements of a tile that is spread over a cluster.
# The largest tiles that stay in one block. A loop overlaps its own loads, and so gains less from a
# cluster, for which it would wait in each iteration.
_LARGEST_UNSPREAD, _LARGEST_UNSPREAD_IN_LOOP = 16384, 32768
_LEAST_RESIDENT_THREADS = 1536


def schedule_streaming(kernel: Kernel, arch: Arch) -> None:
    """Spread the tiles over a cluster where that is wanted and possible, or else over a block."""
    if (blocks := _cluster_blocks(kernel, arch)) > 1:
        attempt, size, ops = kernel.copy(), largest_tile(kernel), list(kernel.body.walk())
        place = next((op for op in ops if any(r.type.size == size for r in op.results)), ops[0])
        try:
            check_can_spread(kernel)
            _schedule(attempt, arch, blocks=blocks)
        except Refusal as refusal:
            kernel.remark(place, "this tile stays in one block", because=refusal)
        else:
            vars(kernel).update(vars(attempt))
            kernel.remark(place, f"this tile is spread over a cluster of {blocks} blocks")
            return
    if len(kernel.body.find(AnyLoop)) > 1:
        _schedule(attempt := kernel.copy(), arch, keeps_tiles=True)
        if attempt.shared_bytes <= arch.shared_limit:
            vars(kernel).update(vars(attempt))
            return
    _schedule(kernel, arch)


def _cluster_blocks(kernel: Kernel, arch: Arch) -> int:
    limit = _LARGEST_UNSPREAD_IN_LOOP if kernel.body.find(AnyLoop) else _LARGEST_UNSPREAD
    wanted = size // _SHARE_OF_A_BLOCK if (size := largest_tile(kernel)) > limit else 1
    return min(kernel.options.num_ctas or wanted, arch.largest_cluster)


def _room_for_rereading(kernel: Kernel, arch: Arch) -> int:
    """A block's share of the shared memory that exchanges leave on a multiprocessor."""
    blocks = max(_LEAST_RESIDENT_THREADS // kernel.threads, kernel.options.occupancy or 1)
    return (arch.shared_limit - EXCHANGE_BYTES) // blocks


def _schedule(kernel: Kernel, arch: Arch, blocks: int = 1, keeps_tiles: bool = False) -> None:
    kernel.cluster = blocks
    kernel.threads = block_threads(kernel)
    threads = blocks * kernel.threads
    choose_units(kernel, arch, threads, PORTABLE_UNITS)
    # A tile that fills the multiprocessor gains more from the L1 that keeping it would take.
    if keeps_tiles and not fills_multiprocessor(kernel):
        keep_for_rereading(kernel, _room_for_rereading(kernel, arch), threads)
    batch_loads(kernel, threads)
    if arch.has_large_cache:
        prefetch_iterations(kernel)
        # In these, there are times when too few of a multiprocessor's warps are loading.
        if blocks > 1 or fills_multiprocessor(kernel) or reduced_loads(kernel):
            prefetch_blocks(kernel)
    load_ahead(kernel, threads)
    group_loads(kernel, threads)
    note_lone_block(kernel)
    assign_layouts(kernel, threads)
    rederive_conversions(kernel)
    expand_exchanges(kernel, EXCHANGE_BYTES)
    if blocks > 1:
        share_in_cluster(kernel)
    allocate_shared(kernel)
