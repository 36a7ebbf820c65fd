"""What is known about integers and pointers, which decides how wide a memory access may be.

An integer tile is modelled as a sum over the bits of an element's index:

    value(index) = rest(index) + sum(steps[b] for each bit b that is set in index)

`rest` is a multiple of `divisor`, and depends only on the bits whose step is unknown. So `arange`
has the steps 1, 2, 4..., a broadcast axis has steps of 0, and a scalar is just a divisor.
Integers wrap around, which preserves divisibility only by powers of two, so each divisor is one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import (
    Assume,
    Binary,
    Bitcast,
    Cast,
    Compare,
    Constant,
    Iota,
    Select,
    constant_of,
)
from tilekit.ir.ops.control import AnyLoop, ControlFlow, For
from tilekit.ir.ops.memory import Advance, FromAddress
from tilekit.ir.ops.tiles import Rearrangement
from tilekit.layout.linear import LinearMap, log2, powers
from tilekit.passes.analysis.liveness import Flow

MOST_DIVISOR = 1 << 20


class Fact(NamedTuple):
    """What is known about one value, in the terms above. An unknown step is None."""

    divisor: int
    steps: tuple[int | None, ...] = ()

    @property
    def element_divisor(self) -> int:
        """A divisor of every element."""
        return math.gcd(self.divisor, *filter(None, self.steps))

    def keeping(self, steps: tuple[int | None, ...]) -> Fact:
        """Forget each step that differs from its counterpart in `steps`."""
        lost = [own for own, other in zip(self.steps, steps) if own and own != other]
        kept = tuple(own if own == other else None for own, other in zip(self.steps, steps))
        return Fact(math.gcd(self.divisor, *lost), kept)

    def within_blocks(self, limit: int) -> Fact:
        """Keep only steps that, even together, stay inside an aligned block of at most `limit`.

        Such steps never carry out of the block, so they are exact even where the integer wraps.
        """
        for block in reversed(powers(1, 2 * math.gcd(self.divisor, limit))):
            small = [step for step in self.steps if step and step % block]
            if min(small, default=0) >= 0 and sum(small) < block:
                break
        return self.keeping(tuple(s if s == 0 or s in small else None for s in self.steps))


def _divisor_of(number: int) -> int:
    return math.gcd(number, MOST_DIVISOR)


def _join(first: Fact, second: Fact) -> Fact:
    first, second = first.keeping(second.steps), second.keeping(first.steps)
    return Fact(math.gcd(first.divisor, second.divisor), first.steps)


def _add(x: Fact, y: Fact) -> Fact:
    steps = tuple(None if a is None or b is None else a + b for a, b in zip(x.steps, y.steps))
    lost = [a or b or 0 for a, b, step in zip(x.steps, y.steps, steps) if step is None]
    return Fact(math.gcd(x.divisor, y.divisor, *lost), steps)


def _scale(x: Fact, factor: int) -> Fact:
    steps = tuple(None if step is None else step * factor for step in x.steps)
    return Fact(_divisor_of(x.divisor * factor), steps)


class Facts:
    """A `Fact` for each value of a kernel."""

    def __init__(self, kernel: Kernel, flow: Flow | None = None):
        self.flow = flow or Flow(kernel.body)
        self.known = {p.value: Fact(p.divisor) for p in kernel.parameters}
        self.positive = {p.value for p in kernel.parameters if (p.minimum or 0) > 0}
        # Iterate to a fixed point. A merged value's fact can only get weaker, so the loop ends.
        self.weakened = True
        while self.weakened:
            self.weakened = False
            for op in self.flow.parent:
                self._visit(op)

    def __getitem__(self, value: Value) -> Fact:
        return self.known.get(value) or Fact(1, (None,) * log2(value.type.size))

    def _visit(self, op: Op) -> None:
        if isinstance(op, For):
            self.known[op.index] = _join(self[op.start], self[op.step])
        if isinstance(op, AnyLoop):
            self._merge(op, op.initial)
        elif op in self.flow.target:
            self._merge(self.flow.target[op], op.operands)
        elif len(op.results) == 1 and not op.regions and not op.result.dtype.is_float:
            self.known[op.result] = self._transfer(op) or self[op.result]

    def _merge(self, op: ControlFlow, sources: Sequence[Value]) -> None:
        for value, source in zip(op.merged, sources):
            before = self.known.get(value, self[source])
            self.known[value] = _join(before, self[source])
            self.weakened |= self.known[value] != before
        self.known.update(zip(op.results, map(self.__getitem__, op.merged)))

    def _transfer(self, op: Op) -> Fact | None:
        """The fact about the op's result, given the facts about its operands."""
        bits = log2(op.result.type.size)
        match op:
            case Constant():
                return Fact(_divisor_of(int(op.value)), (0,) * bits)
            case Iota():
                return Fact(MOST_DIVISOR, tuple(powers(1, op.size)))
            case Rearrangement():
                return self._through(op.x, op.source_index)
            case Advance():
                return _add(self[op.pointer], self[op.distance])
            case FromAddress():
                return self[op.address]
            case Assume():
                x = self[op.x]
                return x._replace(divisor=max(x.divisor, _divisor_of(op.divisor)))
            case Cast() if op.x.dtype.is_integer and op.dtype.is_integer:
                narrower = min(op.x.dtype.bitwidth, op.dtype.bitwidth)
                return self[op.x].within_blocks(1 << narrower - 1)
            case Bitcast() if op.x.dtype.kind == "pointer":
                return self[op.x]
            case Select() if not op.result.shape:
                return _join(self[op.x], self[op.y])
            case Compare() if op.x.dtype.is_integer:
                return self._compare(op)
            case Binary() if op.x.dtype.is_integer:
                return self._arithmetic(op)
        return Fact(1, self._unchanging(op)) if op.elementwise and op.pure else None

    def _through(self, x: Value, indices: LinearMap) -> Fact:
        divisor, steps = self[x]
        return Fact(divisor, tuple(steps[log2(image)] if image else 0 for image in indices))

    def _unchanging(self, op: Op) -> tuple[int | None, ...]:
        """A step of 0 for each bit that changes none of the operands."""
        columns = zip(*(self[operand].steps for operand in op.operands))
        return tuple(0 if set(column) == {0} else None for column in columns)

    def _arithmetic(self, op: Binary) -> Fact:
        x, y, right = self[op.x], self[op.y], constant_of(op.y)
        divisor = 1
        match op.function:
            case "add" | "sub":
                return _add(x, _scale(y, 1 if op.function == "add" else -1))
            case "mul" if right is not None:
                return _scale(x, int(right))
            case "mul" if (left := constant_of(op.x)) is not None:
                return _scale(y, int(left))
            case "shl" if right is not None and 0 <= right < op.x.dtype.bitwidth:
                return _scale(x, 1 << int(right))
            case "mul":
                divisor = _divisor_of(x.element_divisor * y.element_divisor)
            case "mod" | "floordiv" if self._is_positive_scalar(op.y):
                # The quotient is constant within an aligned block whose size divides `y`.
                blocks = x.within_blocks(math.gcd(y.divisor, 1 << op.x.dtype.bitwidth - 1))
                if op.function == "mod":
                    return blocks._replace(divisor=math.gcd(blocks.divisor, y.divisor))
                is_exact = right and not op.x.shape and x.divisor % right == 0
                whole = x.divisor // int(right or 1) if is_exact else 1
                return Fact(whole, tuple(None if step is None else 0 for step in blocks.steps))
            case "min" | "max" | "mod" | "truncmod":
                divisor = math.gcd(x.element_divisor, y.element_divisor)
        return Fact(divisor, self._unchanging(op))

    def _is_positive_scalar(self, value: Value) -> bool:
        """Whether `value` is, or repeats, a positive constant or parameter."""
        while isinstance(value.producer, Rearrangement):
            value = value.producer.x
        return value in self.positive or (constant_of(value) or 0) > 0

    def _compare(self, op: Compare) -> Fact:
        """`x < limit` has one answer throughout an aligned block whose size divides `limit`."""
        if op.predicate in ("eq", "ne"):
            return Fact(1, self._unchanging(op))
        x, limit = (op.x, op.y) if op.predicate in ("lt", "ge") else (op.y, op.x)
        block = math.gcd(self[limit].element_divisor, 1 << x.dtype.bitwidth - 1)
        pairs = zip(self[x].within_blocks(block).steps, self[limit].steps)
        return Fact(1, tuple(0 if a is not None and b == 0 else None for a, b in pairs))
