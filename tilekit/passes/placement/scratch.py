"""Passes tiles through shared memory."""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Constant
from tilekit.ir.ops.hardware import Allocate, CountShared, ReadShared, TakeShared, WriteShared
from tilekit.ir.ops.tiles import Histogram, Take
from tilekit.layout.linear import Layout, LinearMap, log2, powers
from tilekit.layout.shared import exchange_vector, for_exchange


def exchange(builder: Builder, tile: Value, layout: Layout, budget: int) -> Value:
    """Move `tile` to `layout` through a shared buffer, in several rounds if it exceeds `budget`.

    Where several threads hold an element, only one of them, its owner, writes it.
    """
    common = [bit for bit in reversed(tile.layout.registers) if bit not in layout.threads]
    vector = exchange_vector(tile.layout, layout, tile.dtype.itemsize)
    common.sort(key=lambda bit: bit in vector)
    rounds = common[: max(0, log2(tile.type.nbytes) - log2(budget))]
    placement = for_exchange(tile.layout, layout, tile.dtype.itemsize, rounds)
    buffer = builder.emit(Allocate(tile.type.nbytes >> len(rounds)))
    result = None
    for round in LinearMap(rounds).table():
        builder.add(WriteShared(buffer, tile, placement, sum(rounds), round))
        result = builder.emit(ReadShared(buffer, result, tile.type, placement, sum(rounds), round))
        result.layout = layout
    assert result is not None
    return result


def look_up(builder: Builder, op: Take) -> Value:
    """Write the whole tile to a buffer, where any thread can read any element."""
    buffer = _in_row_major_order(builder, op.x)
    result = builder.emit(TakeShared(buffer, op.indices, op.x.type))
    result.layout = op.result.layout
    return result


def count_in_bins(builder: Builder, op: Histogram) -> Value:
    """Clear a buffer, count into it with atomics, and read it back."""
    zeros = builder.emit(Constant(0, op.result.type))
    zeros.layout = op.result.layout
    buffer = _in_row_major_order(builder, zeros)
    builder.add(CountShared(buffer, op.x, op.bins))
    result = builder.emit(ReadShared(buffer, None, zeros.type, _row_major(zeros)))
    result.layout = op.result.layout
    return result


def _row_major(tile: Value) -> LinearMap:
    return LinearMap(powers(tile.dtype.itemsize, tile.type.nbytes))


def _in_row_major_order(builder: Builder, tile: Value) -> Value:
    buffer = builder.emit(Allocate(tile.type.nbytes))
    builder.add(WriteShared(buffer, tile, _row_major(tile)))
    return buffer
