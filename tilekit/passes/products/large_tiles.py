"""Computes a tile whose sums do not fit in the registers in two halves, one after the other.

The float32 sums of a 256 x 256 tile alone would fill a multiprocessor's registers.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Parameter, Region, Value
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.memory import IndexedAccess, Store, TileAccess
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import TileType, int32
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.coalescing import moved_tile
from tilekit.passes.analysis.early_loads import can_leave
from tilekit.passes.analysis.liveness import Flow, Slice, has_effect
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import dependents
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.prepare.simplify import simplify
from tilekit.passes.products.block_size import sums_fit_registers
from tilekit.passes.products.halving import Halver

_MOST_HALVINGS = 3
_MOST_WRITES = 8  # Bounds the compile time, since each is tried on a copy of the kernel.
_ORDER_MATTERS = "the order of the kernel's memory accesses matters"


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.VECTORS})
def halve_large_tiles(kernel: Kernel) -> None:
    """Put the work of the products in loops over halves, until their sums fit."""
    for _ in range(_MOST_HALVINGS):
        if sums_fit_registers(kernel):
            return
        largest = max(kernel.body.find(Mma), key=lambda op: op.result.type.size)
        try:
            kernel.body = _in_halves(kernel)
        except Refusal as refusal:
            kernel.remark(
                largest, "this tile is too large for the registers, and is not split", refusal
            )
            return
        kernel.remark(largest, "this tile is too large for the registers, and runs in parts")


def _in_halves(kernel: Kernel) -> Region:
    if any(op.unpadded for op in kernel.body.find(Mma)):
        raise Refusal("its extents are not all powers of two")
    attempt, which = kernel.copy(), Value(TileType(int32))
    attempt.parameters = [*kernel.parameters, Parameter("half", which)]  # Until a loop defines it.
    writes = _writes_of_products(attempt)
    if len(writes) > _MOST_WRITES:
        raise Refusal(f"the kernel writes more than {_MOST_WRITES} results")
    halver = Halver(attempt.body, which)
    if any(halver.flow.users[result] for write in writes for result in write.results):
        raise Refusal("other code needs the whole tile")
    axes = [_best_axis(kernel, number) for number in range(len(writes))]
    halves = list(map(halver.halve_write, writes, axes))
    simplify(attempt)
    if 2 * _work(attempt.body.find(Mma)) > _work(kernel.body.find(Mma)):
        raise Refusal("other code needs the whole tile")
    # With fewer rows, one of two warpgroups would have none, and no registers would be gained.
    if _fewest_rows(attempt) < min(_fewest_rows(kernel), WARPGROUP):
        raise Refusal("its halves would have too few rows")
    _repeat(attempt, which, halves)
    return attempt.body


def _fewest_rows(kernel: Kernel) -> int:
    return min(op.result.shape[-2] for op in kernel.body.find(Mma))


def _work(ops: Iterable[Op]) -> int:
    return sum(op.a.type.size * op.b.shape[-1] for op in ops if isinstance(op, Mma))


def _writes_of_products(kernel: Kernel) -> list[Store | IndexedAccess]:
    flow = Flow(kernel.body)
    writes = [op for op in flow.parent if isinstance(op, Store | IndexedAccess) and has_effect(op)]
    return [op for op in writes if _work(Slice(flow, [op]).ops)]


def _best_axis(kernel: Kernel, number: int) -> int:
    """The longest axis of one write along which each half needs only half of every product."""
    write = _writes_of_products(kernel)[number]
    shape, work = moved_tile(write).shape, _work(Slice(Flow(kernel.body), [write]).ops)
    for axis in sorted((a for a, n in enumerate(shape) if n > 1), key=lambda a: -shape[a]):
        with contextlib.suppress(Refusal):
            trial = kernel.copy()
            halver = Halver(trial.body, Value(TileType(int32)))
            half = halver.halve_write(_writes_of_products(trial)[number], axis)
            if 2 * _work(Slice(Flow(trial.body), [half]).ops) <= work:
                return axis
    raise Refusal("each half of the result needs more than half of the products")


def _repeat(kernel: Kernel, which: Value, writes: Sequence[Op]) -> None:
    """Move the ops that depend on `which` into a loop, in the innermost region that has all."""
    aliasing = Aliasing(kernel)
    flow, users = aliasing.flow, [*aliasing.flow.users[which], *writes]
    regions = (flow.region[op] for op in (writes[0], *flow.ancestors(writes[0])))
    region = next(each for each in regions if all(flow.within(each, user) for user in users))
    repeated = dependents(region.ops, which)
    first, last = (
        region.ops.index(op) for op in (next(op for op in repeated if not op.pure), repeated[-1])
    )
    crossed = region.ops[first : last + 1]
    if repeated[-1].terminator or any(can_leave(op, flow) for op in crossed):
        raise Refusal("the kernel carries the tile on, or may leave before it is done")
    _check_order(crossed, writes, aliasing)
    builder = Builder([op for op in region.ops[:last] if op not in repeated], writes[0].location)
    start, stop, step = (builder.constant(number, int32) for number in (0, 2, 1))
    builder.add(For(start, stop, step, (), Region([which], [*repeated, Yield()])))
    region.ops[: last + 1] = builder.ops


def _check_order(crossed: Sequence[Op], writes: Sequence[Op], aliasing: Aliasing) -> None:
    """Refuse unless no access of one half can meet a write of the other."""
    ops = [inner for op in crossed for inner in op.walk()]
    if any(has_effect(op) and op not in writes for op in ops):
        raise Refusal("the kernel does more than write the tile")
    for write in writes:
        (written,) = write.accesses()
        if written.acquires or written.releases or set(aliasing.flow.loops(write)) & set(ops):
            raise Refusal(_ORDER_MATTERS)
        for op in ops:
            meets = any(aliasing.may_overlap(written.memory, each.memory) for each in op.accesses())
            if meets and op is not write and not _is_same_half(op, write):
                raise Refusal(_ORDER_MATTERS)


def _is_same_half(first: Op, second: Op) -> bool:
    if not (isinstance(first, TileAccess) and isinstance(second, TileAccess)):
        return False
    return (first.view, first.origin, first.tile_type) == (
        second.view,
        second.origin,
        second.tile_type,
    )
