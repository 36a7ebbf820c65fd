"""Traces where a uint64 comes from, which decides its result dtype beside a literal.

Beside a literal that is not negative, uint64 data stays unsigned. But arithmetic on narrower
unsigned numbers gives uint64 too, and so does a variable that starts as `0` and is given a uint64.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Binary, Cast, Constant, Select, Unary, constant_of
from tilekit.ir.ops.control import Block, For, If
from tilekit.ir.types import float64, int64, uint64
from tilekit.simt.numbers.scalars import Scalar

_MOST_STEPS = 256


def fits_int64(result: Value) -> bool:
    """Whether a uint64 is computed from narrower numbers, or has been cut down to fewer bits."""
    if isinstance(result.producer, Cast | Constant):  # The user asked for a uint64.
        return False
    pending, seen = [result], {result}
    while pending and len(seen) < _MOST_STEPS:
        value = pending.pop()
        if (sources := _fits_if(value)) is None:
            return False
        if value.producer and value.producer.regions:  # A loop's variables are among the sources.
            inner = [region for op in value.producer.walk() for region in op.regions]
            seen.update(argument for region in inner for argument in region.arguments)
        pending += (x for x in sources if x.dtype is uint64 and x not in seen)
        seen.update(sources)
    return not pending


def _fits_if(value: Value) -> Sequence[Value] | None:
    """The values that must fit an int64 for this one to fit, or None if it may not fit anyway."""
    match value.producer:
        case Constant(value=number) if number <= int64.bounds[1]:
            return ()
        case Cast(x=source) if source.dtype.bitwidth < 64:
            return ()
        case Unary(function="popc" | "clz" | "ffs"):
            return ()
        case Binary(function="shr", y=count) if constant_of(count):
            return ()
        case Binary(function="mod", y=divisor):
            return [divisor]
        case Binary(function="and", x=x, y=y):
            masks = [each for each in (x, y) if isinstance(each.producer, Constant | Cast)]
            return masks[-1:] or [x, y]
        case Binary() | Select() as op:
            return op.operands
        case If() | Block() | For() as op:
            passing = (inner for inner in op.walk() if inner.regions or inner.terminator)
            return [x for inner in passing for x in inner.operands]
    return None


class LoopStart(Scalar):
    """A literal that is not negative, as the first value of a variable that a loop carries."""

    def rebuild(self, values: Sequence[Value]) -> Any:
        return Scalar(*values)


def may_be_unsigned(values: Sequence[object]) -> bool:
    """Whether a loop has made a literal float64, perhaps only because it met a uint64 as an int64.

    The loop is then typed again from a uint64. If the variable is a true float, it widens again.
    """
    match values:
        case [LoopStart(), Scalar(value=later)] if later.dtype is float64 and later.producer:
            op = later.producer
            nearby = [*op.walk(), *(x.producer for x in op.operands)]
            return any(isinstance(each, Cast) and each.x.dtype is uint64 for each in nearby)
    return False
