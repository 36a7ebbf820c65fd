"""Lowers elementwise arithmetic, comparisons and selection."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from tilekit.codegen.elementwise import floats, integers
from tilekit.codegen.elementwise.conversions import literal
from tilekit.codegen.emitter import ALL_LANES, Emitter, Fragment, lowers, lowers_elementwise
from tilekit.codegen.llvm import Reg
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Binary, Compare, Fma, LibraryCall, Select, Unary, constant_of
from tilekit.ir.ops.hardware import Rescale
from tilekit.ir.types import DType, float32

# What `fastmath` approximates in float32, with subnormals flushed.
_APPROXIMATED = "div sqrt rsqrt exp exp2 log log2 log10 sin cos tan tanh pow".split()


def _compute(
    emit: Emitter,
    function: str,
    dtype: DType,
    operands: Sequence[Fragment],
    rounding: str | None,
    flush: bool,
) -> Fragment:
    """Compute each distinct element once, in the order of the keys, so that neighbours pair up."""
    elements = {key: tuple(operand[key] for operand in operands) for key in sorted(operands[0])}
    distinct = list(dict.fromkeys(elements.values()))
    if dtype.is_float:
        may_approximate = emit.kernel.options.fastmath and dtype is float32 and rounding is None
        if may_approximate and function in _APPROXIMATED:
            rounding, flush = "approx", True
        computed = floats.compute(emit.target.math, function, dtype, distinct, rounding, flush)
    else:
        computed = integers.compute_all(emit.code, function, dtype, distinct)
    results = dict(zip(distinct, computed))
    return {key: results[element] for key, element in elements.items()}


@lowers(Unary)
def lower_unary(op: Unary, emit: Emitter) -> Fragment:
    return _compute(emit, op.function, op.x.dtype, [emit.fragments[op.x]], op.rounding, op.flush)


@lowers(Binary)
def lower_binary(op: Binary, emit: Emitter) -> Fragment:
    function: str = op.function  # Or one of `SMALL_POWERS`, which the IR does not have.
    dtype = op.x.dtype
    x, y = emit.fragments[op.x], emit.fragments[op.y]
    operands = [x, y]
    if dtype.is_float and (number := constant_of(op.y)) is not None:
        if function == "pow" and number in floats.SMALL_POWERS:
            function, operands = floats.SMALL_POWERS[int(number)], [x]
        elif function == "div" and _has_exact_reciprocal(number, dtype):
            function, operands = "mul", [x, dict.fromkeys(x, literal(1 / number, dtype))]
    return _compute(emit, function, dtype, operands, op.rounding, op.flush)


def _has_exact_reciprocal(number: float, dtype: DType) -> bool:
    fraction, exponent = math.frexp(abs(number))
    # The bound keeps the number and its reciprocal normal, since `flush` zeroes subnormals.
    return fraction == 0.5 and abs(exponent) < 126 and represent(1 / number, dtype) == 1 / number


@lowers(Rescale)
def lower_rescale(op: Rescale, emit: Emitter) -> Fragment:
    code, x, factors = emit.code, emit.fragments[op.x], emit.fragments[op.factor]
    one = literal(1, op.x.dtype)
    changes = (
        emit.target.math.compare("une", each, one) for each in dict.fromkeys(factors.values())
    )
    lanes = emit.target.simt.ballot(ALL_LANES, reduce(partial(code.binary, "or"), changes))
    result = {key: code.variable(element) for key, element in x.items()}
    with code.when(code.icmp("ne", lanes, 0)):
        emit.target.threads.warp_barrier(ALL_LANES)  # So that LLVM keeps the branch.
        for key, product in _compute(emit, "mul", op.x.dtype, [x, factors], None, False).items():
            result[key].set(product)
    return {key: variable.get() for key, variable in result.items()}


@lowers(Fma)
def lower_fma(op: Fma, emit: Emitter) -> Fragment:
    operands = [emit.fragments[operand] for operand in op.operands]
    return _compute(emit, "fma", op.x.dtype, operands, op.rounding, op.flush)


@lowers(LibraryCall)
def lower_library_call(op: LibraryCall, emit: Emitter) -> Fragment:
    operands = [emit.fragments[operand] for operand in op.arguments]
    elements = {key: tuple(operand[key] for operand in operands) for key in operands[0]}
    results = emit.target.math.libdevice(op.function, list(elements.values()))
    return {key: each[op.position] for key, each in zip(elements, results)}


@lowers_elementwise(Compare)
def lower_compare(op: Compare, emit: Emitter, x: Reg, y: Reg) -> Reg:
    dtype, predicate = op.x.dtype, op.predicate
    if dtype.is_float:
        (x,), (y,) = (floats.comparable(emit.target.math, [side], dtype) for side in (x, y))
        return emit.target.math.compare("une" if predicate == "ne" else f"o{predicate}", x, y)
    if predicate not in ("eq", "ne"):
        return emit.code.icmp(("s" if dtype.is_signed else "u") + predicate, x, y)
    return emit.code.icmp(predicate, x, y)


@lowers_elementwise(Select)
def lower_select(op: Select, emit: Emitter, condition: Reg, x: Reg, y: Reg) -> Reg:
    return emit.code.select(condition, x, y)
