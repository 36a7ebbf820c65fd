"""Addresses of a thread's elements in global memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import TRUE, Reg, bit_width, i64
from tilekit.ir.ops.memory import IndexedAccess, TileAccess
from tilekit.ir.ops.rings import CopyGathered
from tilekit.layout.linear import Layout, LinearMap, leading


def groups(keys: Iterable[int], bits: Sequence[int]) -> Iterator[list[int]]:
    """Gather the keys that differ only in `bits`. In a group, the first bit varies fastest."""
    offsets, mask = LinearMap(bits).table(), sum(bits)
    return ([key | offset for offset in offsets] for key in keys if not key & mask)


def held_prefix(bits: Sequence[int], layout: Layout) -> Sequence[int]:
    """The longest prefix of `bits` that tells a thread's own registers apart."""
    return leading(bits, set(layout.registers))


class _Axis(NamedTuple):
    coordinate: LinearMap
    start: Reg  # The coordinate of the thread's first element.
    extent: Reg
    stride: Reg  # In bytes.


class TileAddresses:
    """Where the elements of a loaded or stored tile are, and whether they are inside the array.

    An address is a part that depends on the thread, computed once, plus a part for the key.
    """

    def __init__(self, op: TileAccess, layout: Layout, emit: Emitter):
        self.code, self.op = emit.code, op
        code, array, shape = emit.code, op.array, op.tile_type.shape
        self.axes: list[_Axis] = []
        own_offset = tile_offset = i64(0)
        for axis, values in enumerate(zip(op.origin, array.extents, array.strides)):
            origin, extent, stride = map(emit.scalar, values)
            coordinate = LinearMap.coordinate(shape, axis)
            own = emit.evaluate(layout.threads.then(coordinate))
            stride = code.mul(code.resize(stride, "i64", signed=True), array.dtype.itemsize)
            own_offset = code.add(own_offset, code.mul(code.resize(own, "i64"), stride))
            tile_offset = code.add(
                tile_offset, code.mul(code.resize(origin, "i64", signed=True), stride)
            )
            type = max(origin.type, extent.type, "i32", key=bit_width)
            start = code.add(code.resize(origin, type, signed=True), code.resize(own, type))
            self.axes.append(
                _Axis(coordinate, start, code.resize(extent, type, signed=True), stride)
            )
        # `own_offset` is the same for every tile, so adding it first lets it move out of loops.
        self.first = code.advance(code.advance(emit.scalar(array.base), own_offset), tile_offset)

    def pointer(self, key: int) -> Reg:
        pointer = self.first
        # Constant offsets are added last, so that they become the instruction's immediate offset.
        for axis in sorted(self.axes, key=lambda axis: axis.stride.literal is not None):
            pointer = self.code.advance(pointer, self.code.mul(axis.stride, axis.coordinate(key)))
        return pointer

    def inside(self, key: int, wanted: Reg = TRUE) -> Reg:
        """Whether the element is inside the array, and `wanted` holds."""
        if not self.op.checked:
            return wanted
        code, mask = self.code, wanted
        for coordinate, start, extent, _ in sorted(
            self.axes, key=lambda a: bool(a.coordinate(key))
        ):
            # Unsigned, so that a negative coordinate is outside too.
            mask = code.and_(mask, code.icmp("ult", code.add(start, coordinate(key)), extent))
        return mask


class IndexedAddresses:
    """Where the elements of a gather, scatter or atomic are, and whether its mask holds."""

    def __init__(self, op: IndexedAccess | CopyGathered, itemsize: int, emit: Emitter):
        self.op, self.itemsize, self.emit = op, itemsize, emit

    def pointer(self, key: int) -> Reg:
        code, offset = self.emit.code, self.emit.fragments[self.op.offsets][key]
        return code.advance(self.emit.scalar(self.op.base), code.mul(offset, self.itemsize))

    def inside(self, key: int, wanted: Reg = TRUE) -> Reg:
        mask = self.emit.fragments[self.op.mask][key] if self.op.mask else TRUE
        return self.emit.code.and_(wanted, mask)
