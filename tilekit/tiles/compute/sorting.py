"""Sorts along an axis of a tile, with a bitonic network.

Elements become integer keys in the wanted order. Each step of the network pairs every element
with the one whose position differs in one bit, and that is a reduction over an axis of extent 2:
a choice between registers, a shuffle, or an exchange between warps, as the layout has it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Iota, Unary
from tilekit.ir.types import DType, Shape, bool_, float32, int32
from tilekit.language.arguments import checked_axis, constant_bool
from tilekit.language.broadcasting import broadcast, positions, reshaped
from tilekit.language.combining import reduced
from tilekit.language.elementwise import select
from tilekit.language.operands import converted, literal, reinterpreted, typed
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import signed_like


def _comparable(x: Value) -> Value:
    """`x` as a vector, in a dtype that has an order and converts back exactly."""
    flat = reshaped(x, (x.type.size,))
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


def _partners(x: Value, distance: int) -> Value:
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


def _network(keys: list[Value], shape: Shape, axis: int) -> list[Value]:
    """Sort vectors of keys, which hold tiles of `shape`, together along `axis`."""
    trace = current()
    position = trace.emit(Iota(math.prod(shape)))
    stride = math.prod(shape[axis + 1 :])
    distances = [stride << bit for bit in range(shape[axis].bit_length() - 1)]
    is_high = [trace.compare("ne", trace.binary("and", position, bit), 0) for bit in distances]
    # Before the last stage every other run must descend. Inverting its keys instead leaves
    # every step the same, and then a pair within one thread costs just a minimum and a maximum.
    nowhere = trace.constant(False, bool_, position.shape)
    inverted = [nowhere, *is_high[1:], nowhere]
    for stage in range(len(distances)):
        changes = trace.binary("xor", inverted[stage], inverted[stage + 1])
        keys = [_inverted_where(changes, key) for key in keys]
        for bit in range(stage, -1, -1):
            others = [_partners(key, distances[bit]) for key in keys]
            stays = trace.binary("xor", _precedes(keys, others), is_high[bit])
            keys = [select(stays, key, other) for key, other in zip(keys, others)]
    return keys


def _inverted_where(condition: Value, x: Value) -> Value:
    ones = select(condition, literal(-1, x.dtype), literal(0, x.dtype))
    return current().binary("xor", x, ones)


@builtin
def sort(x: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """The elements in order along `axis`. NaN comes last in both directions."""
    value = typed(x)
    along = checked_axis(axis, value.type.rank)
    descending = constant_bool(descending, "`descending`")
    elements = _comparable(value)
    (keys,) = _network([_to_keys(elements, descending)], value.shape, along)
    ordered = converted(_from_keys(keys, elements.dtype, descending), value.dtype)
    return Tile(reshaped(ordered, value.shape))


@builtin
def argsort(x: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """The int32 indices that `sort` along `axis`. Equal elements keep their order."""
    trace, value = current(), typed(x)
    along = checked_axis(axis, value.type.rank)
    elements = _comparable(value)
    if elements.dtype.is_float:  # The two zeros are equal, so they need one key.
        elements = select(trace.compare("eq", elements, 0.0), literal(0, elements.dtype), elements)
    keys = _to_keys(elements, constant_bool(descending, "`descending`"))
    indices = reshaped(broadcast(positions(value.shape, along), value.shape), keys.shape)
    _, order = _network([keys, indices], value.shape, along)
    return Tile(reshaped(order, value.shape))
