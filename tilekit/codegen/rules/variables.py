"""Lowers device variables to globals of the module, which the runtime fills in."""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Reg, register_type
from tilekit.ir.ops.variables import VARIABLE_ALIGNMENT, VariableAddress


@lowers(VariableAddress)
def lower_variable_address(op: VariableAddress, emit: Emitter) -> Fragment:
    code, pointer = emit.code, register_type(op.result.dtype)
    is_constant = op.space == "constant"
    contents = f"[{op.size} x i8]" if is_constant else pointer
    storage = f"externally_initialized global {contents} zeroinitializer"
    space = pointer.removeprefix("ptr ")
    code.module.define(op.symbol, f"@{op.symbol} = {space} {storage}, align {VARIABLE_ALIGNMENT}")
    symbol = Reg(pointer, f"@{op.symbol}")
    if is_constant:
        return {0: symbol}
    alignment = VARIABLE_ALIGNMENT if op.space == "global" else 1
    facts = f"!invariant.load !{{}}, !align !{{i64 {alignment}}}"
    return {0: code.pure(pointer, f"load {pointer}, {symbol}, align 8, {facts}")}
