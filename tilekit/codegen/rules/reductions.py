"""Reductions and scans within a warp: first over a thread's registers, then by shuffles."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.addressing import groups, held_prefix
from tilekit.codegen.elementwise.floats import compute
from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import FALSE, TRUE, Reg, i32
from tilekit.ir.core import Region, Value
from tilekit.ir.ops.arithmetic import sole_binary
from tilekit.ir.ops.hardware import PrependTotals, WarpReduce, WarpScan
from tilekit.ir.types import float32
from tilekit.layout.linear import LinearMap, axis_bits

Item = tuple[Reg, ...]  # One element from each input.

_COMMUTATIVE = {"add", "mul", "and", "or", "xor", "min", "max", "min_nan", "max_nan"}
_CHAINS = 4  # Independent chains of a long fold hide the latency of each step.
_LEAST_CHAIN = 8


def _commutes(combine: Region) -> bool:
    only = sole_binary(combine)
    return only is not None and only.function in _COMMUTATIVE


class _Combiner:
    """Applies an op's `combine` region to items."""

    def __init__(self, region: Region, emit: Emitter):
        self.region, self.emit = region, emit
        self.commutes = _commutes(region)

    def __call__(self, earlier: Item, later: Item) -> Item:
        results = self.emit.inline(self.region, [{0: value} for value in earlier + later])
        return tuple(result[0] for result in results)

    def select(self, condition: Reg, x: Item, y: Item) -> Item:
        return tuple(self.emit.code.select(condition, a, b) for a, b in zip(x, y))

    def fold(self, items: Sequence[Item]) -> Item:
        """Combine items in order."""
        while len(items) > _CHAINS:
            length = len(items) // _CHAINS
            chains = list(items[::length])
            for step in range(1, length):
                chains = [self(chain, item) for chain, item in zip(chains, items[step::length])]
            items = chains
        while len(items) > 1:
            items = [self(a, b) for a, b in zip(items[::2], items[1::2])]
        return items[0]

    def with_neighbour(self, own: Item, position: int, is_later: Reg) -> tuple[Item, Item]:
        """The item of the lane that differs in one bit, and what both lanes' items combine to."""
        other = tuple(self.emit.shuffle("bfly", value, i32(1 << position)) for value in own)
        if self.commutes:
            return other, self(own, other)
        return other, self(self.select(is_later, other, own), self.select(is_later, own, other))

    def swapping(self, first: Item, second: Item, position: int, is_later: Reg) -> Item:
        """Two lanes' `first` items combined in the earlier lane, and `second` in the later."""
        kept, sent = self.select(is_later, second, first), self.select(is_later, first, second)
        other = tuple(self.emit.shuffle("bfly", value, i32(1 << position)) for value in sent)
        if self.commutes:
            return self(kept, other)
        return self(self.select(is_later, other, kept), self.select(is_later, kept, other))

    def prepend(self, condition: Reg, earlier: Item, item: Item) -> Item:
        return item if condition == FALSE else self.select(condition, self(earlier, item), item)


def _items(values: Sequence[Value], emit: Emitter) -> dict[int, Item]:
    fragments = [emit.fragments[value] for value in values]
    return {key: tuple(fragment[key] for fragment in fragments) for key in emit.keys(values[0])}


def _fragments(items: dict[int, Item]) -> list[Fragment]:
    return [dict(zip(items, column)) for column in zip(*items.values())]


def _is_later(position: int, emit: Emitter, reverse: bool = False) -> Reg:
    return emit.code.icmp("eq" if reverse else "ne", emit.code.and_(emit.thread, 1 << position), 0)


def _products(op: WarpReduce, keys: Sequence[int], emit: Emitter) -> list[Item]:
    """A few partial sums of the products at `keys`, each a chain of fused multiply-adds."""
    assert op.factor
    x, y, math = emit.fragments[op.inputs[0]], emit.fragments[op.factor], emit.target.math
    chains = min(_CHAINS, max(1, len(keys) // _LEAST_CHAIN))
    sums = compute(math, "mul", float32, [(x[key], y[key]) for key in keys[:chains]], None, False)
    for start in range(chains, len(keys), chains):
        terms = [(x[key], y[key], total) for key, total in zip(keys[start:], sums)]
        sums = compute(math, "fma", float32, terms, None, False)
    return [(total,) for total in sums]


@lowers(WarpReduce)
def lower_warp_reduce(op: WarpReduce, emit: Emitter) -> list[Fragment]:
    x, combine, items = op.inputs[0], _Combiner(op.combine, emit), _items(op.inputs, emit)
    along = axis_bits(x.shape, op.axis)
    held = [bit for bit in along if bit not in x.layout.threads]
    partials = [
        combine.fold(_products(op, keys, emit) if op.factor else [items[key] for key in keys])
        for keys in groups(items, held)
    ]
    # Shuffle only across lane bits that move along the axis, so that no replica is counted twice.
    for position in (x.layout.lanes.index(bit) for bit in along if bit in x.layout.lanes):
        is_later = _is_later(position, emit)
        if op.results[0].layout.lanes[position]:  # It takes the place of the highest register bit.
            halves = zip(partials, partials[len(partials) // 2 :])
            partials = [combine.swapping(*pair, position, is_later) for pair in halves]
        else:
            partials = [combine.with_neighbour(item, position, is_later)[1] for item in partials]
    return _fragments(dict(zip(emit.keys(op.results[0]), partials, strict=True)))


@lowers(WarpScan)
def lower_warp_scan(op: WarpScan, emit: Emitter) -> list[Fragment]:
    """Scan each run of neighbouring registers, then double the span one index bit at a time.

    A run knows the `total` of its span and its `prefix`: what comes before it in that span.
    """
    x, combine, items = op.inputs[0], _Combiner(op.combine, emit), _items(op.inputs, emit)
    along = [bit for bit in axis_bits(x.shape, op.axis) if bit not in x.layout.warps]
    run_bits = held_prefix(along, x.layout)
    runs = {keys[0]: keys[::-1] if op.reverse else keys for keys in groups(items, run_bits)}
    for keys in runs.values():
        for previous, key in zip(keys, keys[1:]):
            items[key] = combine(items[previous], items[key])

    totals = {run: items[keys[-1]] for run, keys in runs.items()}
    prefixes, has_prefix = dict(totals), dict.fromkeys(runs, FALSE)
    for bit in along[len(run_bits) :]:
        before, exchanged = dict(totals), {}
        for run, own in before.items():
            if bit in x.layout.lanes:
                position = x.layout.lanes.index(bit)
                is_later = _is_later(position, emit, op.reverse)
                if own not in exchanged:
                    exchanged[own] = combine.with_neighbour(own, position, is_later)
                other, totals[run] = exchanged[own]
            else:
                other = before[run ^ bit]
                is_later = TRUE if bool(run & bit) != op.reverse else FALSE
                totals[run] = combine(other, own) if is_later == TRUE else combine(own, other)
            if is_later != FALSE:
                longer = combine.select(has_prefix[run], combine(other, prefixes[run]), other)
                prefixes[run] = combine.select(is_later, longer, prefixes[run])
                has_prefix[run] = emit.code.select(is_later, TRUE, has_prefix[run])

    for run, keys in runs.items():
        for key in keys:
            items[key] = combine.prepend(has_prefix[run], prefixes[run], items[key])
    whole = [totals[run] for run in runs if not run & sum(along)]
    return _fragments(items) + _fragments(dict(zip(emit.keys(op.results[-1]), whole, strict=True)))


@lowers(PrependTotals)
def lower_prepend_totals(op: PrependTotals, emit: Emitter) -> list[Fragment]:
    x, combine, items = op.inputs[0], _Combiner(op.combine, emit), _items(op.inputs, emit)
    totals, across = _items(op.totals, emit), axis_bits(op.totals[0].shape, op.axis)
    along = axis_bits(x.shape, op.axis)
    stretch_bits, warp_bits = along[: -len(across)], along[-len(across) :]
    numbering = x.layout.threads.then(LinearMap.selection(x.type.size, warp_bits))
    warps_before = emit.evaluate(numbering)
    if op.reverse:
        warps_before = emit.code.binary("xor", warps_before, (1 << len(across)) - 1)

    stretches = groups(items, [bit for bit in stretch_bits if bit not in x.layout.threads])
    for keys, total_keys in zip(list(stretches), groups(totals, across), strict=True):
        prefix, *others = (totals[key] for key in (total_keys[::-1] if op.reverse else total_keys))
        for number, total in enumerate(others[:-1], start=1):
            is_before = emit.code.icmp("ugt", warps_before, number)
            prefix = combine.select(is_before, combine(prefix, total), prefix)
        for key in keys:
            items[key] = combine.prepend(emit.code.icmp("ne", warps_before, 0), prefix, items[key])
    return _fragments(items)
