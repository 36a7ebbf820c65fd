"""Lowers a recursion to an LLVM function, which also takes the outside values that it uses."""

from __future__ import annotations

from typing import NamedTuple

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Reg, register_type, struct_type
from tilekit.codegen.rules.control import Merge
from tilekit.ir.core import Value
from tilekit.ir.ops.control import Block, Exit
from tilekit.ir.ops.recursion import Recurse, Recursive, RecursiveCall


class _Callee(NamedTuple):
    symbol: str
    captured: list[Value]


@lowers(Recursive)
def lower_recursive(op: Recursive, emit: Emitter) -> list[Fragment]:
    callees = dict(emit.state.get(Recursive, {}))  # By label: this function and those around it.
    used = [value for inner in op.body.walk() for value in inner.operands]
    used += (value for outer in callees.values() for value in outer.captured)
    captured = [value for value in dict.fromkeys(used) if value in emit.fragments]
    callees[op.label] = callee = _Callee(emit.code.fresh("tilekit_recursive"), captured)
    _define(op, callees, emit)
    return _call(op, callee, emit)


@lowers(Recurse)
def lower_recurse(op: Recurse, emit: Emitter) -> list[Fragment]:
    return _call(op, emit.state[Recursive][op.label], emit)


def _call(op: RecursiveCall, callee: _Callee, emit: Emitter) -> list[Fragment]:
    types = _result_types(op)
    arguments = ", ".join(str(emit.scalar(value)) for value in (*op.arguments, *callee.captured))
    call = f"call {struct_type(types)} @{callee.symbol}({arguments})"
    return [{0: x} for x in emit.code.fields(emit.code.effect(struct_type(types), call), types)]


def _result_types(op: RecursiveCall) -> list[str]:
    return [register_type(type.dtype) for type in op.types]


def _define(op: Recursive, callees: dict[int, _Callee], outer: Emitter) -> None:
    code, (symbol, captured) = outer.code, callees[op.label]
    values = [*op.body.arguments, *captured]
    parameters = [Reg(register_type(x.dtype), code.fresh("%argument")) for x in values]
    head = f"{struct_type(_result_types(op))} @{symbol}({', '.join(map(str, parameters))})"
    with outer.target.other_function(f"define internal {head} convergent nounwind", symbol):
        emit = Emitter(outer.target)
        emit.state[Recursive] = callees
        emit.bind(values, [{0: parameter} for parameter in parameters])
        # An exit from the function skips all of its callers, so it ends the thread on the spot.
        stop = code.fresh("stop")
        for exit in op.body.find(Exit):
            emit.state[Block, exit.label] = Merge(emit, ()), stop
        results = emit.inline(op.body, [emit.fragments[x] for x in op.body.arguments])
        code.do(f"ret {code.struct([fragment[0] for fragment in results])}")
        code.begin(stop)
        emit.target.simt.exit_thread()
        code.do("unreachable")
