"""Decides which thread holds which element, in one sweep and with no search.

1. *Cheap* tiles, such as constants and index arithmetic, get no layout. Each is computed afresh in
   whatever layout a user wants.
2. The other tiles are grouped: those that meet in an elementwise op, a reshape or a merge of
   control flow share a layout.
3. Ops propose layouts, called *seeds*. A group takes its most important seed, tensor cores first
   and then the largest accesses, and passes it on through permutes, reductions and broadcasts.
4. Where an op then finds an operand in the wrong layout, a `Convert` goes in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Constant, Iota, Unary
from tilekit.ir.ops.control import AnyLoop
from tilekit.ir.ops.hardware import AwaitProducts, Convert, Product, ReadShared, WriteShared
from tilekit.ir.ops.memory import IndexedAccess, Load, Scatter, Store
from tilekit.ir.ops.rings import CopyGathered
from tilekit.ir.ops.tiles import Broadcast, Permute, Rearrangement, Reduce, Reshape, Scan, Take
from tilekit.layout.linear import Layout, LinearMap, log2, powers
from tilekit.layout.registers import coalesced, coalesced_like, for_reducing, mma_operand
from tilekit.layout.shared import VECTOR_BYTES, for_transposing
from tilekit.passes.analysis.coalescing import address_order, moved_tile, wastes_sectors
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.operands import origins
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.placement.register_bits import Wish, wish_of, without_wished_bits

_CHEAP_FUNCTIONS = set(
    "neg not abs add sub mul and or xor shl shr min max floordiv mod truncdiv truncmod".split()
)
_SMALL_ACCESS_BYTES = 1024  # Below this, a conversion costs more than any access pattern.

# A seed's rank is a tuple that holds these. The seed with the greater rank wins.
_OTHER, _TRANSPOSITION, _PRODUCT = range(3)
_COMPUTED, _MOVED = range(2)


class _Seed(NamedTuple):
    rank: tuple[int, ...]
    value: Value
    layout: Layout


@kernel_pass(needs={Stage.VECTORS, Stage.UNITS}, gives={Stage.LAYOUTS})
def assign_layouts(kernel: Kernel, threads: int) -> None:
    for parameter in kernel.parameters:
        parameter.value.layout = Layout.spread(1, threads, [])
    lay_out_region(kernel.body, kernel, threads)


def lay_out_region(region: Region, kernel: Kernel, threads: int) -> None:
    """`region` is the kernel's body, or a warp role that takes no tile from outside."""
    flow = Flow(region)
    facts = Facts(kernel, flow if region is kernel.body else None)
    _Reconciler(_Plan(flow, facts, threads)).region(region, {})


def _index_map(op: Op) -> tuple[Value, Value, LinearMap] | None:
    """For a permute, broadcast or reduction: `(source, follower, map)`.

    The follower's layout is the source's, taken through the map between their indices.
    """
    match op:
        case Permute() | Broadcast():
            return op.result, op.x, op.source_index
        case Reduce():
            x, result = op.inputs[0], op.results[0]
            return x, result, LinearMap.projection(x.shape, result.shape)
    return None


def is_quick(op: Op) -> bool:
    """Whether doing `op` again in another layout costs less than converting its result."""
    if isinstance(op, Unary | Binary):
        return op.function in _CHEAP_FUNCTIONS
    return op.pure and (op.elementwise or isinstance(op, Rearrangement | Constant | Iota))


def operand_layout(op: Op) -> Layout | None:
    """The layout that an op's tile operands need, if it follows from that of the result."""
    if link := _index_map(op):
        return op.result.layout.through(link[2])
    follows_result = op.elementwise or isinstance(op, Reshape | Scan)
    return op.results[0].layout if follows_result and op.results else None


def _left_operand_layout(op: Product) -> Layout | None:
    if op.a_in_shared:
        return None
    return mma_operand(op.layout, op.type.shape, op.a_type.shape, -1, op.a.dtype.itemsize)


class _Plan:
    """The layout of each group of tiles."""

    def __init__(self, flow: Flow, facts: Facts, threads: int):
        self.flow, self.facts, self.threads = flow, facts, threads
        self.uniform = Layout.spread(1, threads, [])
        self.cheap: set[Value] = set()
        self._leaders: dict[Value, Value] = {}
        self._followers: defaultdict[Value, list[tuple[Value, LinearMap]]] = defaultdict(list)
        self._wishes: defaultdict[Value, list[Wish]] = defaultdict(list)
        self._widest_stored: dict[tuple[Value, int], int] = {}  # By group and loop depth.
        self._layouts: dict[Value, Layout] = {}
        self._has_products = any(isinstance(op, Product) for op in flow.parent)
        # A sum that wgmma is still working on cannot be converted, whatever its group prefers.
        self._in_flight = {
            op.accumulator: op.layout
            for op in flow.parent
            if isinstance(op, Product) and op.chained
        }

        for op in flow.parent:
            if self._is_cheap(op):
                self.cheap.add(op.result)
            for values in self._agreeing(op):
                self._unite(values)
        for value, sources in flow.sources.items():
            self._unite([value, *sources])
        for op in flow.parent:
            self._link(op)
            self._note_wishes(op)
        seeds = [seed for op in flow.parent for seed in self._seeds(op)]
        for seed in sorted(seeds, key=lambda seed: seed.rank, reverse=True):
            if self._is_held(seed.value):
                self._spread(seed.value, seed.layout)

    def layout(self, value: Value) -> Layout:
        if value in self._in_flight:
            return self._in_flight[value]
        return self._layouts[self._leader(value)] if value.type.size > 1 else self.uniform

    def access_layout(self, op: Load | Store | IndexedAccess) -> Layout:
        """The layout that an access's tiles already have, unless a coalesced one is much faster."""
        tile = moved_tile(op)
        held = [value for value in (*op.results, *op.operands) if self._is_held(value)]
        if not held:
            return self._coalesced(op)
        current = self.layout(held[0])
        order, contiguous = address_order(op, self.facts)
        is_small = tile.type.nbytes <= _SMALL_ACCESS_BYTES
        if is_small or not wastes_sectors(current, order, contiguous, tile.dtype.itemsize):
            return current
        is_accumulator = list(current.lanes[:2]) == order[1:3]
        if is_accumulator and tile.dtype.itemsize << len(op.vector) == VECTOR_BYTES:
            return coalesced_like(current, order, len(op.vector))
        return self._coalesced(op)

    def _coalesced(self, op: Load | Store | IndexedAccess) -> Layout:
        order, _ = address_order(op, self.facts)
        tile = moved_tile(op)
        group, depth = self._leader(tile), len(self.flow.loops(op))
        # A thread that held two vectors of a stored tile side by side would write half sectors.
        widest = self._widest_stored.get((group, depth), 1)
        vector = min(len(op.vector), log2(VECTOR_BYTES // widest))
        spread = without_wished_bits(order, self._wishes[group], tile.dtype, vector, self.threads)
        return coalesced(spread, vector, self.threads)._replace(size=tile.type.size)

    def _is_held(self, value: Value) -> bool:
        """Whether `value` is a tile that stays in registers in one layout, unlike a cheap one."""
        return value.type.size > 1 and value not in self.cheap

    def _is_cheap(self, op: Op) -> bool:
        is_tile = len(op.results) == 1 and op.result.type.size > 1
        return is_tile and is_quick(op) and not any(map(self._is_held, op.operands))

    @staticmethod
    def _agreeing(op: Op) -> Iterator[Sequence[Value]]:
        """The sets of the op's operands and results that must share a layout."""
        if op.elementwise or isinstance(op, Reshape | Scan | IndexedAccess):
            yield *op.operands, *op.results
        elif isinstance(op, CopyGathered):
            yield op.operands
        elif isinstance(op, Reduce):
            yield from (op.inputs, op.results)
        elif isinstance(op, Take):
            yield *op.indices, op.result
        elif isinstance(op, Product) and op.accumulator:
            yield op.accumulator, op.result
        elif isinstance(op, AwaitProducts):
            yield from zip(op.products, op.results)

    def _leader(self, value: Value) -> Value:
        """The value that stands for the group of `value`, in a union-find forest."""
        while (above := self._leaders.get(value, value)) is not value:
            self._leaders[value] = self._leaders.get(above, above)  # Halves the path.
            value = self._leaders[value]
        return value

    def _unite(self, values: Sequence[Value]) -> None:
        leaders = [self._leader(value) for value in values if self._is_held(value)]
        self._leaders.update((leader, leaders[0]) for leader in leaders)

    def _link(self, op: Op) -> None:
        if (link := _index_map(op)) and self._is_held(link[0]) and self._is_held(link[1]):
            source, follower, indices = link
            self._followers[self._leader(source)].append((follower, indices))
            if isinstance(op, Permute):
                self._followers[self._leader(follower)].append((source, indices.inverse()))

    def _note_wishes(self, op: Op) -> None:
        if (wish := wish_of(op)) and self._is_held(wish.tile):
            self._wishes[self._leader(wish.tile)].append(wish)
        if isinstance(op, Store | Scatter):
            tile = moved_tile(op)
            key, widest = (self._leader(tile), len(self.flow.loops(op))), self._widest_stored
            widest[key] = max(widest.get(key, 1), tile.dtype.itemsize)

    def _spread(self, value: Value, layout: Layout) -> None:
        pending = [(value, layout)]
        for value, layout in pending:
            if (leader := self._leader(value)) not in self._layouts:
                self._layouts[leader] = layout
                pending += [(v, layout.through(indices)) for v, indices in self._followers[leader]]

    def _seeds(self, op: Op) -> Iterator[_Seed]:
        if isinstance(op, Product):
            yield _Seed((_PRODUCT, op.chained, len(self.flow.loops(op))), op.result, op.layout)
            if (layout := _left_operand_layout(op)) is not None:
                yield _Seed((_PRODUCT,), op.a, layout)
        elif isinstance(op, Load | Store | IndexedAccess):
            layout, depth = self._coalesced(op), len(self.flow.loops(op))
            for value in (*op.results, *op.operands):
                yield _Seed((_OTHER, value.type.size, _MOVED, depth, len(op.vector)), value, layout)
        elif isinstance(op, CopyGathered):
            rank = _OTHER, op.type.size, _MOVED, len(self.flow.loops(op))
            yield from (_Seed(rank, value, op.layout) for value in op.operands)
        elif isinstance(op, ReadShared):
            layout = self.shared_layout(op.result, op.placement)
            yield _Seed((_OTHER, op.type.size, _MOVED), op.result, layout)
        elif isinstance(op, WriteShared):
            yield from self._transposing_seeds(op)
        elif isinstance(op, Reduce) and self.flow.loops(op) and not self._has_products:
            # This outranks the accesses outside its loop, and yields to those inside.
            x, depth = op.inputs[0], len(self.flow.loops(op))
            if layout := for_reducing(x.shape, op.axis, self.threads):
                yield _Seed((_OTHER, x.type.size, _MOVED, depth), x, layout)
        for value in (*op.results, *(v for region in op.regions for v in region.arguments)):
            if self._is_held(value):
                yield _Seed((_OTHER, value.type.size, _COMPUTED), value, self.default(value))

    def _transposing_seeds(self, write: WriteShared) -> Iterator[_Seed]:
        """Propose a layout for a tile that is transposed on its way from one buffer to another."""
        for tile, indices in origins(write.tile):
            if isinstance(read := tile.producer, ReadShared) and self._is_held(tile):
                placements = read.placement, indices.inverse().then(write.placement)
                if len({min(powers(1, tile.type.size), key=each) for each in placements}) > 1:
                    layout = for_transposing(*placements, tile.dtype.itemsize, self.threads)
                    yield _Seed((_TRANSPOSITION,), tile, layout)

    def default(self, value: Value) -> Layout:
        return coalesced(powers(1, value.type.size), 2, self.threads)

    def shared_layout(self, tile: Value, placement: LinearMap) -> Layout:
        order = sorted(powers(1, tile.type.size), key=placement)
        return coalesced(order, log2(VECTOR_BYTES // tile.dtype.itemsize), self.threads)


_Copies = dict[tuple[Value, Layout], Value]


class _Reconciler:
    """Rebuilds each region so that every op finds its operands in the layouts that it needs."""

    def __init__(self, plan: _Plan):
        self.plan = plan
        self.conversions: _Copies = {}
        self.after: defaultdict[Op | Region, list[Op]] = defaultdict(list)
        self.defined_by: dict[Value, Op | Region] = {}

    def region(self, region: Region, copies: _Copies) -> None:
        ops: list[Op] = []
        for argument in region.arguments:
            argument.layout, self.defined_by[argument] = self.plan.layout(argument), region
        for op in region.ops:
            if op.results and op.results[0] in self.plan.cheap:
                continue
            self._operands(op, self._needs(op), ops, copies)
            ops.append(op)
            self.defined_by.update(dict.fromkeys(op.results, op))
            for inner in op.regions:
                self.region(inner, dict(copies))
        region.ops = self.after[region] + [new for op in ops for new in (op, *self.after[op])]

    def _needs(self, op: Op) -> list[Layout | None]:
        """Settle the layouts of the op's results, and give those of its operands."""
        plan = self.plan
        for result in op.results:
            result.layout = plan.layout(result)
        if op in plan.flow.target:
            return [plan.layout(value) for value in plan.flow.target[op].merged]
        if isinstance(op, AnyLoop):
            for result, carried in zip(op.results, op.carried):
                result.layout = plan.layout(carried)
            bounds = [None] * (len(op.operands) - len(op.initial))
            return [*bounds, *map(plan.layout, op.carried)]
        if isinstance(op, Product):
            op.result.layout = op.layout
            return [_left_operand_layout(op), None, op.layout]
        if isinstance(op, AwaitProducts):
            for result, product in zip(op.results, op.products):
                result.layout = product.layout
            return [None] * len(op.operands)
        if isinstance(op, Take):
            return [None, *[op.result.layout] * len(op.indices)]
        return [self._common_need(op)] * len(op.operands)

    def _common_need(self, op: Op) -> Layout | None:
        """The one layout that all of an op's tile operands must have, if it matters."""
        plan = self.plan
        if isinstance(op, Load | Store | IndexedAccess):
            layout = plan.access_layout(op)
            for result in op.results:
                result.layout = layout
            return layout
        if isinstance(op, Reduce):
            held = [x for x in op.inputs if x not in plan.cheap]
            layout = plan.layout(held[0]) if held else plan.default(op.inputs[0])
            projection = LinearMap.projection(op.inputs[0].shape, op.results[0].shape)
            for result in op.results:
                result.layout = layout.through(projection)
            return layout
        if isinstance(op, CopyGathered):
            return op.layout
        if isinstance(op, WriteShared) and op.tile in plan.cheap:
            return plan.shared_layout(op.tile, op.placement)
        return operand_layout(op)

    def _operands(
        self, op: Op, needs: Sequence[Layout | None], ops: list[Op], copies: _Copies
    ) -> None:
        remaining = iter(needs)
        op.map_operands(lambda value: self._provide(value, next(remaining), ops, copies))

    def _provide(self, value: Value, need: Layout | None, ops: list[Op], copies: _Copies) -> Value:
        """`value` in the layout `need`, converted or recomputed if necessary."""
        if value in self.plan.cheap:
            return self._recompute(value, need or self.plan.default(value), ops, copies)
        if value.type.size == 1 or need in (None, value.layout):
            return value
        assert need is not None
        if (value, need) not in self.conversions:
            # Placed beside the definition, so that no loop repeats it needlessly.
            convert = Convert(value)
            convert.location = value.producer.location if value.producer else None
            convert.result.layout = need
            self.after[self.defined_by[value]].append(convert)
            self.conversions[value, need] = convert.result
        return self.conversions[value, need]

    def _recompute(self, value: Value, layout: Layout, ops: list[Op], copies: _Copies) -> Value:
        """Compute a cheap tile again in `layout`. A loop, since a chain of ops may be very long."""
        pending = [(value, layout)]
        while pending:
            original, wanted = key = pending[-1]
            assert original.producer is not None
            twin = original.producer.clone({})
            twin.result.layout = wanted
            need = operand_layout(twin)
            cheap = [(x, need) for x in twin.operands if need and x in self.plan.cheap]
            if key not in copies and (missing := [x for x in cheap if x not in copies]):
                pending += missing
                continue
            pending.pop()
            if key not in copies:
                twin.substitute({x: copies[x, needed] for x, needed in cheap})
                ops.append(twin)
                copies[key] = twin.result
        return copies[value, layout]
