"""Buffers in shared memory, and barriers."""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.shared_access import SharedAccess, offset_address
from tilekit.ir.core import Value
from tilekit.ir.ops.hardware import Allocate, Barrier, ReadShared, WriteShared


@lowers(Allocate)
def lower_allocate(op: Allocate, emit: Emitter) -> Fragment:
    return {0: offset_address(emit, op.offset)}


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
