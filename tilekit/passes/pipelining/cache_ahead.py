"""Brings into L2 what a later iteration or a later block will load.

Memory stands idle while a multiprocessor computes, unless other blocks there are loading. Large
tiles leave room for few blocks, and a persistent grid has few. A prefetch keeps memory busy, and
takes neither registers nor shared memory. It changes no result, whatever is written meanwhile.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Region, Value
from tilekit.ir.ops.control import BlockCount, BlockId, If, Yield
from tilekit.ir.ops.memory import Gather, Load, prefetch_for
from tilekit.ir.types import int64
from tilekit.layout.linear import log2
from tilekit.passes.analysis.coalescing import address_order
from tilekit.passes.analysis.early_loads import iteration_after
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Flow, Slice
from tilekit.passes.analysis.persistent_loops import persistent_loops
from tilekit.passes.contracts import Stage, kernel_pass

# How far the whole grid reads ahead. From about 8 MiB, an H100 drops lines before they are loaded.
_LEAD_BYTES = 4608 << 10
_LEAD_BYTES_OF_ODD_ROWS = 6 << 20  # Rows too odd for vectors fill only a part of their tiles.
# With more bytes in an iteration, a grid that fills the GPU could not get two iterations ahead.
_MOST_ITERATION_BYTES = 16 << 10
_LEAST_TILE_BYTES = 1024
_BYTES_PER_PREFETCH = 32

_Read = Load | Gather


@kernel_pass(needs={Stage.VECTORS}, before={Stage.LAYOUTS})
def prefetch_iterations(kernel: Kernel) -> None:
    """Prefetch in each loop by which the blocks of a persistent grid share their work."""
    flow = Flow(kernel.body)
    # A kernel that asks for many resident blocks has a grid to match, which reads far ahead anyway.
    most = 2 * _MOST_ITERATION_BYTES // max(2, kernel.options.occupancy or 1)
    for loop in persistent_loops(flow):
        loads = _streamed(kernel, loop.body, loop.index)
        if not 0 < _total_bytes(loads) <= most:
            continue
        builder = Builder(location=loop.location)
        counts = (builder.cast(builder.emit(BlockCount(axis)), int64) for axis in range(3))
        blocks = functools.reduce(functools.partial(builder.binary, "mul"), counts)
        lead = builder.constant(_LEAD_BYTES // _total_bytes(loads), int64)
        distance = builder.binary("floordiv", lead, blocks)
        ops = flow.region[loop].ops
        ops[ops.index(loop) : ops.index(loop)] = builder.ops

        builder = Builder(location=loop.location)
        index, exists = iteration_after(builder, loop, loop.index, distance)
        exists = builder.binary("and", exists, builder.compare("gt", distance, 0))
        _prefetch(kernel, loop.body, loads, {loop.index: index}, exists, builder)


@kernel_pass(needs={Stage.VECTORS}, before={Stage.LAYOUTS})
def prefetch_blocks(kernel: Kernel) -> None:
    """Let each block prefetch for one that will start a little later."""
    body = kernel.body
    block = next((op.result for op in body.ops if isinstance(op, BlockId) and not op.axis), None)
    if block is None or not (loads := _streamed(kernel, body, block)):
        return
    lead = _LEAD_BYTES if any(load.vector for load in loads) else _LEAD_BYTES_OF_ODD_ROWS
    if distance := lead // _total_bytes(loads):
        builder = Builder(location=loads[0].location)
        last = builder.binary("sub", builder.emit(BlockCount(0)), distance)
        later = {block: builder.binary("add", block, distance)}
        _prefetch(kernel, body, loads, later, builder.compare("lt", block, last), builder)


def _total_bytes(loads: Sequence[_Read]) -> int:
    return sum(load.result.type.nbytes for load in loads)


def _streamed(kernel: Kernel, region: Region, position: Value) -> list[_Read]:
    """The region's contiguous loads whose addresses follow from `position` by arithmetic alone."""
    moving, unknown = {position}, set(region.arguments) - {position}
    loads = []
    for op in region.ops:
        is_known, moves = unknown.isdisjoint(op.operands), not moving.isdisjoint(op.operands)
        if is_known and moves and isinstance(op, _Read) and not op.is_ordered:
            loads.append(op)
        if not (is_known and op.pure and not op.regions):
            unknown.update(op.results)
        elif moves:
            moving.update(op.results)
    if not loads:
        return []
    facts = Facts(kernel)
    return [
        load
        for load in loads
        if load.result.type.nbytes >= _LEAST_TILE_BYTES and _covered_bits(load, facts)
    ]


def _covered_bits(load: _Read, facts: Facts) -> tuple[int, ...]:
    """The index bits that one prefetch covers, or none if the load's elements lie far apart."""
    order, contiguous = address_order(load, facts)
    count = log2(_BYTES_PER_PREFETCH // load.result.dtype.itemsize)
    return tuple(order[:count]) if contiguous >= count else ()


def _prefetch(
    kernel: Kernel,
    region: Region,
    loads: Sequence[_Read],
    copies: dict[Value, Value],
    exists: Value,
    builder: Builder,
) -> None:
    """After `loads` and the builder's ops, prefetch what they would read with `copies` put in."""
    facts, end = Facts(kernel), region.ops.index(loads[-1]) + 1
    arithmetic = (op for op in region.ops[:end] if op.pure and not op.regions)
    ops = [op.clone(copies) for op in arithmetic if op.results[0] not in copies]
    prefetches = [prefetch_for(load.clone(copies), _covered_bits(load, facts)) for load in loads]
    ahead = Region(ops=[*ops, *prefetches, Yield()])
    Slice(Flow(ahead), prefetches).prune(ahead)
    builder.add(If(exists, ahead, Region(ops=[Yield()]), ()))
    region.ops[end:end] = builder.ops
    for load in loads:
        kernel.remark(load, "this load is prefetched into L2")
