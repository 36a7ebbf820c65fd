"""Shortens the steps of a running softmax, where its work cannot hide under the products.

    decay = exp(old_max - max(old_max, ...))
    row_sum = row_sum * decay + sum(weights, axis=1)
    total = mma(weights, values, total * decay)

The four lanes that share a row can each keep a sum of their own, until the loop ends. So can the
warps that share one in decoding, which spares them a barrier. And once the maxima have settled,
`decay` is mostly 1, so a very wide `total` is worth a test that skips it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.arch import WARPGROUP
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import Binary, Fma, Unary, constant_of, sole_binary
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.hardware import Product, Rescale
from tilekit.ir.ops.tiles import Broadcast, Reduce, Reshape
from tilekit.ir.types import float32
from tilekit.layout.linear import axis_bits
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.operands import follows_product
from tilekit.passes.analysis.rewriting import Structure, carry_too, replace_uses, rewrite, yield_too
from tilekit.passes.contracts import Stage, kernel_pass

_LEAST_REGISTERS = 128  # Of a thread's part of a wide `total`.
_MOST_SUMS = 16  # That a thread keeps, if it has one for each score.
_MOST_COLUMNS = 224  # Of the scores and `total` together.
_LANES, _NEIGHBOURS = 4, 2  # In a product's result, the lanes of a row take turns of two columns.


@kernel_pass(needs={Stage.UNITS}, before={Stage.WAITS})
def shorten_softmax_steps(kernel: Kernel, consumers: int) -> None:
    """`consumers` is the number of threads that run the products."""

    def shorten(loop: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(loop, For) or not (decays := _decays(loop)):
            return None
        widest = max(op.x.type.size for op in decays.values())
        if widest >= _LEAST_REGISTERS * consumers:
            for old, new in decays.items():
                new.location, loop.body.ops[loop.body.ops.index(old)] = old.location, new
                replace_uses(loop.body, {old.result: new.result})
        elif not _gains_by_lane(loop, consumers):
            return None
        return _with_partial_sums(loop, builder, by_lane=True)

    if any(map(_decays, kernel.body.find(For))):
        rewrite(kernel.body, shorten)
        remove_dead_code(kernel)


@kernel_pass(needs={Stage.UNITS}, before={Stage.LAYOUTS})
def defer_row_sums(kernel: Kernel, threads: int) -> None:
    """Keep a sum for each score, where there are so few rows that each is shared between warps."""

    def defer(loop: Op, builder: Builder) -> Sequence[Value] | None:
        if not (isinstance(loop, For) and (products := loop.body.find(Product))):
            return None
        scores, warps = products[0].type, set(products[0].layout.warps)
        if scores.size > _MOST_SUMS * threads or warps.isdisjoint(axis_bits(scores.shape, -1)):
            return None
        return _with_partial_sums(loop, builder, by_lane=False)

    rewrite(kernel.body, defer)
    remove_dead_code(kernel)


def _gains_by_lane(loop: For, consumers: int) -> bool:
    """Only three warpgroups do, given the registers. Fewer hide the sum in a rotated loop."""
    columns = sum(op.extents[1] for op in loop.body.find(Product))
    return consumers > 2 * WARPGROUP and columns <= _MOST_COLUMNS


def _source(x: Value) -> Value:
    return _source(x.producer.x) if isinstance(x.producer, Reshape | Broadcast) else x


def _is_decay(x: Value) -> bool:
    """Whether `x` is `exp(old - max(old, new))`, which is never above 1."""
    match _source(x).producer:
        case Unary(function="exp" | "exp2", x=Value(producer=Binary(function="sub") as gap)):
            peak = gap.y.producer
            if isinstance(peak, Binary) and peak.function in ("max", "max_nan"):
                return gap.x in peak.operands
    return False


def _is_plain(op: Binary | Fma) -> bool:
    return op.result.dtype is float32 and not op.flush and op.rounding is None


def _decays(loop: For) -> dict[Op, Rescale]:
    """Each `total * decay` that a wgmma of the loop adds to, and the op to take its place."""
    found: dict[Op, Rescale] = {}
    for product in loop.body.ops:
        if not (isinstance(product, Product) and product.is_asynchronous and product.accumulator):
            continue
        match product.accumulator.producer:
            case Binary(function="mul") as op if _is_plain(op) and op in loop.body.ops:
                total, decay = (op.y, op.x) if _is_decay(op.x) else (op.x, op.y)
                if _is_decay(decay) and isinstance(decay.producer, Broadcast):
                    found[op] = Rescale(total, decay)
    return found


def _with_partial_sums(loop: For, builder: Builder, by_lane: bool) -> Sequence[Value] | None:
    """Add the loop, made to carry a `row_sum` for each lane, or else for each column of weights.

    Gives None if it has no such sum.
    """
    users, last = Structure(loop.body).users, loop.body.ops[-1]
    if not isinstance(last, Yield) or any(op.jumps for op in loop.body.walk()):
        return None
    for position, (old, new) in enumerate(zip(loop.carried, last.values)):
        step = new.producer
        if not (isinstance(step, Fma) and _is_plain(step) and users[old] == [step]):
            continue
        decay, summing = step.y if step.x is old else step.x, _source(step.z).producer
        is_alone = users[new] == [last] and last.values.count(new) == 1
        if is_alone and _is_decay(decay) and _sums_rows(summing, old):
            assert isinstance(summing, Reduce)
            if (start := constant_of(loop.initial[position])) in (0, 1):
                results = list(loop.results)
                results[position] = _carry_parts(
                    loop, step, summing, decay, start, by_lane, builder
                )
                return [*results, loop.results[-1]]
    return None


def _sums_rows(op: Op | None, sums: Value) -> bool:
    match op:
        case Reduce(inputs=(Value(shape=(rows, columns)) as x,), axis=1):
            adding = sole_binary(op.combine)
            is_sum = adding is not None and adding.function == "add" and _is_plain(adding)
            has_shape = sums.shape in ((rows,), (rows, 1)) and columns >= _LANES * _NEIGHBOURS
            return is_sum and has_shape and follows_product(x)
    return False


def _carry_parts(
    loop: For,
    step: Fma,
    summing: Reduce,
    decay: Value,
    start: float,
    by_lane: bool,
    builder: Builder,
) -> Value:
    def summed(x: Value, axis: int, builder: Builder) -> Value:
        return builder.emit(Reduce((x,), axis, summing.combine.clone({})))

    (weights,), body = summing.inputs, Builder(location=step.location)
    rows, columns = weights.shape
    shape, addends = (rows, _LANES if by_lane else columns), weights
    (sums,), (final,) = carry_too(loop, (builder.constant(start / shape[1], float32, shape),))
    if by_lane:
        grouped = Reshape(weights, (rows, columns // (_LANES * _NEIGHBOURS), _LANES, _NEIGHBOURS))
        addends = body.emit(Reshape(summed(summed(body.emit(grouped), 1, body), 3, body), shape))
    factors = body.emit(Broadcast(body.emit(Reshape(decay, (rows, 1))), shape))
    yield_too(loop, (body.emit(Fma(sums, factors, addends)),))
    at = loop.body.ops.index(step)
    loop.body.ops[at:at] = body.ops
    builder.add(loop)
    return builder.emit(Reshape(summed(final, 1, builder), step.result.shape))
