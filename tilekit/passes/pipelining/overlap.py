"""Delays a loop's second product by one iteration, so that it runs during the vector work.

In a loop such as attention's, each step depends on the one before:

    scores = q @ k;  p = softmax(scores);  out = p @ v + out

so the tensor cores idle during the softmax, and the other units during the products. Rotated, it is

    start scores = q @ k[j];  start out = p @ v[j - 1] + out;  p = softmax(scores)

with the first softmax before the loop, and the last product after it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Cast, Select
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.rings import Acquire, Copy, Fill, PassTurn, Pin, RingOp, TakeTurn
from tilekit.passes.analysis.costs import tensor_cycles, vector_cycles
from tilekit.passes.analysis.early_loads import iteration_after
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.rewriting import Structure, dependents, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring, reads_slots_only

# A consumer thread's registers for both accumulators and the second product's operand.
_MOST_REGISTERS = 176


@kernel_pass(needs={Stage.TMA_RINGS}, before={Stage.WAITS})
def overlap_products(kernel: Kernel, consumers: int) -> None:
    """Rotate each loop of two wgmma products. `consumers` is the number of threads that run it."""
    structure = Structure(kernel.body)

    def rotate(op: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(op, For) or not _can_rotate(op, structure, consumers):
            return None
        # Two warpgroups that take turns keep the tensor cores busy. That pays only if the products
        # take longer than the vector work.
        take_turns = consumers > WARPGROUP and tensor_cycles(op.body) >= vector_cycles(op.body)
        rotation = _Rotation(op, structure, builder, take_turns)
        kernel.remark(rotation.second, "this mma runs under the next iteration's vector work")
        return rotation.run()

    rewrite(kernel.body, rotate)
    remove_dead_code(kernel)


def _can_rotate(loop: For, structure: Structure, consumers: int) -> bool:
    products = loop.body.find(Product)
    has_obstacle = any(op.jumps or isinstance(op, Copy) for op in loop.body.walk())
    if len(products) != 2 or has_obstacle:
        return False
    first, second = products
    if not all(reads_slots_only(product, loop) for product in products) or loads_share_a_ring(loop):
        return False
    registers = (first.type.nbytes + second.a_type.nbytes + second.type.nbytes) // 4 // consumers
    if registers > _MOST_REGISTERS:
        return False
    return _operands_can_wait(second, loop, structure) and _sum_can_wait(second, loop, structure)


def _operands_can_wait(product: Product, loop: For, structure: Structure) -> bool:
    """Whether the loop computes `a` in registers, and `b` is a slot that no other op reads."""
    local, slot = loop.body.local_values(), product.b.producer
    if product.a_in_shared or product.a.producer not in loop.body.ops:
        return False
    if slot not in loop.body.ops or structure.users[product.b] != [product]:
        return False
    assert isinstance(slot, Acquire)
    (fill,) = (fill for fill in loop.body.find(Fill) if fill.ring is slot.ring)
    return fill.view not in local or structure.users[fill.view] == [fill]


def _sum_can_wait(product: Product, loop: For, structure: Structure) -> bool:
    """Whether the result is only yielded, and the carried sum's users can run last in the body."""
    *ops, last = loop.body.ops
    if structure.users[product.result] != [last] or product.accumulator is None:
        return False
    waiting = dependents(ops, loop.carried[last.operands.index(product.result)])
    impure = [op for op in waiting if not op.pure]
    return impure == [product] and product.a.producer not in waiting


class _Rotation:
    """Rebuilds a loop as a prologue, a loop that runs the second product late, and an epilogue."""

    def __init__(self, loop: For, structure: Structure, builder: Builder, take_turns: bool):
        self.loop, self.builder, self.take_turns = loop, builder, take_turns
        *ops, last = loop.body.ops
        self.yielded = last.operands
        self.first, self.second = loop.body.find(Product)
        self.position = self.yielded.index(self.second.result)
        self.output = loop.carried[self.position]

        assert isinstance(self.second.b.producer, Acquire)
        self.ring = self.second.b.producer.ring
        self.delayed = [
            op for op in ops if op is self.second or isinstance(op, RingOp) and op.ring is self.ring
        ]
        # A loop cannot carry a view, so one that moves is made late too, from its carried parts.
        views = [op.array for op in self.delayed if isinstance(op, Fill) and op.array in ops]
        self.delayed[:0] = views
        self.undelayed = [op for op in ops if op not in self.delayed]
        local = {*loop.body.arguments, *(value for op in self.undelayed for value in op.results)}
        inputs = (value for op in self.delayed for value in op.operands if value in local)
        # The loop now carries what the delayed ops need, in place of their result.
        self.handed_on = list(dict.fromkeys(inputs))
        self.others = [n for n in range(len(self.yielded)) if n != self.position]

        # These ops overwrite registers that the delayed product still uses, so they go last.
        self.late = dependents(self.undelayed, self.output)
        self.narrowing = self.second.a.producer
        if isinstance(self.narrowing, Cast) and structure.users[self.second.a] == [self.second]:
            self.late.append(self.narrowing)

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
            last, output = self._delayed(final)
            results = list(final[: len(self.others)])
            results.insert(self.position, output)
            rotated.ops += [*last, Yield(tuple(results))]
        _, runs = iteration_after(builder, loop, loop.start, 0)
        types = tuple(result.type for result in loop.results)
        return builder.add(If(runs, rotated, Region(ops=[Yield(loop.initial)]), types)).results

    def _carry(self, copies: dict[Value, Value]) -> tuple[Value, ...]:
        """The values that the rotated loop carries, as `copies` has renamed them."""
        values = [self.yielded[n] for n in self.others] + self.handed_on
        return tuple(copies.get(value, value) for value in values)

    def _delayed(self, carried: Sequence[Value]) -> tuple[list[Op], Value]:
        """Copy the delayed ops to work on `carried`. Gives the copies and the product's result."""
        copies = dict(zip(self.handed_on, carried[len(self.others) :]))
        return [op.clone(copies) for op in self.delayed], copies[self.second.result]

    def _steady_state(self, body: Region) -> None:
        index, *carried = body.arguments
        delayed, output = self._delayed(carried)
        copies = {self.loop.index: index, self.output: output}
        copies.update(zip((self.loop.carried[n] for n in self.others), carried))
        take, give = ([TakeTurn()], [PassTurn()]) if self.take_turns else ([], [])
        for op in self.undelayed:
            if op is self.first:
                body.ops += [*take, op.clone(copies), *delayed, *give]
            elif op not in self.late:
                body.ops.append(op.clone(copies))
        computed = self.narrowing.operands[0] if self.narrowing in self.late else self.second.a
        copies[computed] = self.builder.emit(Pin(copies.get(computed, computed), self.ring))
        body.ops += [*(op.clone(copies) for op in self.late), Yield(self._carry(copies))]
