"""Lowers calls of linked functions, by the C calling convention, and inline PTX."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.codegen.emitter import Emitter, lowers_elementwise
from tilekit.codegen.llvm import FALSE, TRUE, Reg, register_type
from tilekit.codegen.rules.casts import literal
from tilekit.errors import TileTypeError
from tilekit.ir.ops.foreign import Call, ForeignOp, InlinePtx, PureCall, PureInlinePtx
from tilekit.ir.types import DType, bfloat16


def _once(op: ForeignOp, emit: Emitter, registers: Sequence[Reg], run: Callable[[], Reg]) -> Reg:
    """Emit `run` so that, if it has side effects, only one holder of each element executes it."""
    owner = TRUE if op.pure else emit.is_owner(op.result.layout)
    if op.mask:
        owner = emit.code.and_(owner, registers[-1])
    if owner == TRUE:
        return run()
    result = emit.code.variable(literal(0, op.result.dtype))
    with emit.code.when(owner):
        result.set(run())
    return result.get()


@lowers_elementwise(Call)
@lowers_elementwise(PureCall)
def lower_call(op: Call, emit: Emitter, *registers: Reg) -> Reg:
    code, dtypes = emit.code, [argument.dtype for argument in op.arguments]
    returned = "void" if op.dtype is None else f"{_extension(op.dtype)}{_c_type(op.dtype)}"
    parameters = [f"{_c_type(dtype)} {_extension(dtype)}" for dtype in dtypes]
    attributes = "memory(none) willreturn" if op.pure else "convergent"
    prototype = f"declare {returned} @{op.function}({', '.join(parameters)})"
    if emit.state.setdefault((Call, op.function), prototype) != prototype:
        raise TileTypeError(f"{op.function}() is declared twice, with different types")
    code.module.define(op.function, f"{prototype} convergent nounwind")

    def run() -> Reg:
        values = map(code.bitcast, registers, map(_c_type, dtypes))
        arguments = ", ".join(type + value.name for type, value in zip(parameters, values))
        call = f"call {returned} @{op.function}({arguments}) {attributes}"
        if op.dtype is None:
            code.do(call)
            return FALSE
        result = code.invoke(_c_type(op.dtype), call, op.pure)
        return code.bitcast(result, register_type(op.dtype))

    return _once(op, emit, registers, run)


def _c_type(dtype: DType) -> str:
    if dtype.kind == "pointer":
        return "ptr"
    return "bfloat" if dtype is bfloat16 else register_type(dtype)


def _extension(dtype: DType) -> str:
    """C passes a narrow integer as a whole word."""
    if dtype.is_float or dtype.bitwidth >= 32:
        return ""
    return "signext " if dtype.is_signed else "zeroext "


@lowers_elementwise(InlinePtx)
@lowers_elementwise(PureInlinePtx)
def lower_inline_ptx(op: InlinePtx, emit: Emitter, *registers: Reg) -> Reg:
    code, type = emit.code, register_type(op.result.dtype)

    def operand(register: Reg, dtype: DType) -> Reg:
        if dtype.kind == "pointer":
            return code.bitcast(register, "ptr")
        if register.type == "i8":  # PTX has no 8-bit registers.
            return code.resize(register, "i16", signed=dtype.is_signed)
        return register

    def run() -> Reg:
        operands = [operand(r, argument.dtype) for r, argument in zip(registers, op.arguments)]
        held = "i16" if type == "i8" else type
        result = emit.target.inline_ptx(op.template, held, operands, pure=op.pure)
        return FALSE if op.dtype is None else code.convert("trunc", result, type)

    return _once(op, emit, registers, run)
