"""Does 64-bit integer arithmetic in 32 bits, wherever that gives the same result.

The thread language computes indices in int64, of which a GPU needs two or more instructions for
each operation. LLVM narrows only what it can see is small, and it cannot see that an index is
inside its array.
"""

from __future__ import annotations

import functools
import math

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Parameter, Value
from tilekit.ir.ops.arithmetic import Binary, Cast, Compare, Constant, Select, constant_of
from tilekit.ir.ops.control import For
from tilekit.ir.ops.thread_memory import SMALL_ARRAY, ElementAccess
from tilekit.ir.ops.threads import ExactBinary, RisingFor
from tilekit.ir.ops.variables import VariableAddress
from tilekit.ir.types import TileType, int32, int64, uint32, uint64
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.ranges import Range, Ranges, binary_range
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_GREATEST = int32.bounds[1]
_LARGEST_SHIFT = 2**20  # Bounds an address's constant part, so that the rest still fits int32.
_MOST_UNROLLED_OPS = 1024
_SMALL_RESULTS = ("and", "or", "xor", "min", "max", "shr")  # Small operands give a small result.


@kernel_pass(gives={Stage.NARROW_INTEGERS})
def narrow_integers(kernel: Kernel) -> None:
    rewrite(kernel.body, _Narrower(kernel).narrow)
    remove_dead_code(kernel)


def _is_wide(value: Value) -> bool:
    return value.dtype in (int64, uint64)


def _are_small(*ranges: Range) -> bool:
    return all(each.fits(int32) for each in ranges)


class _Narrower:
    def __init__(self, kernel: Kernel):
        self.ranges = Ranges(kernel)
        # The dispatcher gives int64 extents to any array that is not within `SMALL_ARRAY`.
        wide = (parameter.name for parameter in kernel.parameters if _is_wide(parameter.value))
        huge = {name.rpartition(".shape")[0] for name in wide}  # "x.shape0" is an extent of "x".
        aliasing = Aliasing(kernel)

        def is_huge(root: Parameter) -> bool:
            variable = root.value.producer
            if isinstance(variable, VariableAddress):
                return variable.size > SMALL_ARRAY
            return root.name in huge

        self.in_small_arrays = {
            op
            for op in kernel.body.find(ElementAccess)
            if not any(map(is_huge, aliasing.roots(op.base)))
        }

    def narrow(self, op: Op, builder: Builder) -> list[Value] | None:
        given = self.ranges.operands[op]
        result = None
        match op:
            case Compare() if op.x.dtype.is_integer:
                result = _compare(op, given, self.ranges.of(op.result), builder)
            case Select() if given[0].low == given[0].high:
                result = op.x if given[0].low else op.y
            case Binary() if _is_wide(op.x):
                result = _binary(op, given[0], given[1], builder)
            case Cast() if _is_wide(op.x) and op.dtype.is_float and _are_small(*given):
                result = builder.emit(Cast(builder.cast(op.x, int32), op.dtype, op.rounding))
            case For() if _is_wide(op.index):
                return _loop(op, given, builder)
            case ElementAccess() if op in self.in_small_arrays:
                _address_in_32_bits(op, given[1 : 1 + len(op.indices)], builder)
        return None if result is None else [result]


def _compare(op: Compare, given: list[Range], truth: Range, builder: Builder) -> Value | None:
    if truth.low == truth.high:
        return builder.constant(bool(truth.low), op.result.dtype)
    if _is_wide(op.x) and _are_small(*given):
        return builder.compare(op.predicate, *(builder.cast(x, int32) for x in op.operands))
    return None


def _binary(op: Binary, x: Range, y: Range, builder: Builder) -> Value | None:
    function, exact = op.function, binary_range(op.function, x, y)
    is_small = _are_small(x, y, exact) and exact.fits(op.x.dtype)
    if function in ("add", "sub", "mul"):
        if not exact.fits(op.x.dtype) or not exact.fits(int64):
            return None
        dtype = int32 if is_small else int64
        result = builder.emit(ExactBinary(function, *(builder.cast(v, dtype) for v in op.operands)))
    elif function in ("floordiv", "mod") and min(x.low, y.low) >= 0:
        dtype = uint32 if is_small else uint64  # Unsigned division needs no fixing of signs.
        result = builder.binary(function, *(builder.cast(v, dtype) for v in op.operands))
    elif is_small and function in (*_SMALL_RESULTS, "floordiv", "mod", "shl"):
        result = builder.binary(function, *(builder.cast(v, int32) for v in op.operands))
    else:
        return None
    return builder.cast(result, op.x.dtype)


def _loop(loop: For, given: list[Range], builder: Builder) -> list[Value] | None:
    """Narrow the index in place, and give the results of a `RisingFor` if one can take over."""
    start, stop, step, *_ = given
    is_rising = step.low > 0
    if _are_small(start, stop, step) or (is_rising and start.low >= 0 and _are_small(stop)):
        _count_in_32_bits(loop, start, step, builder)
    signed = Range(0, stop.high + step.high).fits(loop.index.dtype)
    if not is_rising or not (signed or start.low >= 0):
        return None
    rising = RisingFor(loop.start, loop.stop, loop.step, loop.initial, loop.body, signed)
    rising.unrolled = _instructions(rising, unrolled=True) <= _MOST_UNROLLED_OPS
    return list(builder.add(rising).results)


def _count_in_32_bits(loop: For, start: Range, step: Range, builder: Builder) -> None:
    def narrowed(bound: Value, known: Range) -> Value:
        """Clamp to int32. A larger start or step ends the loop just as the greatest int32 does."""
        small = bound if _are_small(known) else builder.binary("min", bound, _GREATEST)
        return builder.cast(small, int32)

    loop.start, loop.step = narrowed(loop.start, start), narrowed(loop.step, step)
    loop.stop = builder.cast(loop.stop, int32)
    # The old index becomes the result of a cast, so that its users need not change.
    wide_index, loop.body.arguments[0] = loop.index, Value(TileType(int32))
    widening = Cast(loop.index, wide_index.dtype)
    widening.results, wide_index.producer = (wide_index,), widening
    loop.body.ops.insert(0, widening)


def _instructions(op: Op, unrolled: bool = False) -> float:
    """About how many instructions `op` takes. Index arithmetic mostly folds away."""
    if op.pure:
        return float(op.results[0].dtype.is_float and not isinstance(op, Constant))
    size = 1 + sum(_instructions(inner) for region in op.regions for inner in region.ops)
    if isinstance(op, RisingFor) and (unrolled or op.unrolled):
        start, stop, step = (constant_of(bound) for bound in (op.start, op.stop, op.step))
        if start is None or stop is None or step is None:
            return math.inf
        return size * (stop - start) / step
    return size


def _address_in_32_bits(op: ElementAccess, indices: list[Range], builder: Builder) -> None:
    """Add up the axes in one int32 offset, which cannot overflow since the element exists.

    An axis with a constant stride and an index of unknown size stays as it is. Truncating that
    index would hide from LLVM that `x[i]` and `x[i + 1]` are a constant distance apart.
    """
    terms, wide_axes, shift = [], [], 0
    for index, stride, known in zip(op.indices, op.strides, indices):
        step = constant_of(stride)
        if step is not None and not _are_small(known):
            wide_axes.append((index, stride))
            continue
        variable, constant = _split_constant(index)
        if step is not None and abs(shift + constant * step) < _LARGEST_SHIFT:
            index, shift = variable, shift + constant * int(step)
        factors = builder.cast(index, int32), builder.cast(stride, int32)
        terms.append(builder.emit(ExactBinary("mul", *factors)))
    if terms:
        offset = functools.reduce(lambda x, y: builder.emit(ExactBinary("add", x, y)), terms)
        one, last = builder.constant(1, int64), builder.constant(shift, int64)
        op.indices, op.strides = zip((builder.cast(offset, int64), one), *wide_axes, (last, one))


def _split_constant(index: Value) -> tuple[Value, int]:
    """Split `i + c` into `i` and `c`, so that `x[i - 1]` and `x[i + 1]` share one address."""
    match index.producer:
        case Cast(x=Value(producer=ExactBinary(function="add" | "sub") as sum)):
            if sum.x.dtype is int32 and (constant := constant_of(sum.y)) is not None:
                return sum.x, int(constant if sum.function == "add" else -constant)
    return index, 0
