"""Constants and shape changes. The layouts already agree, so no data moves."""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import i32
from tilekit.codegen.rules.casts import literal
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Assume, Constant, Iota
from tilekit.ir.ops.tiles import Broadcast, Permute, Reshape
from tilekit.layout.linear import LinearMap


@lowers(Constant)
def lower_constant(op: Constant, emit: Emitter) -> Fragment:
    return dict.fromkeys(emit.keys(op.result), literal(op.value, op.type.dtype))


@lowers(Iota)
def lower_iota(op: Iota, emit: Emitter) -> Fragment:
    first = emit.evaluate(op.result.layout.threads) if op.size > 1 else i32(0)
    return {key: emit.code.binary("or", first, key) for key in emit.keys(op.result)}


@lowers(Assume)
@lowers(Reshape)
def lower_unchanged(op: Assume | Reshape, emit: Emitter) -> Fragment:
    return emit.fragments[op.x]


@lowers(Permute)
def lower_permute(op: Permute, emit: Emitter) -> Fragment:
    return _renamed(op.x, op.result, LinearMap.permutation(op.x.shape, op.axes), emit)


@lowers(Broadcast)
def lower_broadcast(op: Broadcast, emit: Emitter) -> Fragment:
    return _renamed(op.x, op.result, LinearMap.projection(op.shape, op.x.shape), emit)


def _renamed(x: Value, result: Value, indices: LinearMap, emit: Emitter) -> Fragment:
    source = emit.fragments[x]
    if len(source) == 1:
        return dict.fromkeys(emit.keys(result), source[0])
    sources = result.layout.registers.then(indices).table()
    return {key: source[old] for key, old in zip(emit.keys(result), sources)}
