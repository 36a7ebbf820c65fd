"""The least and greatest value of each integer in a kernel, at each op that uses it.

A branch narrows the integers that its condition compares, so that inside `if i < x.size` the
index is known to be as small as an extent.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tilekit.arch import BLOCK_LIMITS, GRID_LIMITS, WARP
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.modes import FLOORING, Predicate
from tilekit.ir.ops.arithmetic import (
    Assume,
    Binary,
    Cast,
    Compare,
    Constant,
    Iota,
    Select,
    Unary,
    constant_of,
)
from tilekit.ir.ops.control import AnyLoop, Block, BlockCount, BlockId, Exit, For, If, Loop, Yield
from tilekit.ir.ops.recursion import Recursive
from tilekit.ir.ops.rings import Roles
from tilekit.ir.ops.thread_memory import SMALL_ARRAY
from tilekit.ir.ops.threads import SpecialRegister
from tilekit.ir.ops.tiles import Rearrangement
from tilekit.ir.types import DType, int32


class Range(NamedTuple):
    low: int
    high: int

    def fits(self, dtype: DType) -> bool:
        least, greatest = dtype.bounds
        return least <= self.low and self.high <= greatest

    def includes(self, number: int) -> bool:
        return self.low <= number <= self.high


Known = dict[Value, Range]


class _Path(NamedTuple):
    """One way out of a region: the values that it gives, and what is known there."""

    values: tuple[Value, ...]
    known: Known


_ANYTHING = Range(-(2**64), 2**64)  # The range of a float, a pointer or an unknown result.
# How many terms of its condition a branch looks at, and how many ranges it inherits from outer
# branches. Knowing less is always safe, and the limits keep the time linear.
_MOST_TERMS, _MOST_FACTS = 64, 128
_MOST_BRIEF_TRIPS = 4
# Widening: a carried value's bound that grows jumps to the next of these, so a loop settles fast.
_LOWS = (0, -(2**31), -(2**62), _ANYTHING.low)
_HIGHS = (2**31 - 1, 2**62, _ANYTHING.high)
_NEGATIONS: dict[str, Predicate] = {
    "lt": "ge",
    "ge": "lt",
    "le": "gt",
    "gt": "le",
    "eq": "ne",
    "ne": "eq",
}
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
}


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges)
    return Range(min(lows), max(highs))


def _any_of(dtype: DType) -> Range:
    return Range(*dtype.bounds) if dtype.is_integer or dtype.is_bool else _ANYTHING


class Ranges:
    """`operands` has the range of each operand of each op, where that op runs."""

    def __init__(self, kernel: Kernel):
        self.operands: dict[Op, list[Range]] = {}
        self._defined: Known = {}
        self._exits: defaultdict[int, list[_Path]] = defaultdict(list)
        self._paths: dict[Op, list[_Path]] = {}  # Into the results of each `If` and `Block`.
        for parameter in kernel.parameters:
            if parameter.minimum is not None:  # An extent or a stride.
                dtype = parameter.value.dtype
                is_small = dtype is int32 and kernel.model == "thread"
                greatest = SMALL_ARRAY if is_small else dtype.bounds[1]
                self._defined[parameter.value] = Range(parameter.minimum, greatest)
        self._visit(kernel.body, {})

    def of(self, value: Value) -> Range:
        """The range of `value` in the whole kernel, whichever branches are taken."""
        return self._defined.get(value) or _any_of(value.dtype)

    def _at(self, value: Value, known: Known) -> Range:
        return known.get(value) or self.of(value)

    def _visit(self, region: Region, known: Known) -> list[_Path]:
        """Give the path on which the region yields, if it does."""
        for op in region.ops:
            given = self.operands[op] = [self._at(value, known) for value in op.operands]
            match op:
                case Yield():
                    return [_Path(op.values, known)]
                case Exit():
                    self._exits[op.label].append(_Path(op.values, known))
                case If():
                    arms = [self._assuming(op.condition, holds, known) for holds in (True, False)]
                    paths = self._visit(op.then, arms[0]) + self._visit(op.otherwise, arms[1])
                    known = self._merge(op, paths, known)
                case Block():
                    paths = self._visit(op.body, known) + self._exits.pop(op.label, [])
                    known = self._merge(op, paths, known)
                case For():
                    self._define(op.index, _index_range(*given[:3]))
                    self._visit_loop(op, given[3:], known)
                case Loop():
                    self._visit_loop(op, given, known)
                case Recursive() | Roles():
                    for inner in op.regions:
                        self._visit(inner, known)
                case _ if len(op.results) == 1:
                    self._define(op.result, _result_range(op, given))
        return []

    def _define(self, value: Value, exact: Range) -> None:
        """Record the range of `value`. If `exact` exceeds the dtype, the value may wrap to any."""
        limits = _any_of(value.dtype)
        is_exact = limits is not _ANYTHING and exact.fits(value.dtype)
        self._defined[value] = exact if is_exact else limits

    def _merge(self, op: Op, paths: list[_Path], known: Known) -> Known:
        """Define the results of `op`, and give what is known after it."""
        self._paths[op] = paths
        for result, column in zip(op.results, zip(*map(self._given_by, paths))):
            self._define(result, _hull(column))
        return paths[0].known if len(paths) == 1 else known

    def _given_by(self, path: _Path) -> list[Range]:
        return [self._at(value, path.known) for value in path.values]

    def _visit_loop(self, op: AnyLoop, carried: list[Range], known: Known) -> None:
        # An inner loop is visited many times. Resume from the ranges that its last visit found.
        earlier = [self._defined.get(value, first) for value, first in zip(op.carried, carried)]
        carried = list(map(_hull, zip(carried, earlier)))
        while True:
            self._defined.update(zip(op.carried, carried))
            repeats = self._visit(op.body, known)
            following = self._given_by(repeats[0]) if repeats else carried
            widened = list(map(_widened, op.carried, carried, following))
            if widened == carried:
                break
            carried = widened
        self._defined.update(zip(op.results, carried))

    def _assuming(self, condition: Value, holds: bool, known: Known) -> Known:
        """The ranges inside the branch that runs when `condition` equals `holds`."""
        refined = dict(list(known.items())[-_MOST_FACTS:])
        pending = [(condition, holds)]
        for _ in range(_MOST_TERMS):
            if not pending:
                break
            pending += self._assume(*pending.pop(), refined)
        return refined

    def _assume(self, condition: Value, holds: bool, known: Known) -> list[tuple[Value, bool]]:
        """Narrow `known`, given that `condition` equals `holds`.

        Gives the conditions whose truth follows from that, in reverse order for use as a stack.
        """
        match condition.producer:
            case Unary(function="not", x=x):
                return [(x, not holds)]
            case Binary(function=function, x=x, y=y) if function == ("and" if holds else "or"):
                return [(y, holds), (x, holds)]
            case Compare(predicate=predicate, x=x, y=y) if x.dtype.is_integer:
                predicate = predicate if holds else _NEGATIONS[predicate]
                if predicate in ("lt", "le", "eq"):
                    self._order(x, y, int(predicate == "lt"), known)
                if predicate in ("gt", "ge", "eq"):
                    self._order(y, x, int(predicate == "gt"), known)
            case If() | Block() as merge:  # Such as `a and b`, which is true on only one path.
                position = merge.results.index(condition)
                possible = [
                    path
                    for path in self._paths[merge]
                    if self._at(path.values[position], path.known).includes(holds)
                ]
                if len(possible) == 1:
                    self._add_facts(possible[0].known, known)
                    return [(possible[0].values[position], holds)]
        return []

    def _add_facts(self, facts: Known, known: Known) -> None:
        for value, (low, high) in facts.items():
            current = self._at(value, known)
            if max(low, current.low) <= min(high, current.high):
                known[value] = Range(max(low, current.low), min(high, current.high))

    def _order(self, lesser: Value, greater: Value, gap: int, known: Known) -> None:
        """Narrow `known`, given that `lesser + gap <= greater`."""
        x, y = self._at(lesser, known), self._at(greater, known)
        if x.low + gap <= y.high:  # Otherwise the branch is never taken.
            known[lesser] = Range(x.low, min(x.high, y.high - gap))
            known[greater] = Range(max(y.low, x.low + gap), y.high)


def is_brief(loop: Op, ranges: Ranges) -> bool:
    """Whether a loop runs too few times for a pipeline to fill."""
    if not isinstance(loop, For):
        return False
    (low, high), step = ranges.of(loop.index), abs(constant_of(loop.step) or 1)
    return high - low < _MOST_BRIEF_TRIPS * step


def _widened(value: Value, before: Range, after: Range) -> Range:
    low, high = before
    if after.low < low:
        low = next(bound for bound in _LOWS if bound <= after.low)
    if after.high > high:
        high = next(bound for bound in _HIGHS if bound >= after.high)
    limits = _any_of(value.dtype)
    return Range(max(low, limits.low), min(high, limits.high))


def _index_range(start: Range, stop: Range, step: Range) -> Range:
    if step.low >= 0:
        return Range(start.low, max(stop.high - 1, start.low))
    if step.high <= 0:
        return Range(min(stop.low + 1, start.high), start.high)
    return _hull([start, stop])


def _result_range(op: Op, given: list[Range]) -> Range:
    """The range of the true result, before any wrapping."""
    if op.result.dtype.is_float:
        return _ANYTHING
    match op:
        case Constant():
            return Range(int(op.value), int(op.value))
        case SpecialRegister(register="laneid"):
            return Range(0, WARP - 1)
        case SpecialRegister(register="tid"):
            return Range(0, BLOCK_LIMITS[op.axis] - 1)
        case SpecialRegister(register="ntid"):
            return Range(1, BLOCK_LIMITS[op.axis])
        case BlockId():
            return Range(0, GRID_LIMITS[op.axis] - 1)
        case BlockCount():
            return Range(1, GRID_LIMITS[op.axis])
        case Iota():
            return Range(0, op.size - 1)
        case Cast() | Rearrangement():
            return given[0]
        case Assume(minimum=minimum):
            return Range(
                given[0].low if minimum is None else max(minimum, given[0].low), given[0].high
            )
        case Unary(function="neg"):
            return Range(-given[0].high, -given[0].low)
        case Binary():
            return binary_range(op.function, *given)
        case Compare() if op.x.dtype.is_integer:
            return _truth(op.predicate, *given)
        case Select():
            condition, x, y = given
            return x if condition.low else _hull([x, y]) if condition.high else y
    return _ANYTHING


def binary_range(function: str, x: Range, y: Range) -> Range:
    if function in _MONOTONIC:
        return _corners(_MONOTONIC[function], x, y)
    if function in ("shl", "shr") and 0 <= y.low and y.high < 64:
        return _corners(operator.lshift if function == "shl" else operator.rshift, x, y)
    if function in ("truncdiv", "truncmod") and min(x.low, y.low) >= 0:
        function = FLOORING[function]
    if function == "floordiv" and y.low > 0:
        return _corners(operator.floordiv, x, y)
    if function == "ceildiv" and y.low > 0:
        return _corners(lambda left, right: -(-left // right), x, y)
    if function == "floordiv" and y.low == 0:  # Division by zero gives zero.
        return _hull([x, Range(0, 0)])
    if function == "mod" and y.low >= 0:
        return Range(0, max(y.high - 1, 0))
    if function == "and" and max(x.low, y.low) >= 0:
        return Range(0, min(side.high for side in (x, y) if side.low >= 0))
    if function in ("or", "xor") and min(x.low, y.low) >= 0:
        return Range(0, (1 << max(x.high, y.high).bit_length()) - 1)
    return _ANYTHING


def _corners(function: Callable[[int, int], int], x: Range, y: Range) -> Range:
    results = [function(left, right) for left in x for right in y]
    return Range(min(results), max(results))


def _truth(predicate: str, x: Range, y: Range) -> Range:
    if predicate in ("eq", "ne"):
        return Range(0, 1)
    return _corners(lambda left, right: int(getattr(operator, predicate)(left, right)), x, y)
