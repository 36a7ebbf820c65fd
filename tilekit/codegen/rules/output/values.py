"""Brings the values of a message to the one thread that writes it.

Tiles travel through a pool of buffers in global memory. Shared memory would not do: a tile can be
larger than all of it, and adding a print must not change how a kernel's pipelines use it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from tilekit.codegen.addressing import Padding
from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import TRUE, Reg, i64, register_type
from tilekit.codegen.rules.output.globals import LOCK_COUNT, Lock, zeroed_global
from tilekit.codegen.rules.output.survey import Survey
from tilekit.ir.core import Value
from tilekit.ir.ops.output import (
    RECORD_ALIGNMENT,
    RECORD_BLOCK_OFFSET,
    RECORD_THREAD_OFFSET,
    Report,
)
from tilekit.ir.shapes import needs_padding
from tilekit.layout.linear import LinearMap

_POOL_BYTES = 2 << 20
_MOST_BUFFERS = LOCK_COUNT - 1  # Lock 0 guards the text.
_LEAST_BUFFERS = 16  # So that the blocks of a cluster never wait for each other.


class Values:
    """The values of an op, as its writing thread sees them. `buffer` is laid out as a record."""

    def __init__(self, op: Report, emit: Emitter, buffer: Reg | None = None):
        self.op, self.emit, self.buffer = op, emit, buffer

    def element(self, position: int, index: Reg) -> Reg:
        """The element of one value that has this i32 row-major index."""
        value, code = self.op.values[position], self.emit.code
        if not _is_spread(value):
            return self.emit.scalar(value)
        address = self.address(position, index)
        if value.dtype.is_bool:
            return code.icmp("ne", code.load("i8", address), 0)
        return code.load(register_type(value.dtype), address)

    def address(self, position: int, index: Reg) -> Reg:
        assert self.buffer is not None
        code = self.emit.code
        start = code.advance(self.buffer, self.op.message.offsets[position])
        distance = code.mul(code.resize(index, "i64"), self.op.values[position].dtype.itemsize)
        return code.advance(start, distance)

    def share(self, position: int) -> None:
        """Put this thread's elements of one value in the buffer, leaving out any padding."""
        emit, code, value = self.emit, self.emit.code, self.op.values[position]
        shape = self.op.message.slots[position].type.shape
        padding = Padding(value.shape, shape)
        axes = [
            (LinearMap.coordinate(value.shape, axis), math.prod(shape[axis + 1 :]))
            for axis in range(len(shape))
        ]
        if not needs_padding(shape[1:]):
            axes = [(LinearMap.identity(value.type.size), 1)]
        own = [code.mul(emit.evaluate(value.layout.threads.then(at)), step) for at, step in axes]
        first = self.address(position, reduce(code.add, own))
        for key, element in emit.fragments[value].items():
            distance = sum(at(key) * step for at, step in axes) * value.dtype.itemsize
            with code.when(padding.is_real(key, value.layout, emit)):
                _store(emit, element, code.advance(first, distance))

    def write_record(self, record: Reg) -> None:
        emit, code, message = self.emit, self.emit.code, self.op.message
        for axis, block in enumerate(self.op.block):
            code.store(emit.scalar(block), code.advance(record, RECORD_BLOCK_OFFSET + 4 * axis))
            thread = code.advance(record, RECORD_THREAD_OFFSET + 4 * axis)
            code.store(emit.target.threads.special("tid", axis), thread)
        for value, start, stop in zip(self.op.values, message.offsets, message.offsets[1:]):
            if not _is_spread(value):
                _store(emit, emit.scalar(value), code.advance(record, start))
                continue
            assert self.buffer is not None
            with code.count(i64(start), stop, RECORD_ALIGNMENT) as offset:
                word = code.load("i64", code.advance(self.buffer, offset), RECORD_ALIGNMENT)
                code.store(word, code.advance(record, offset), RECORD_ALIGNMENT)
        if emit.once(Survey).posts_reports:  # The host reads these even after a crash.
            emit.target.memory.fence("system")
        code.store(i64(message.key), record)


@contextmanager
def in_writing_thread(op: Report, emit: Emitter) -> Iterator[Values]:
    """Enclose code that one thread of the block runs, or every thread in the thread language."""
    code = emit.code
    writes = TRUE if emit.kernel.model == "thread" else code.icmp("eq", emit.thread, 0)
    if not any(map(_is_spread, op.values)):
        with code.when(writes):
            yield Values(op, emit)
        return

    buffer, lock = _buffer_of_block(emit)
    values = Values(op, emit, buffer)
    # Gather the block's threads first, so that it never holds the lock while it waits for one.
    emit.barrier()
    with code.when(writes):
        lock.acquire()
    emit.barrier()
    for position, value in enumerate(op.values):
        if _is_spread(value):
            with code.when(emit.is_owner(value.layout)):
                values.share(position)
    emit.barrier()
    with code.when(writes):
        yield values
        lock.release()


def _buffer_of_block(emit: Emitter) -> tuple[Reg, Lock]:
    """The buffer that this block shares with a few others, and the lock on it."""
    code, threads = emit.code, emit.target.threads
    size = emit.once(Survey).largest_record
    count = min(max(_POOL_BYTES // size, _LEAST_BUFFERS), _MOST_BUFFERS)
    block = threads.special("ctaid", 2)
    for axis in (1, 0):
        row = code.mul(block, threads.special("nctaid", axis))
        block = code.add(row, threads.special("ctaid", axis))
    number = code.resize(code.binary("urem", block, count), "i64")
    pool = zeroed_global(emit, "tilekit_output_tiles", count * size)
    return code.advance(pool, code.mul(number, size)), Lock(emit, code.add(number, 1))


def _is_spread(value: Value) -> bool:
    return value.type.size > 1


def _store(emit: Emitter, element: Reg, address: Reg) -> None:
    emit.code.store(emit.code.resize(element, "i8") if element.type == "i1" else element, address)
