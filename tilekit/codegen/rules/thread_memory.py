"""Lowers the thread language's arrays to plain LLVM, which its optimizer can see through."""

from __future__ import annotations

import hashlib

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import TRUE, Reg, i64, register_type
from tilekit.ir.ops.thread_memory import (
    ARRAY_ALIGNMENT,
    CheckIndex,
    ConstantArray,
    DynamicSharedBytes,
    ElementAccess,
    HintedRead,
    HintedWrite,
    LocalArray,
    Promise,
    ReadElement,
    SharedArray,
    UpdateElement,
    WriteElement,
)
from tilekit.ir.types import DType

_COUNTERS = {"inc": "uinc_wrap", "dec": "udec_wrap"}


@lowers(SharedArray)
def lower_shared_array(op: SharedArray, emit: Emitter) -> Fragment:
    assert op.offset is not None
    return {0: emit.code.advance(emit.target.simt.shared_origin(), op.offset)}


@lowers(DynamicSharedBytes)
def lower_dynamic_shared_bytes(op: DynamicSharedBytes, emit: Emitter) -> Fragment:
    return {0: emit.code.add(emit.target.simt.shared_bytes(), -emit.kernel.shared_bytes)}


@lowers(LocalArray)
def lower_local_array(op: LocalArray, emit: Emitter) -> Fragment:
    return {0: emit.code.alloca(f"[{op.size} x i8]", op.alignment)}


@lowers(ConstantArray)
def lower_constant_array(op: ConstantArray, emit: Emitter) -> Fragment:
    name = f"tilekit_constant_{hashlib.blake2b(op.data, digest_size=12).hexdigest()}"
    escaped = "".join(f"\\{byte:02X}" for byte in op.data)
    contents = f'[{len(op.data)} x i8] c"{escaped}", align {ARRAY_ALIGNMENT}'
    emit.code.module.define(name, f"@{name} = internal addrspace(4) constant {contents}")
    return {0: Reg(register_type(op.result.dtype), f"@{name}")}


@lowers(Promise)
def lower_promise(op: Promise, emit: Emitter) -> None:
    code, x = emit.code, emit.scalar(op.x)
    code.module.define("llvm.assume", "declare void @llvm.assume(i1)")
    if op.x.dtype.kind == "pointer":
        code.do(f'call void @llvm.assume({TRUE}) ["align"({x}, {i64(op.divisor)})]')
        return
    if op.minimum is not None:
        code.call("void", "llvm.assume", code.icmp("sge", x, op.minimum))
    if op.divisor > 1:
        code.call("void", "llvm.assume", code.icmp("eq", code.and_(x, op.divisor - 1), 0))


@lowers(CheckIndex)
def lower_check_index(op: CheckIndex, emit: Emitter) -> None:
    indices, extents = (list(map(emit.scalar, axes)) for axes in (op.indices, op.extents))
    emit.target.simt.check_index(emit.scalar(op.in_bounds), op.array, indices, extents)


def _address(op: ElementAccess, dtype: DType, emit: Emitter) -> Reg:
    """One `getelementptr` for each axis, so that LLVM can hoist or share those of outer axes."""
    code, pointer = emit.code, emit.scalar(op.base)
    for index, stride in zip(op.indices, op.strides):
        offset = code.pure("i64", f"mul nsw {emit.scalar(index)}, {emit.scalar(stride).name}")
        step = f"getelementptr nusw [{dtype.itemsize} x i8], {pointer}, {offset}"
        pointer = code.pure(pointer.type, step)
    return pointer


@lowers(ReadElement)
def lower_read_element(op: ReadElement, emit: Emitter) -> Fragment:
    code, dtype = emit.code, op.dtype
    type, pointer = "i8" if dtype.is_bool else register_type(dtype), _address(op, dtype, emit)
    if op.invariant:
        load = f"load {type}, {pointer}, align {dtype.itemsize}, !invariant.load !{{}}"
        element = code.effect(type, load)
    else:
        element = code.load(type, pointer, dtype.itemsize)
    return {0: code.icmp("ne", element, 0) if dtype.is_bool else element}


@lowers(WriteElement)
def lower_write_element(op: WriteElement, emit: Emitter) -> None:
    dtype, element = op.value.dtype, emit.scalar(op.value)
    if dtype.is_bool:
        element = emit.code.resize(element, "i8")
    emit.code.store(element, _address(op, dtype, emit), dtype.itemsize)


@lowers(HintedRead)
def lower_hinted_read(op: HintedRead, emit: Emitter) -> Fragment:
    pointer = _address(op, op.dtype, emit)
    return {0: emit.target.simt.hinted_load(register_type(op.dtype), pointer, op.hint)}


@lowers(HintedWrite)
def lower_hinted_write(op: HintedWrite, emit: Emitter) -> None:
    pointer = _address(op, op.value.dtype, emit)
    emit.target.simt.hinted_store(emit.scalar(op.value), pointer, op.hint)


@lowers(UpdateElement)
def lower_update_element(op: UpdateElement, emit: Emitter) -> Fragment:
    dtype, value = op.value.dtype, emit.scalar(op.value)
    pointer = _address(op, dtype, emit)
    if op.function in _COUNTERS:
        update = f"atomicrmw {_COUNTERS[op.function]} {pointer}, {value} monotonic"
        return {0: emit.code.effect(value.type, f"{update}, align {dtype.itemsize}")}
    operands = [emit.scalar(op.expected), value] if op.expected else [value]
    return {
        0: emit.target.memory.atomic(op.function, dtype, pointer, operands, "relaxed", "device")
    }
