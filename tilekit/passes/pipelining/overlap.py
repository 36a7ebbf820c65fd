"""Delays a loop's second product by one iteration, so that it runs during the vector work.

In a loop such as attention's, each step depends on the one before:

    scores = q @ k;  p = softmax(scores);  out = p @ v + out

so the tensor cores idle during the softmax, and the other units during the products. Rotated, it is

    start scores = q @ k[j];  start out = p @ v[j - 1] + out;  p = softmax(scores)

with the first softmax before the loop, and the last product after it. Where registers allow, the
softmax's *tail*, from its exponential onwards, is delayed too. Then work hides each product:

    start scores = q @ k[j];  p = exp(shifted);  start out = p @ v[j - 1] + out
    shifted = scores - max(scores)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilekit.arch import WARP, WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Cast, Select
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import Product, ReadShared
from tilekit.ir.ops.rings import Acquire, Copy, Fill, PassTurn, Pin, RingOp, TakeTurn
from tilekit.ir.ops.tiles import Broadcast
from tilekit.passes.analysis.costs import is_special, tensor_cycles, vector_cycles
from tilekit.passes.analysis.early_loads import iteration_after
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.rewriting import Structure, dependents, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring, reads_slots_only
from tilekit.passes.products.block_size import fewer_registers

# A consumer thread's registers for both accumulators and the second product's operand.
_MOST_REGISTERS = 176
_LONG_VECTOR_WORK = 3  # Times the cycles of the products.
_REGISTERS_FOR_LONG_WORK = 40
_MOST_REGISTERS_WITH_TAIL = 192  # For both accumulators, and the tile that the tail starts from.
_ROOMY_REGISTERS = 176


class _Tail(NamedTuple):
    """The vector work that is delayed with the second product, that product included."""

    ops: Sequence[Op] = ()
    source: Value | None = None  # The large tile from which it starts.
    is_crowded: bool = False  # `source` must share its registers with the product's operand.


@kernel_pass(needs={Stage.TMA_RINGS}, before={Stage.WAITS})
def overlap_products(kernel: Kernel, consumers: int) -> None:
    """Rotate each loop of two wgmma products. `consumers` is the number of threads that run it."""
    structure = Structure(kernel.body)

    def rotate(op: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(op, For) or not _can_rotate(op, structure, consumers):
            return None
        tail = _tail_to_delay(op, structure, consumers)
        rotation = _Rotation(op, structure, builder, tail, _takes_turns(op, tail, consumers))
        kernel.remark(rotation.second, "this mma runs under the next iteration's vector work")
        return rotation.run()

    rewrite(kernel.body, rotate)
    remove_dead_code(kernel)


def _can_rotate(loop: For, structure: Structure, consumers: int) -> bool:
    products = loop.body.find(Product)
    copies_itself = any(not copy.queue.mbarriers for copy in loop.body.find(Copy))
    if len(products) != 2 or copies_itself or any(op.jumps for op in loop.body.walk()):
        return False
    first, second = products
    if not all(reads_slots_only(product, loop) for product in products) or loads_share_a_ring(loop):
        return False
    registers = (first.type.nbytes + second.a_type.nbytes + second.type.nbytes) // 4 // consumers
    # Long vector work, such as drawing a dropout mask, needs more registers of its own.
    is_long = vector_cycles(loop.body) > _LONG_VECTOR_WORK * tensor_cycles(loop.body)
    room = _MOST_REGISTERS - fewer_registers(consumers) - _REGISTERS_FOR_LONG_WORK * is_long
    if registers > room:
        return False
    return _operands_can_wait(second, loop, structure) and _sum_can_wait(second, loop, structure)


def _takes_turns(loop: For, tail: _Tail, consumers: int) -> bool:
    """Whether the two warpgroups should start their products in turn, and so stay out of step."""
    if tail.ops:
        return True
    # A turn then holds both products, which pays only if they take longer than the vector work.
    return consumers > WARPGROUP and tensor_cycles(loop.body) >= vector_cycles(loop.body)


def _operands_can_wait(product: Product, loop: For, structure: Structure) -> bool:
    """Whether the loop computes `a` in registers, and `b` is a slot that no other op reads."""
    local, slot = loop.body.local_values(), product.b.producer
    if product.a_in_shared or product.a.producer not in loop.body.ops:
        return False
    if slot not in loop.body.ops or structure.users[product.b] != [product]:
        return False
    assert isinstance(slot, Acquire)
    fills = (fill for fill in loop.body.find(Fill) if fill.ring is slot.ring)
    return all(fill.view not in local or structure.users[fill.view] == [fill] for fill in fills)


def _sum_can_wait(product: Product, loop: For, structure: Structure) -> bool:
    """Whether the result is only yielded, and the carried sum's users can run last in the body."""
    *ops, last = loop.body.ops
    if structure.users[product.result] != [last] or product.accumulator is None:
        return False
    waiting = dependents(ops, loop.carried[last.operands.index(product.result)])
    impure = [op for op in waiting if not op.pure]
    return impure == [product] and product.a.producer not in waiting


def _tail_to_delay(loop: For, structure: Structure, consumers: int) -> _Tail:
    """The work from the last special function onwards, if one large tile is all that it needs."""
    first, second = loop.body.find(Product)
    registers = (2 * _sum_bytes(first) + _sum_bytes(second)) // 4 // consumers
    registers += fewer_registers(consumers)
    # A bias on the scores takes registers while they are being computed.
    reads = [op.type for op in loop.body.find(ReadShared) if op.type.size == first.type.size]
    registers += sum(tile.nbytes for tile in reads) // 4 // consumers
    has_work_to_hide = 3 * vector_cycles(loop.body) > 2 * tensor_cycles(loop.body)
    is_worthwhile = consumers > WARPGROUP and has_work_to_hide
    slow = [op for op in dependents(loop.body.ops, first.result) if is_special(op)]
    slow = [op for op in slow if op.result.type.size == first.type.size]
    if not (is_worthwhile and slow and registers <= _MOST_REGISTERS_WITH_TAIL):
        return _Tail()
    ops = _with_all_that_follows(slow[-1], loop, structure)
    made_before = {value for op in loop.body.ops if op not in ops for value in op.results}
    inputs = made_before.intersection(operand for op in ops for operand in op.operands)
    source, *others = sorted(inputs, key=lambda value: -value.type.size) or [first.result]
    is_alone = all(value.type.size * consumers <= source.type.size * WARP for value in others)
    is_movable = source.producer and source.producer.elementwise and source.producer.pure
    if [op for op in ops if not op.pure] != [second] or not (is_alone and is_movable):
        return _Tail()
    is_crowded = registers > _ROOMY_REGISTERS and set(structure.users[source]) <= set(ops)
    return _Tail(ops, source, is_crowded)


def _sum_bytes(product: Product) -> int:
    """Padded columns take no registers."""
    return product.type.nbytes // product.type.shape[-1] * product.extents[1]


def _with_all_that_follows(start: Op, loop: For, structure: Structure) -> list[Op]:
    """`start`, and the ops that depend on it in this iteration or a later one."""
    *ops, last = loop.body.ops
    found, grown = set[Op](), {start}
    while not grown <= found:
        found |= grown
        given = {result for op in found for result in op.results}
        given |= {old for old, new in zip(loop.carried, last.operands) if new in given}
        grown = {op for op in ops if any(given.intersection(o.operands) for o in op.walk())}
    for op in reversed(ops):  # A broadcast takes no registers, unless the loop has to carry it.
        if isinstance(op, Broadcast) and found.issuperset(structure.users[op.result]):
            found.add(op)
    return [op for op in ops if op in found]


class _Rotation:
    """Rebuilds a loop as a prologue, a loop that runs the second product late, and an epilogue."""

    def __init__(
        self, loop: For, structure: Structure, builder: Builder, tail: _Tail, take_turns: bool
    ):
        self.loop, self.builder, self.tail, self.take_turns = loop, builder, tail, take_turns
        *ops, last = loop.body.ops
        self.yielded = last.operands
        self.first, self.second = loop.body.find(Product)

        assert isinstance(self.second.b.producer, Acquire)
        self.ring = self.second.b.producer.ring
        on_ring = [op for op in ops if isinstance(op, RingOp) and op.ring is self.ring]
        # A loop cannot carry a view, so one that moves is made late too, from its carried parts.
        views = [op.array for op in on_ring if isinstance(op, Fill) and op.array in ops]
        # The wait for the slot ends a basic block, so it goes before the vector work.
        *loading, release = on_ring
        self.delayed = [*views, *loading, *(tail.ops or [self.second]), release]
        self.undelayed = [op for op in ops if op not in self.delayed]
        local = {*loop.body.arguments, *(value for op in self.undelayed for value in op.results)}
        inputs = (x for op in self.delayed for o in op.walk() for x in o.operands if x in local)
        # The loop now carries what the delayed ops need, in place of their results.
        self.handed_on = list(dict.fromkeys(inputs))
        self.outputs = [n for n, x in enumerate(self.yielded) if x.producer in self.delayed]
        self.others = [n for n in range(len(self.yielded)) if n not in self.outputs]

        # These ops overwrite registers that the delayed product still uses, so they go last.
        self.late = dependents(self.undelayed, loop.carried[self.yielded.index(self.second.result)])
        self.computed = self.second.a  # What is pinned before the wait for the delayed product.
        narrowing = self.second.a.producer
        if tail.source and tail.source.producer:
            self.computed = tail.source
            if tail.is_crowded:
                self.late.append(tail.source.producer)
                tiles = (
                    value for value in self.handed_on if value.producer not in (None, *self.late)
                )
                self.computed = max(tiles, key=lambda value: value.type.size, default=loop.index)
        elif isinstance(narrowing, Cast) and structure.users[self.second.a] == [self.second]:
            self.late.append(narrowing)
            self.computed = narrowing.x

    def run(self) -> Sequence[Value]:
        loop, builder = self.loop, self.builder
        with builder.region() as rotated:
            copies = dict(zip(loop.body.arguments, [loop.start, *loop.initial]))
            rotated.ops += [op.clone(copies) for op in self.undelayed]
            initial = self._carry(copies)
            with builder.region(loop.index.type, *(value.type for value in initial)) as body:
                self._steady_state(body)
            second, exists = iteration_after(builder, loop, loop.start, 1)
            start = builder.emit(Select(exists, second, loop.stop))
            final = builder.add(For(start, loop.stop, loop.step, initial, body)).results
            last, results = self._delayed(final)
            results |= zip(self.others, final)
            rotated.ops += [*last, Yield(tuple(results[n] for n in sorted(results)))]
        _, runs = iteration_after(builder, loop, loop.start, 0)
        types = tuple(result.type for result in loop.results)
        return builder.add(If(runs, rotated, Region(ops=[Yield(loop.initial)]), types)).results

    def _carry(self, copies: dict[Value, Value]) -> tuple[Value, ...]:
        """The values that the rotated loop carries, as `copies` has renamed them."""
        values = [self.yielded[n] for n in self.others] + self.handed_on
        return tuple(copies.get(value, value) for value in values)

    def _delayed(self, carried: Sequence[Value]) -> tuple[list[Op], dict[int, Value]]:
        """Copy the delayed ops to work on `carried`. Gives them, and their yields by position."""
        copies = dict(zip(self.handed_on, carried[len(self.others) :]))
        ops = [op.clone(copies) for op in self.delayed]
        return ops, {n: copies[self.yielded[n]] for n in self.outputs}

    def _steady_state(self, body: Region) -> None:
        index, *carried = body.arguments
        delayed, given = self._delayed(carried)
        given |= zip(self.others, carried)
        copies = {self.loop.index: index} | {self.loop.carried[n]: x for n, x in given.items()}
        take, give = ([TakeTurn()], [PassTurn()]) if self.take_turns else ([], [])
        for op in self.undelayed:
            if op is self.first:
                first = op.clone(copies)
                if take and not self.tail.ops:  # The turn has both products, but no slot's wait.
                    at = next(n for n, each in enumerate(delayed) if isinstance(each, Product))
                    body.ops += [*delayed[:at], *take, first, *delayed[at:], *give]
                else:  # No turn holds a tail, which is long and must overlap the other's work.
                    body.ops += [*take, first, *give, *delayed]
            elif op not in self.late:
                body.ops.append(op.clone(copies))
        computed = copies.get(self.computed, self.computed)
        copies[self.computed] = self.builder.emit(Pin(computed, self.ring))
        body.ops += [*(op.clone(copies) for op in self.late), Yield(self._carry(copies))]
