"""Stores a finished tile while the next tile's products run, one box in each of their first steps.

Both warpgroups finish a tile together, so the tensor cores would idle while they store it. Once
narrowed, the tile fits in the registers beside the next one's sums.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import AnyLoop, Exit, For, Loop, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Copy, Roles, StoreBoxes
from tilekit.ir.types import TileType, int32
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.rewriting import carry_too, yield_too
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.load_ahead import registers_per_thread
from tilekit.passes.products.block_size import CONSUMER_REGISTERS, consumer_registers


class _Held(NamedTuple):
    """A tile of which the boxes from `first` onwards are still to be stored."""

    first: Value
    tile: Value
    origin: tuple[Value, ...]

    @property
    def values(self) -> tuple[Value, ...]:
        return self.first, self.tile, *self.origin


@kernel_pass(needs={Stage.BARRIERS})
def store_late(kernel: Kernel) -> None:
    """Let the loop over tiles carry its result, and the loop of products store it."""
    for roles in kernel.body.find(Roles):
        flow, stores = Flow(roles.consumer), roles.consumer.find(StoreBoxes)
        # A block of one warpgroup has other blocks to keep the tensor cores busy.
        if len(stores) != 1 or stores[0].may_overlap or roles.consumers != 2 * WARPGROUP:
            continue
        (store,) = stores
        held = registers_per_thread(store.tile, roles.consumers)
        fits = consumer_registers(kernel, roles.consumers) + held <= CONSUMER_REGISTERS
        steps = _loop_of_products(store, flow)
        if fits and steps and (loops := _loops_over_tiles(store, steps, flow)):
            _Delay(store, flow).run(steps, loops)


def _loop_of_products(store: StoreBoxes, flow: Flow) -> For | None:
    """The only code beside `store` that multiplies, if it is a loop whose sums stay in flight."""
    ops = flow.region[store].ops
    match [op for op in ops if any(isinstance(inner, Product) for inner in op.walk())]:
        case [For() as loop] if ops.index(loop) < ops.index(store):
            # A loop that copies its own operands needs the registers for their addresses.
            is_lean = all(op.chained for op in loop.body.find(Product)) and not loop.body.find(Copy)
            return loop if is_lean else None
    return None


def _loops_over_tiles(store: StoreBoxes, steps: For, flow: Flow) -> list[AnyLoop]:
    """The loops directly around `store` through which its tile can be carried, innermost first."""
    loops: list[AnyLoop] = []
    for outer in flow.ancestors(store):
        inside = list(outer.walk())
        if not isinstance(outer, AnyLoop) or store.array in inside:
            break
        # A `while` loop ends by an exit, before its products. Nothing else may skip the store.
        exits = [op for op in inside if isinstance(op, Exit) and flow.target[op] not in inside]
        is_early = all(inside.index(op) < inside.index(steps) for op in exits)
        if not isinstance(outer.body.ops[-1], Yield) or exits and (loops or not is_early):
            break
        loops.append(outer)
        if exits or isinstance(outer, Loop):
            break
    return loops


class _Delay:
    def __init__(self, store: StoreBoxes, flow: Flow):
        self.store, self.flow = store, flow

    def run(self, steps: For, loops: list[AnyLoop]) -> None:
        store, before = self.store, Builder(location=self.store.location)
        self.zero, self.one = before.constant(0, int32), before.constant(1, int32)
        self.count = before.constant(store.boxes_per_warp, int32)
        tile, *origin = (before.constant(0, *x.type) for x in (store.tile, *store.origin))
        tile.layout = store.tile.layout
        self._insert(before.ops, loops[-1])

        held, done = _Held(self.count, tile, tuple(origin)), []
        for loop in reversed(loops):
            carried, results = carry_too(loop, held.values)
            held = _Held(carried[0], carried[1], carried[2:])
            done.append(results)
        finished = [(self.zero, store.tile, *store.origin), *reversed(done[1:])]
        for loop, values in zip(loops, finished):
            yield_too(loop, values)

        inside = set(loops[0].walk())
        for leave in (op for op in loops[0].body.find(Exit) if self.flow.target[op] not in inside):
            self._insert(self._store_rest(held), leave)
        if isinstance(loops[-1], For):
            last = _Held(done[0][0], done[0][1], done[0][2:])
            self._insert(self._store_rest(last), loops[-1], after=True)
        self._insert(self._store_rest(self._store_during(steps, held)), steps, after=True)
        self.flow.region[store].ops.remove(store)
        _sink_arithmetic(self.flow.region[store].ops, steps)

    def _store_during(self, steps: For, held: _Held) -> _Held:
        """Store one box in each step, and give what is left when the steps run out."""
        (number,), (left,) = carry_too(steps, (held.first,))
        builder = Builder(location=self.store.location)
        builder.add(self._store_box(held, number))
        following = builder.binary("min", builder.binary("add", number, self.one), self.count)
        yield_too(steps, (following,))
        self._insert(builder.ops, steps.body.ops[-1])
        return held._replace(first=left)

    def _store_rest(self, held: _Held) -> list[Op]:
        number = Value(TileType(int32))
        body = Region([number], [self._store_box(held, number), Yield()])
        return [For(held.first, self.count, self.one, (), body)]

    def _store_box(self, held: _Held, number: Value) -> StoreBoxes:
        box = self.store.clone({})
        box.tile, box.origin, box.number = held.tile, held.origin, number
        return box

    def _insert(self, ops: list[Op], place: Op, *, after: bool = False) -> None:
        region = self.flow.region[place].ops
        position = region.index(place) + after
        region[position:position] = ops


def _sink_arithmetic(ops: list[Op], steps: For) -> None:
    """Work out where the tile goes under its last products, rather than before its first."""
    end = ops.index(steps) + 1
    needed, late = set[Value](), set[Op]()
    for op in reversed(ops[:end]):
        is_scalar = op.pure and all(value.type.size == 1 for value in (*op.operands, *op.results))
        if is_scalar and needed.isdisjoint(op.results):
            late.add(op)
        else:
            needed.update(operand for inner in op.walk() for operand in inner.operands)
    ops[:end] = sorted(ops[:end], key=late.__contains__)
