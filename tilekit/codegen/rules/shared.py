"""Buffers in shared memory, and barriers."""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Reg, i32, register_type
from tilekit.codegen.shared_access import SharedAccess, offset_address
from tilekit.ir.core import Value
from tilekit.ir.ops.hardware import (
    Allocate,
    Barrier,
    CountShared,
    PartOf,
    ReadShared,
    TakeShared,
    WriteShared,
)
from tilekit.ir.types import int32


@lowers(Allocate)
def lower_allocate(op: Allocate, emit: Emitter) -> Fragment:
    return {0: offset_address(emit, op.offset)}


@lowers(PartOf)
def lower_part_of(op: PartOf, emit: Emitter) -> Fragment:
    distance = emit.code.mul(emit.scalar(op.number), op.size)
    return {0: emit.code.add(emit.scalar(op.buffer), distance)}


@lowers(Barrier)
def lower_barrier(op: Barrier, emit: Emitter) -> None:
    emit.barrier()


def _round(
    op: ReadShared | WriteShared, tile: Value, emit: Emitter, *, matrices: bool
) -> tuple[SharedAccess, list[int]]:
    free = [bit for bit in tile.layout.registers if not bit & op.rounds]
    buffer = emit.scalar(op.buffer)
    access = SharedAccess(
        emit, buffer, tile.dtype, tile.layout, op.placement, free, matrices=matrices
    )
    return access, [key for key in emit.keys(tile) if key & op.rounds == op.round]


@lowers(WriteShared)
def lower_write_shared(op: WriteShared, emit: Emitter) -> None:
    access, keys = _round(op, op.tile, emit, matrices=emit.target.arch.has_stmatrix)
    with emit.code.when(emit.is_owner(op.tile.layout)):
        access.write(emit.fragments[op.tile], keys)
    if op.fenced:
        emit.target.copies.fence_async_proxy()


@lowers(ReadShared)
def lower_read_shared(op: ReadShared, emit: Emitter) -> Fragment:
    access, keys = _round(op, op.result, emit, matrices=True)
    return (emit.fragments[op.earlier] if op.earlier else {}) | access.read(keys)


def _element(buffer: Value, position: Reg, itemsize: int, emit: Emitter) -> Reg:
    address = emit.code.add(emit.scalar(buffer), emit.code.mul(position, itemsize))
    return emit.target.memory.shared_pointer(address)


@lowers(TakeShared)
def lower_take_shared(op: TakeShared, emit: Emitter) -> Fragment:
    code, (dtype, shape), result = emit.code, op.type, Fragment()
    for key in emit.keys(op.result):
        position = i32(0)
        for index, extent in zip(op.indices, shape):
            inside = code.and_(emit.fragments[index][key], extent - 1)
            position = code.add(code.mul(position, extent), inside)
        pointer = _element(op.buffer, position, dtype.itemsize, emit)
        word = code.load(f"i{8 * dtype.itemsize}", pointer, dtype.itemsize)
        (result[key],) = code.unpack([word], register_type(dtype))
    return result


@lowers(CountShared)
def lower_count_shared(op: CountShared, emit: Emitter) -> None:
    code, owner = emit.code, emit.is_owner(op.x.layout)
    for number in emit.fragments[op.x].values():
        with code.when(code.and_(owner, code.icmp("ult", number, op.bins))):
            pointer = _element(op.buffer, number, int32.itemsize, emit)
            emit.target.memory.atomic("add", int32, pointer, [i32(1)], "relaxed", "block")
