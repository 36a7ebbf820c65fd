"""Does float64 arithmetic in float32, wherever that gives the same bits.

A literal in a thread kernel is a float64, so `max(x, 0)` and `x * 0.5` widen a float32 `x`. On most
GPUs float64 is many times slower. Two kinds of value can do without it:

- One that a float32 holds exactly, such as `max(x, 0)`.
- One that is rounded to float32 after a single `+ - * /` or root of exact values. A float64 has
  more than twice the digits, and then rounding twice is known to equal rounding once.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.modes import Predicate, Rounding
from tilekit.ir.numerics import cast
from tilekit.ir.ops.arithmetic import (
    Binary,
    Cast,
    Compare,
    Constant,
    Fma,
    Select,
    Unary,
    constant_of,
)
from tilekit.ir.ops.control import AnyLoop, Block, Exit, If, Yield
from tilekit.ir.types import TileType, float32, float64
from tilekit.passes.analysis.liveness import Flow, remove_dead_code
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_EXACT = "abs ceil copysign floor max max_nan min min_nan neg rint trunc".split()
_ROUNDED_ONCE = ("add", "sub", "mul", "div", "sqrt")
_GREATEST_EXACT_INTEGER = 2**24
_MOST_DEPTH = 6
# Which way to round a constant to float32, so that comparing any float32 with it gives the same
# answer. For `x < constant` that is up: no float32 lies between the constant and the next one.
_BOUND_ROUNDING: dict[str, Rounding] = {"lt": "rp", "ge": "rp", "le": "rm", "gt": "rm"}
_MIRRORED: dict[str, Predicate] = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}

_FORCED = "a Python number makes this arithmetic float64; np.float32(...) would keep it in float32"


@kernel_pass(needs={Stage.SIMPLIFIED})
def narrow_floats(kernel: Kernel) -> None:
    if not any(x.dtype is float64 for op in kernel.body.walk() for x in op.operands):
        return
    doubles = _Doubles(kernel)
    forced = doubles.forced_by_literals()
    _retype(kernel, doubles.flow, doubles.exact())
    rewrite(kernel.body, _narrow_use)
    remove_dead_code(kernel)
    for op in kernel.body.walk():
        if op in forced and op.operands[0].dtype is float64:
            kernel.remark(op, _FORCED, is_loss=True)


class _Doubles:
    """The float64 values of a kernel, linked through the ops that never round, such as `max`."""

    def __init__(self, kernel: Kernel):
        self.kernel, self.flow = kernel, Flow(kernel.body)
        everything = [*self.flow.owner, *(x for op in self.flow.parent for x in op.results)]
        everything += (parameter.value for parameter in kernel.parameters)
        self.values = [value for value in everything if value.dtype is float64]
        self.dependents: defaultdict[Value, list[Value]] = defaultdict(list)
        self.origins = []
        for value in self.values:
            if not (sources := self._sources(value)):
                self.origins.append(value)
            for source in sources:
                self.dependents[source].append(value)

    def _sources(self, value: Value) -> Sequence[Value]:
        match value.producer:
            case Select(x=x, y=y):
                return x, y
            case Unary() | Binary() as op if op.function in _EXACT:
                return op.operands
        return self.flow.sources.get(value, ())

    def _with_dependents(self, values: Iterable[Value]) -> set[Value]:
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self.dependents[value]
        return found

    def exact(self) -> set[Value]:
        """The float64 values that a float32 can always hold exactly."""
        casts = [op for x in self.origins if isinstance(op := x.producer, Cast)]
        integers = [op for op in casts if not op.x.dtype.is_float]
        ranges = Ranges(self.kernel).operands if integers else {}
        small = {op for op in integers if max(map(abs, ranges[op][0])) <= _GREATEST_EXACT_INTEGER}
        inexact = (
            x
            for x in self.origins
            if not (_is_widened(x) or _is_exact_constant(x) or x.producer in small)
        )
        return set(self.values) - self._with_dependents(inexact)

    def forced_by_literals(self) -> set[Op]:
        """The ops that are float64 only because a constant has met a narrower float."""
        literals = self._with_dependents(x for x in self.origins if constant_of(x) is not None)
        widened = self._with_dependents(filter(_is_widened, self.origins))
        return {
            op
            for op in self.flow.parent
            if isinstance(op, Unary | Binary | Fma)
            and all(x in literals or x in widened for x in op.operands)
            and not literals.isdisjoint(op.operands)
            and not widened.isdisjoint(op.operands)
        }


def _is_widened(value: Value) -> bool:
    return isinstance(op := value.producer, Cast) and op.x.dtype.is_float


def _is_exact_constant(value: Value) -> bool:
    number = constant_of(value)
    return number is not None and (math.isnan(number) or cast(number, float32) == number)


def _retype(kernel: Kernel, flow: Flow, exact: set[Value]) -> None:
    """Make each of `exact` a float32, and widen it again for the users that need a float64."""
    for value in exact:
        value.type = TileType(float32)

    def repair(op: Op, builder: Builder) -> list[Value] | None:
        def fitted(values: Sequence[Value], targets: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(builder.cast(x, target.dtype) for x, target in zip(values, targets))

        match op:
            case Constant() if op.result in exact:
                op.type = op.result.type
            case Cast():
                op.dtype = op.result.dtype
            case If() | Block():
                op.types = tuple(result.type for result in op.results)
            case AnyLoop():
                op.initial = fitted(op.initial, op.carried)
            case Yield() | Exit() if op in flow.target:
                op.values = fitted(op.values, flow.target[op].merged)
            case _ if exact.isdisjoint(op.results):
                op.substitute({x: builder.cast(x, float64) for x in op.operands if x in exact})
        return None

    rewrite(kernel.body, repair)


def _narrow_use(op: Op, builder: Builder) -> list[Value] | None:
    result = None
    if isinstance(op, Compare) and op.x.dtype is float64:
        result = _compared(op, builder)
    elif isinstance(op, Cast) and op.x.dtype is op.dtype:
        result = op.x
    elif isinstance(op, Cast) and (op.x.dtype, op.dtype, op.rounding) == (float64, float32, None):
        result = _rounded(op.x, builder, _MOST_DEPTH)
    return None if result is None else [result]


def _is_exact(value: Value) -> bool:
    return _is_widened(value) or _is_exact_constant(value)


def _compared(op: Compare, builder: Builder) -> Value | None:
    predicate, x, y = op.predicate, op.x, op.y
    if not _is_exact(x):
        predicate, x, y = _MIRRORED.get(predicate, predicate), y, x
    if not _is_exact(x):
        return None
    if _is_exact(y):
        return builder.compare(predicate, builder.cast(x, float32), builder.cast(y, float32))
    if (bound := constant_of(y)) is None:
        return None
    if predicate in ("eq", "ne"):
        return builder.constant(predicate == "ne", op.result.dtype)
    nearest = cast(bound, float32, _BOUND_ROUNDING[predicate])
    return builder.compare(predicate, builder.cast(x, float32), nearest)


def _rounded(value: Value, builder: Builder, depth: int) -> Value | None:
    """`value` rounded to float32, if that needs no float64 arithmetic."""
    op = value.producer
    if _is_widened(value) or isinstance(op, Constant):
        return builder.cast(value, float32)
    if op is None or not depth or getattr(op, "rounding", None):
        return None
    doubles = [x for x in op.operands if x.dtype is float64]
    if not _commutes_with_rounding(op) and not (_rounds_once(op) and all(map(_is_exact, doubles))):
        return None
    singles = [single for x in doubles if (single := _rounded(x, builder, depth - 1))]
    if len(singles) < len(doubles):
        return None
    # Naming the rounding keeps `fastmath` from approximating.
    rounding: Rounding | None = "rn" if getattr(op, "function", None) in ("div", "sqrt") else None
    match op:
        case Unary():
            return builder.emit(Unary(op.function, singles[0], rounding))
        case Binary():
            return builder.emit(Binary(op.function, singles[0], singles[1], rounding))
        case Select():
            return builder.emit(Select(op.condition, singles[0], singles[1]))
    return builder.emit(Fma(singles[0], singles[1], singles[2]))


def _commutes_with_rounding(op: Op) -> bool:
    """Whether rounding the operands to float32 gives the same as rounding the result."""
    match op:
        case Select() | Unary(function="abs" | "neg"):
            return True
        case Binary(function="min" | "max" | "min_nan" | "max_nan"):
            # Rounding could make both operands zero, and the sign of min(0.0, -0.0) is unspecified.
            # A constant that stays nonzero rules that out.
            return any(cast(constant_of(x) or 0.0, float32) for x in op.operands)
    return False


def _rounds_once(op: Op) -> bool:
    if isinstance(op, Fma):  # A power of two adds no digits, which leaves a single addition.
        return any(abs(math.frexp(constant_of(x) or 0)[0]) == 0.5 for x in (op.x, op.y))
    return isinstance(op, Unary | Binary) and op.function in _ROUNDED_ONCE
