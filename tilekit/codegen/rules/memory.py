"""Loads, stores and atomics on global memory. Of the replicas of an element, only one writes."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.codegen.addressing import IndexedAddresses, TileAddresses, groups, held_prefix
from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import TRUE, Reg, register_type
from tilekit.codegen.rules.casts import literal
from tilekit.codegen.target import Memory
from tilekit.ir.core import Value
from tilekit.ir.modes import AtomicFunction, Order
from tilekit.ir.ops.hardware import LoadsIssued
from tilekit.ir.ops.memory import (
    Advance,
    Atomic,
    FromAddress,
    Gather,
    IndexedAccess,
    Load,
    PrefetchElements,
    PrefetchTile,
    Scatter,
    Store,
    View,
)


def _memory(op: Load | Store | IndexedAccess, emit: Emitter) -> Memory:
    return emit.target.raw_memory if op.raw else emit.target.memory


def _is_last_use(op: Load | Store | IndexedAccess) -> bool:
    return isinstance(op, Load | Store) and op.evict_first


@lowers(Advance)
def lower_advance(op: Advance, emit: Emitter) -> Fragment:
    return {0: emit.code.advance(emit.scalar(op.pointer), emit.scalar(op.distance))}


@lowers(FromAddress)
def lower_from_address(op: FromAddress, emit: Emitter) -> Fragment:
    return {0: emit.code.bitcast(emit.scalar(op.address), register_type(op.result.dtype))}


@lowers(View)
def lower_view(op: View, emit: Emitter) -> Fragment:
    return emit.fragments[op.base]


@lowers(Load)
def lower_load(op: Load, emit: Emitter) -> Fragment:
    padding = literal(0 if op.padding is None else op.padding, op.result.dtype)
    return _read(op, TileAddresses(op, op.result.layout, emit), lambda key: padding, emit)


@lowers(Gather)
def lower_gather(op: Gather, emit: Emitter) -> Fragment:
    places = IndexedAddresses(op, op.result.dtype.itemsize, emit)
    return _read(op, places, emit.fragments[op.fill].__getitem__, emit)


def _read(
    op: Load | Gather,
    places: TileAddresses | IndexedAddresses,
    fill: Callable[[int], Reg],
    emit: Emitter,
) -> Fragment:
    code, layout = emit.code, op.result.layout
    result: Fragment = {}
    active = emit.is_owner(layout) if op.is_ordered else TRUE
    repeats = sum(op.repeats) if isinstance(op, Gather) else 0
    distinct = [key for key in emit.keys(op.result) if not key & repeats]
    for keys in groups(distinct, held_prefix(op.vector, layout)):
        pointer, mask = places.pointer(keys[0]), code.and_(active, places.inside(keys[0]))
        words = code.pack([fill(key) for key in keys])
        if not places.is_padding(keys[0]):
            words = _memory(op, emit).load(
                pointer, mask, words, op.order, op.scope, _is_last_use(op)
            )
        result.update(zip(keys, code.unpack(words, register_type(op.result.dtype))))
    return {key: result[key & ~repeats] for key in emit.keys(op.result)}


@lowers(LoadsIssued)
def lower_loads_issued(op: LoadsIssued, emit: Emitter) -> None:
    emit.target.threads.hold_order()


@lowers(PrefetchTile)
def lower_prefetch_tile(op: PrefetchTile, emit: Emitter) -> Fragment:
    return _prefetch(op, TileAddresses(op, op.result.layout, emit), emit)


@lowers(PrefetchElements)
def lower_prefetch_elements(op: PrefetchElements, emit: Emitter) -> Fragment:
    return _prefetch(op, IndexedAddresses(op, op.result.dtype.itemsize, emit), emit)


def _prefetch(
    op: Load | Gather, places: TileAddresses | IndexedAddresses, emit: Emitter
) -> Fragment:
    for key, *_ in groups(emit.keys(op.result), held_prefix(op.vector, op.result.layout)):
        emit.target.memory.prefetch(places.pointer(key), places.inside(key))
    return {}


@lowers(Store)
def lower_store(op: Store, emit: Emitter) -> None:
    places = TileAddresses(op, op.tile.layout, emit)
    if not op.adds:
        _write(op, places, op.tile, emit)
        return
    code, layout, fragment = emit.code, op.tile.layout, emit.fragments[op.tile]
    for keys in groups(emit.keys(op.tile), held_prefix(op.vector, layout)):
        pointer = places.pointer(keys[0])
        with code.when(code.and_(emit.is_owner(layout), places.inside(keys[0]))):
            _update(op, "add", pointer, [fragment[key] for key in keys], op.order, emit)


@lowers(Scatter)
def lower_scatter(op: Scatter, emit: Emitter) -> None:
    _write(op, IndexedAddresses(op, op.values.dtype.itemsize, emit), op.values, emit)


def _write(
    op: Store | Scatter, places: TileAddresses | IndexedAddresses, tile: Value, emit: Emitter
) -> None:
    code, fragment, owner = emit.code, emit.fragments[tile], emit.is_owner(tile.layout)
    for keys in groups(emit.keys(tile), held_prefix(op.vector, tile.layout)):
        pointer, mask = places.pointer(keys[0]), code.and_(owner, places.inside(keys[0]))
        words = code.pack([fragment[key] for key in keys])
        if not places.is_padding(keys[0]):
            _memory(op, emit).store(pointer, mask, words, op.order, op.scope, _is_last_use(op))


@lowers(Atomic)
def lower_atomic(op: Atomic, emit: Emitter) -> Fragment:
    code, dtype, result = emit.code, op.result.dtype, Fragment()
    places, owner = IndexedAddresses(op, dtype.itemsize, emit), emit.is_owner(op.result.layout)
    # Each ordered atomic implies a fence. Relaxed atomics between two fences are cheaper.
    order = "relaxed" if len(emit.keys(op.result)) > 1 else op.order
    if order != op.order and op.order != "acquire":
        emit.target.memory.fence(op.scope)
    for keys in groups(emit.keys(op.result), held_prefix(op.vector, op.result.layout)):
        old = {key: code.variable(literal(0, dtype)) for key in keys}
        pointer = places.pointer(keys[0])
        with code.when(code.and_(owner, places.inside(keys[0]))):
            operands = [
                emit.fragments[x][key] for x in (op.expected, op.values) if x for key in keys
            ]
            for key, found in zip(keys, _update(op, op.function, pointer, operands, order, emit)):
                old[key].set(found)
        result.update((key, old[key].get()) for key in keys)
    if order != op.order and op.order != "release":
        emit.target.memory.fence(op.scope)
    return result


def _update(
    op: Atomic | Store,
    function: AtomicFunction,
    pointer: Reg,
    operands: list[Reg],
    order: Order,
    emit: Emitter,
) -> list[Reg]:
    memory, dtype = _memory(op, emit), (op.tile if isinstance(op, Store) else op.values).dtype
    if function == "add" and len(operands) > 1:
        return memory.add_vector(dtype, pointer, operands, op.scope)
    return [memory.atomic(function, dtype, pointer, operands, order, op.scope)]
