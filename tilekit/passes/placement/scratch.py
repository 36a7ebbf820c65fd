"""Passes tiles through shared memory."""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Value
from tilekit.ir.ops.hardware import Allocate, ReadShared, WriteShared
from tilekit.layout.linear import Layout, LinearMap, log2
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
