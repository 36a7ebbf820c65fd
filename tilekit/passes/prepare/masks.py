"""Skips a mask in the iterations where it holds everywhere.

Attention masks its scores in every step, though only the steps at the diagonal or at a ragged end
need it. A mask that compares `arange` expressions holds everywhere if it holds at its worst
corner, and that takes a few scalar instructions to find out.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.modes import Predicate
from tilekit.ir.ops.arithmetic import (
    Binary,
    Compare,
    Constant,
    Fma,
    Iota,
    Select,
    Unary,
    constant_of,
)
from tilekit.ir.ops.control import If, Yield
from tilekit.ir.ops.tiles import Broadcast, Rearrangement, Reshape
from tilekit.ir.types import int32, int64
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Flow, remove_dead_code
from tilekit.passes.analysis.operands import follows_product
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_OPPOSITES: dict[str, Predicate] = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


class _Opaque(Exception):
    """A mask is not made of comparisons between linear functions of the position."""


class _Mask(NamedTuple):
    """A `Select` that leaves the scores unchanged wherever its condition equals `neutral`."""

    select: Select
    neutral: bool
    bias: Value | None = None  # For a mask that is added to the scores, the operand that is added.


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.UNITS})
def guard_masks(kernel: Kernel) -> None:
    """Put each mask on a product's result, inside a loop, under a branch that can skip it."""
    flow = Flow(kernel.body)
    facts = Facts(kernel, flow)

    def guard(op: Op, builder: Builder) -> tuple[Value, ...] | None:
        if not flow.loops(op) or isinstance(flow.parent[op], If) or not (mask := _mask_of(op)):
            return None
        try:
            everywhere = _Corners(builder, facts).everywhere(mask.select.condition, mask.neutral)
        except _Opaque:
            return None
        masked = op.clone({})
        with builder.region() as unmasked:
            builder.add(Yield((_without_mask(op, mask, builder),)))
        otherwise = Region(ops=[masked, Yield(masked.results)])
        kernel.remark(op, "this mask is skipped wherever it holds for the whole tile")
        return builder.add(If(everywhere, unmasked, otherwise, (op.result.type,))).results

    rewrite(kernel.body, guard)
    remove_dead_code(kernel)


def _mask_of(op: Op) -> _Mask | None:
    """The mask in `where(mask, scores, ...)`, `scores + where(mask, 0, ...)` or their mirrors."""
    match op:
        case Select() if follows_product(op.x) or follows_product(op.y):
            return _Mask(op, neutral=follows_product(op.x))
        case Binary(function="add") if follows_product(op.x):
            return _additive_mask(op.y)
        case Binary(function="add") if follows_product(op.y):
            return _additive_mask(op.x)
        case Fma() if follows_product(op.x) or follows_product(op.y):
            return _additive_mask(op.z)
    return None


def _additive_mask(bias: Value) -> _Mask | None:
    select = bias.producer
    while isinstance(select, Rearrangement):
        select = select.x.producer
    if not isinstance(select, Select) or 0 not in (constant_of(select.x), constant_of(select.y)):
        return None
    return _Mask(select, neutral=constant_of(select.x) == 0, bias=bias)


def _without_mask(op: Op, mask: _Mask, builder: Builder) -> Value:
    chosen = mask.select.x if mask.neutral else mask.select.y
    if mask.bias is None:
        return chosen
    zero = builder.emit(Broadcast(_first(chosen, builder), mask.bias.shape))
    return builder.add(op.clone({mask.bias: zero})).result


class _Corners:
    """Emits scalar code that tests a whole mask by testing its worst corner."""

    def __init__(self, builder: Builder, facts: Facts):
        self.builder, self.facts = builder, facts

    def everywhere(self, mask: Value, truth: bool) -> Value:
        """A scalar that is true only if every element of `mask` equals `truth`."""
        op, builder = mask.producer, self.builder
        if mask.type.size == 1 or isinstance(op, Constant):
            first = _first(mask, builder)
            return first if truth else builder.emit(Unary("not", first))
        match op:
            case Rearrangement():
                return self.everywhere(op.x, truth)
            case Unary(function="not"):
                return self.everywhere(op.x, not truth)
            case Binary(function="and" | "or"):
                needs_both = (op.function == "and") == truth
                x, y = (self.everywhere(side, truth) for side in (op.x, op.y))
                return builder.binary("and" if needs_both else "or", x, y)
            case Compare(predicate="lt" | "le" | "gt" | "ge") if op.x.dtype is int32:
                predicate = op.predicate if truth else _OPPOSITES[op.predicate]
                low, high = (op.x, op.y) if predicate in ("lt", "le") else (op.y, op.x)
                return self._ordered(low, high, "lt" if predicate in ("lt", "gt") else "le")
        raise _Opaque

    def _ordered(self, low: Value, high: Value, predicate: Predicate) -> Value:
        """A scalar that is true only if `low < high`, or `<=`, holds for every element."""
        builder, checks = self.builder, list[Value]()
        low_first, high_first = (self._checked_first(side, checks) for side in (low, high))
        gain = sum(max(a - b, 0) for a, b in zip(self._steps(low), self._steps(high)))
        holds = builder.compare(predicate, builder.binary("add", low_first, gain), high_first)
        for check in checks:
            holds = builder.binary("and", holds, check)
        return holds

    def _steps(self, tile: Value) -> list[int]:
        steps = [step for step in self.facts[tile].steps if step is not None]
        if len(steps) < len(self.facts[tile].steps):
            raise _Opaque
        return steps

    def _checked_first(self, tile: Value, checks: list[Value]) -> Value:
        """The first element, as an int64. Adds the checks that no other element has wrapped."""
        builder, steps, (least, greatest) = self.builder, self._steps(tile), int32.bounds
        rise, fall = sum(max(step, 0) for step in steps), sum(min(step, 0) for step in steps)
        if max(rise, -fall) > greatest:
            raise _Opaque
        first = builder.cast(_first(tile, builder), int64)
        if rise:
            checks.append(builder.compare("le", first, greatest - rise))
        if fall:
            checks.append(builder.compare("ge", first, least - fall))
        return first


def _first(tile: Value, builder: Builder) -> Value:
    """The element with index 0, as a scalar."""
    if tile.type.size == 1:
        return builder.emit(Reshape(tile, ()))
    match op := tile.producer:
        case Constant():
            return builder.constant(op.value, tile.dtype)
        case Iota():
            return builder.constant(0, tile.dtype)
        case Rearrangement():
            return _first(op.x, builder)
        case Binary():
            return builder.binary(op.function, _first(op.x, builder), _first(op.y, builder))
    raise _Opaque
