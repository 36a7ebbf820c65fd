"""Sorts along an axis of a tile, with a bitonic network.

Elements become integer keys in the wanted order. Each step of the network pairs every element
with the one whose position differs in one bit, and that is a reduction over an axis of extent 2:
a choice between registers, a shuffle, or an exchange between warps, as the layout has it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Iota, Unary
from tilekit.ir.ops.tiles import Reduce
from tilekit.ir.shapes import padded_extent, padded_shape, padded_size, with_extent
from tilekit.ir.types import DType, Shape, bool_, float32, int32
from tilekit.language.arguments import checked_axis, checked_shape, constant_bool, constant_int
from tilekit.language.broadcasting import broadcast, positions, reshaped
from tilekit.language.combining import combiner, reduced
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, literal, reinterpreted, typed
from tilekit.language.padding import padded, refitted
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import signed_like


def _comparable(x: Value) -> Value:
    """`x`, padded, as a vector in a dtype that has an order and converts back exactly."""
    flat = reshaped(padded(x), (padded_size(x.shape),))
    if x.dtype.is_bool:
        return converted(flat, int32)
    return flat if x.dtype.arithmetic else converted(flat, float32)


def _mirror_negatives(bits: Value) -> Value:
    """Turn sign and magnitude into an order-preserving two's complement, or back."""
    trace = current()
    sign = trace.binary("shr", bits, bits.dtype.bitwidth - 1)
    return trace.binary("xor", bits, trace.binary("and", sign, bits.dtype.bounds[1]))


def _to_keys(x: Value, descending: bool) -> Value:
    trace = current()
    keys = _mirror_negatives(reinterpreted(x, signed_like(x.dtype))) if x.dtype.is_float else x
    if descending:
        keys = trace.emit(Unary("not", keys))
    if not x.dtype.is_float:
        return keys
    # In either direction, the greatest key decodes to a NaN.
    return select(trace.compare("ne", x, x), literal(keys.dtype.bounds[1], keys.dtype), keys)


def _from_keys(keys: Value, dtype: DType, descending: bool) -> Value:
    if descending:
        keys = current().emit(Unary("not", keys))
    return reinterpreted(_mirror_negatives(keys), dtype) if dtype.is_float else keys


def partners(x: Value, distance: int) -> Value:
    """For each integer of a vector, the one whose position differs in the bit `distance`."""
    pairs = reshaped(x, (x.type.size // (2 * distance), 2, distance))
    both = broadcast(reduced("xor", pairs, 1), pairs.shape)
    return reshaped(current().binary("xor", both, pairs), x.shape)


def _precedes(these: Sequence[Value], those: Sequence[Value]) -> Value:
    """Compare by the first key, and by the next ones where that is equal."""
    trace = current()
    less = trace.compare("lt", these[0], those[0])
    if len(these) == 1:
        return less
    return select(trace.compare("eq", these[0], those[0]), _precedes(these[1:], those[1:]), less)


def _position_has(distance: int, size: int) -> Value:
    trace = current()
    return trace.compare("ne", trace.binary("and", trace.emit(Iota(size)), distance), 0)


def _merge(keys: list[Value], distances: Sequence[int]) -> list[Value]:
    """Sort runs that first rise and then fall, whose positions differ in the bits `distances`."""
    for distance in reversed(distances):
        others = [partners(key, distance) for key in keys]
        is_high = _position_has(distance, keys[0].type.size)
        stays = current().binary("xor", _precedes(keys, others), is_high)
        keys = [select(stays, key, other) for key, other in zip(keys, others)]
    return keys


def _lesser_of_pairs(keys: list[Value], distance: int) -> list[Value]:
    """Half of the keys: of each two that are `distance` apart, the one that precedes."""

    def lesser(*both: Value) -> list[Value]:
        these, those = both[: len(keys)], both[len(keys) :]
        precedes = _precedes(these, those)
        return [select(precedes, this, that) for this, that in zip(these, those)]

    half = keys[0].type.size // 2
    pairs = tuple(reshaped(key, (half // distance, 2, distance)) for key in keys)
    op = current().add(Reduce(pairs, 1, combiner([key.dtype for key in keys], lesser)))
    return [reshaped(result, (half,)) for result in op.results]


def _network(keys: list[Value], shape: Shape, axis: int, count: int) -> list[Value]:
    """Sort vectors of keys, which hold tiles of `shape`, together along `axis`. Keep `count`."""
    trace, size = current(), math.prod(shape)
    stride = math.prod(shape[axis + 1 :])
    distances = [stride << bit for bit in range(count.bit_length() - 1)]
    # Before the last stage every other run must descend. Inverting its keys instead leaves
    # every step the same, and then a pair within one thread costs just a minimum and a maximum.
    nowhere = trace.constant(False, bool_, (size,))
    inverted = [nowhere, *(_position_has(distance, size) for distance in distances[1:])]
    for stage in range(len(distances) - 1):
        changes = trace.binary("xor", inverted[stage], inverted[stage + 1])
        keys = _merge([_inverted_where(changes, key) for key in keys], distances[: stage + 1])
    keys = [_inverted_where(inverted[-1], key) for key in keys]
    # The lesser of each pair from a rising and a falling run are the least half of both runs.
    while keys[0].type.size > size // shape[axis] * count:
        falls = _position_has(stride * count, keys[0].type.size)
        keys = _merge([_inverted_where(falls, key) for key in keys], distances)
        keys = _lesser_of_pairs([_inverted_where(falls, key) for key in keys], stride * count)
    kept = with_extent(shape, axis, count)
    return [reshaped(key, kept) for key in _merge(keys, distances)]


def _inverted_where(condition: Value, x: Value) -> Value:
    ones = select(condition, literal(-1, x.dtype), literal(0, x.dtype))
    return current().binary("xor", x, ones)


def _least(keys: list[Value], shape: Shape, axis: int, count: int) -> list[Value]:
    """`_network` for any extents. Padding gets the greatest key, and so stays behind."""
    full = padded_shape(shape)
    if shape[axis] < full[axis]:
        is_real = current().compare("lt", _indices(full, axis), shape[axis])
        keys[0] = select(is_real, keys[0], literal(keys[0].dtype.bounds[1], keys[0].dtype))
    ordered = _network(keys, full, axis, padded_extent(count))
    return [refitted(key, with_extent(shape, axis, count)) for key in ordered]


def _indices(shape: Shape, axis: int) -> Value:
    """Each element's coordinate on `axis`, in a vector that holds the padded tile."""
    full = padded_shape(shape)
    return reshaped(broadcast(positions(full, axis), full), (math.prod(full),))


def first_sorted(x: Value, axis: int, descending: bool, count: int) -> Value:
    """The first `count` elements of `x`, once it is sorted along `axis`."""
    elements = _comparable(x)
    (keys,) = _least([_to_keys(elements, descending)], x.shape, axis, count)
    return converted(_from_keys(keys, elements.dtype, descending), x.dtype)


@method_of(Tile)
@builtin
def sort(x: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """The elements in order along `axis`. NaN comes last in both directions."""
    value = typed(x)
    along = checked_axis(axis, value.type.rank)
    descending = constant_bool(descending, "`descending`")
    return Tile(first_sorted(value, along, descending, value.shape[along]))


@method_of(Tile)
@builtin
def argsort(x: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """The int32 indices that `sort` along `axis`. Equal elements keep their order."""
    trace, value = current(), typed(x)
    along = checked_axis(axis, value.type.rank)
    elements = _comparable(value)
    if elements.dtype.is_float:  # The two zeros are equal, so they need one key.
        elements = select(trace.compare("eq", elements, 0.0), literal(0, elements.dtype), elements)
    keys = _to_keys(elements, constant_bool(descending, "`descending`"))
    _, order = _least([keys, _indices(value.shape, along)], value.shape, along, value.shape[along])
    return Tile(order)


@method_of(Tile)
@builtin
def topk(x: Tile, /, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Tile, Tile]:
    """The `k` greatest elements along `axis`, or the least, in order, and their int32 indices.

    They are the first `k` of `sort`, so NaN is chosen last. Of equal elements the earlier wins.
    """
    value = typed(x)
    along = checked_axis(axis, value.type.rank)
    (count,) = checked_shape(constant_int(k, "`k`"), "`k`")
    if count > value.shape[along]:
        raise TileTypeError(f"`k` is {count}, but the axis has only {value.shape[along]} elements")
    elements, descending = _comparable(value), constant_bool(largest, "`largest`")
    pairs = [_to_keys(elements, descending), _indices(value.shape, along)]
    keys, indices = _least(pairs, value.shape, along, count)
    return Tile(converted(_from_keys(keys, elements.dtype, descending), value.dtype)), Tile(indices)
