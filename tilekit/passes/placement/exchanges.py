"""Spells out every movement of data between warps as writes and reads of shared memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import Binary, sole_binary
from tilekit.ir.ops.foreign import ForeignOp
from tilekit.ir.ops.hardware import Convert, PrependTotals, WarpReduce, WarpScan
from tilekit.ir.ops.rings import Roles
from tilekit.ir.ops.tiles import Histogram, Reduce, Scan, Take
from tilekit.ir.types import float32
from tilekit.layout.linear import LANE_BITS, Layout, LinearMap, axis_bits, powers
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.placement.scratch import count_in_bins, exchange, look_up

EXCHANGE_BYTES = 32 * 1024  # The shared memory that one layout conversion should stay within.
_MOST_PARTIALS_PER_THREAD = 8  # Beyond this, shuffles beat reading every warp's partial result.


@kernel_pass(needs={Stage.LAYOUTS}, gives={Stage.EXCHANGES}, before={Stage.OFFSETS})
def expand_exchanges(kernel: Kernel, budget: int) -> None:
    """Expand conversions, reductions and scans. One exchange aims to stay within `budget` bytes."""
    users = Structure(kernel.body).users
    in_one_thread = {op for roles in kernel.body.find(Roles) for op in roles.producer.walk()}

    def expand(op: Op, builder: Builder) -> Sequence[Value] | None:
        if op in in_one_thread:
            return None
        expander = _Expander(builder, budget)
        if isinstance(op, Convert):
            return [expander.move(op.x, op.result.layout)]
        if isinstance(op, Reduce):
            return expander.reduce(op, _summed_product(op, users))
        if isinstance(op, Scan):
            return expander.scan(op)
        if isinstance(op, Take):
            return [look_up(builder, op)]
        if isinstance(op, Histogram):
            return [count_in_bins(builder, op)]
        if _only_owners_get_result(op) and users[op.result] and op.result.layout.replica_mask:
            layout, twin = op.result.layout, builder.add(op.clone({}))
            twin.result.layout = layout
            return [exchange(builder, twin.result, layout, budget)]
        return None

    rewrite(kernel.body, expand)


def _summed_product(op: Reduce, users: Mapping[Value, list[Op]]) -> Binary | None:
    """The float32 multiplication whose result `op` adds up, if nothing else uses that."""
    product, step = op.inputs[0].producer, sole_binary(op.combine)
    match product, step:
        case (
            Binary(function="mul", rounding=None, flush=False),
            Binary(function="add", rounding=None, flush=False),
        ) if op.inputs[0].dtype is float32 and users[op.inputs[0]] == [op]:
            return cast(Binary, product)
    return None


def _only_owners_get_result(op: Op) -> bool:
    """Whether only one of the threads that hold an element runs `op`, and must share its result.

    Copies of an element must agree, but two reads of memory that other blocks change, or two calls
    of an impure function, might not.
    """
    if isinstance(op, ForeignOp):
        return not op.pure
    return op.is_ordered and len(op.results) == 1


def _per_warp(x: Value, axis: int) -> tuple[tuple[int, ...], Layout]:
    """The shape and layout of one partial result for each warp along `axis`."""
    along = axis_bits(x.shape, axis)
    kept = [bit for bit in powers(1, x.type.size) if bit not in along or bit in x.layout.warps]
    extent = 1 << len(set(along) & set(x.layout.warps))
    indices = LinearMap.selection(x.type.size, kept)
    return (*x.shape[:axis], extent, *x.shape[axis + 1 :]), x.layout.through(indices)


def _over_idle_lanes(partials: Layout, op: Reduce) -> Layout:
    """`partials` with registers moved to the lanes that the reduction leaves with equal copies.

    Two such lanes then swap halves of their sums, and each step has half the shuffles of the last.
    """
    x, threads, spare = op.inputs[0], list(partials.threads), list(partials.registers)
    for bit in axis_bits(x.shape, op.axis):
        if bit in x.layout.lanes and spare:
            threads[x.layout.lanes.index(bit)] = spare.pop()
    return Layout(partials.size, LinearMap(threads))


def _without(layout: Layout, bits: Sequence[int]) -> Layout:
    """`layout`, with the index `bits` spread over each thread's registers instead of threads."""
    return Layout(layout.size, LinearMap(0 if bit in bits else bit for bit in layout.threads))


class _Expander:
    def __init__(self, builder: Builder, budget: int):
        self.builder, self.budget = builder, budget

    def move(self, x: Value, layout: Layout) -> Value:
        return x if x.layout == layout else exchange(self.builder, x, layout, self.budget)

    def add(self, op: Op, layouts: Sequence[Layout]) -> tuple[Value, ...]:
        for result, layout in zip(self.builder.add(op).results, layouts, strict=True):
            result.layout = layout
        return op.results

    def reduce(self, op: Reduce, product: Binary | None) -> Sequence[Value]:
        shape, layout = _per_warp(op.inputs[0], op.axis)
        count, final = len(op.inputs), op.results[0]
        scattered = layout if shape == final.shape else _over_idle_lanes(layout, op)
        inputs, factor = ((product.x,), product.y) if product else (op.inputs, None)
        partials = self.add(
            WarpReduce(inputs, op.axis, op.combine, shape, factor), [scattered] * count
        )
        if shape == final.shape:
            return partials

        across = axis_bits(shape, op.axis)
        threads = list(_without(layout, across).threads)
        if 1 << len(layout.registers) + len(across) > _MOST_PARTIALS_PER_THREAD:
            idle = [position for position in range(LANE_BITS) if not threads[position]]
            for position, bit in zip(idle, across):
                threads[position] = bit
        gathered = tuple(self.move(x, Layout(layout.size, LinearMap(threads))) for x in partials)
        second = WarpReduce(gathered, op.axis, op.combine.clone({}), final.shape)
        return self.add(second, [final.layout] * count)

    def scan(self, op: Scan) -> Sequence[Value]:
        given, count = op.inputs[0].layout, len(op.inputs)
        # Each warp must scan one unbroken stretch, so the axis's highest bits must pick the warp.
        along = axis_bits(op.inputs[0].shape, op.axis)
        order = sorted(along, key=lambda bit: bit in given.warps)
        traded = dict(zip(order, along))
        layout = Layout(given.size, LinearMap(traded.get(bit, bit) for bit in given.threads))
        inputs = tuple(self.move(x, layout) for x in op.inputs)

        shape, per_warp = _per_warp(inputs[0], op.axis)
        local = WarpScan(inputs, op.axis, op.combine, op.reverse, shape)
        results = self.add(local, [layout] * count + [per_warp] * count)
        scans, totals = results[:count], results[count:]
        if shape[op.axis] > 1:
            everywhere = _without(per_warp, axis_bits(shape, op.axis))
            totals = tuple(self.move(total, everywhere) for total in totals)
            finish = PrependTotals(scans, totals, op.axis, op.combine.clone({}), op.reverse)
            scans = self.add(finish, [layout] * count)
        return [self.move(scan, given) for scan in scans]
