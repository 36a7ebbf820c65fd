"""Addresses of a thread's elements in global memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import FALSE, TRUE, Reg, bit_width, i32, i64
from tilekit.ir.core import Value
from tilekit.ir.ops.memory import IndexedAccess, TileAccess
from tilekit.ir.ops.rings import ROAMING_EXTENT, ROAMING_STRIDES, CopyGathered, Fill, StoreBoxes
from tilekit.ir.types import Shape
from tilekit.layout.linear import Layout, LinearMap, leading, log2


def groups(keys: Iterable[int], bits: Sequence[int]) -> Iterator[list[int]]:
    """Gather the keys that differ only in `bits`. In a group, the first bit varies fastest."""
    offsets, mask = LinearMap(bits).table(), sum(bits)
    return ([key | offset for offset in offsets] for key in keys if not key & mask)


def held_prefix(bits: Sequence[int], layout: Layout) -> Sequence[int]:
    """The longest prefix of `bits` that tells a thread's own registers apart."""
    return leading(bits, set(layout.registers))


class Padding:
    """Tells a thread's elements of a padded tile from the padding, given its `true_shape`."""

    def __init__(self, shape: Shape, true_shape: Shape):
        pairs = enumerate(zip(shape, true_shape))
        self.ends = [
            (LinearMap.coordinate(shape, axis), n) for axis, (full, n) in pairs if n < full
        ]

    def covers(self, key: int) -> bool:
        """Whether this is padding in every thread, so that it needs no code at all."""
        return any(coordinate(key) >= end for coordinate, end in self.ends)

    def is_real(self, key: int, layout: Layout, emit: Emitter) -> Reg:
        """Whether this thread's element is not padding."""
        real = FALSE if self.covers(key) else TRUE
        for coordinate, end in self.ends:
            own, room = layout.threads.then(coordinate), end - coordinate(key)
            if sum(own) >= room:
                real = emit.code.and_(real, emit.code.icmp("slt", emit.evaluate(own), room))
        return real


class _Axis(NamedTuple):
    coordinate: LinearMap
    start: Reg  # The coordinate of the thread's first element.
    extent: Reg
    stride: Reg  # In bytes.
    checked: bool
    starts_at_zero: bool


class TileAddresses:
    """Where the elements of a loaded or stored tile are, and whether they are inside the array.

    An address is a part that depends on the thread, computed once, plus a part for the key.
    """

    def __init__(self, op: TileAccess, layout: Layout, emit: Emitter):
        self.code, self.layout, self.emit = emit.code, layout, emit
        code, array, shape = emit.code, op.array, op.tile_type.shape
        self.padding = Padding(shape, op.true_shape)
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
            is_whole = origin.literal == 0 and (extent.literal or 0) >= shape[axis]
            extent = code.resize(extent, type, signed=True)
            checked = op.checked and not is_whole
            self.axes.append(_Axis(coordinate, start, extent, stride, checked, origin.literal == 0))
        # `own_offset` is the same for every tile, so adding it first lets it move out of loops.
        self.first = code.advance(code.advance(emit.scalar(array.base), own_offset), tile_offset)

    def pointer(self, key: int) -> Reg:
        pointer = self.first
        # Constant offsets are added last, so that they become the instruction's immediate offset.
        for axis in sorted(self.axes, key=lambda axis: axis.stride.literal is not None):
            pointer = self.code.advance(pointer, self.code.mul(axis.stride, axis.coordinate(key)))
        return pointer

    def is_padding(self, key: int) -> bool:
        return self.padding.covers(key)

    def inside(self, key: int, wanted: Reg = TRUE) -> Reg:
        """Whether the element is inside the array and not padding, and `wanted` holds."""
        code, checked = self.code, (axis for axis in self.axes if axis.checked)
        mask = code.and_(wanted, self.padding.is_real(key, self.layout, self.emit))
        for axis in sorted(checked, key=lambda axis: bool(axis.coordinate(key))):
            step = axis.coordinate(key)
            if axis.starts_at_zero:  # One subtraction then serves all of the thread's elements.
                fits = code.icmp("sgt", code.binary("sub", axis.extent, axis.start), step)
            else:  # Unsigned, so that a negative coordinate is outside too.
                fits = code.icmp("ult", code.add(axis.start, step), axis.extent)
            mask = code.and_(mask, fits)
        return mask


class IndexedAddresses:
    """Where the elements of a gather, scatter or atomic are, and whether its mask holds."""

    def __init__(self, op: IndexedAccess | CopyGathered, itemsize: int, emit: Emitter):
        self.op, self.itemsize, self.emit = op, itemsize, emit

    def pointer(self, key: int) -> Reg:
        code, offset = self.emit.code, self.emit.fragments[self.op.offsets][key]
        return code.advance(self.emit.scalar(self.op.base), code.mul(offset, self.itemsize))

    def is_padding(self, key: int) -> bool:
        return False  # The mask leaves it out.

    def inside(self, key: int, wanted: Reg = TRUE) -> Reg:
        mask = self.emit.fragments[self.op.mask][key] if self.op.mask else TRUE
        return self.emit.code.and_(wanted, mask)


def map_coordinates(op: Fill | StoreBoxes, emit: Emitter) -> list[Reg]:
    """The coordinates of the tile's first element in its tensor map."""
    code, array, boxes = emit.code, op.array, op.boxes

    def wide(value: Value) -> Reg:
        return code.resize(emit.scalar(value), "i64", signed=True)

    coordinates = {axis: wide(op.origin[axis]) for axis in boxes.axes}
    roaming = []
    if boxes.roams:
        assert boxes.tensor_map is not None
        name = emit.kernel.tensor_maps[boxes.tensor_map].base
        home = next(each.value for each in emit.kernel.parameters if each.name == name)
        address, start = (code.bitcast(emit.scalar(x), "i64") for x in (array.base, home))
        for axis in boxes.clipped:
            origin = coordinates[axis]
            extent, size = emit.scalar(array.extents[axis]), op.tile_type.shape[axis]
            coordinates[axis] = _elements_outside(origin, extent, size, emit)
            stride = code.mul(wide(array.strides[axis]), array.dtype.itemsize)
            shift = code.binary("sub", origin, coordinates[axis])
            address = code.add(address, code.mul(shift, stride))
        distance = code.binary("sub", address, start)
        steps = (code.binary("lshr", distance, log2(stride)) for stride in ROAMING_STRIDES)
        roaming = [code.and_(count, ROAMING_EXTENT - 1) for count in steps]
    return [code.resize(each, "i32") for each in (*coordinates.values(), *roaming)]


def _elements_outside(origin: Reg, extent: Reg, size: int, emit: Emitter) -> Reg:
    """How many of `size` elements lie outside an axis, for a tile that is on the grid."""
    code = emit.code
    if origin.literal == 0 and extent.type == "i32":  # A producer's time is short: keep to 32 bits.
        inside = code.call("i32", "llvm.smax.i32", extent, i32(0), pure=True)
        inside = code.call("i32", "llvm.smin.i32", inside, i32(size), pure=True)
        return code.resize(code.binary("sub", i32(size), inside), "i64", signed=True)
    extent = code.resize(extent, "i64", signed=True)
    left = code.binary("sub", extent, origin)
    partly = code.select(code.icmp("sge", left, size), i64(0), code.binary("sub", i64(size), left))
    starts_inside = code.and_(code.icmp("sge", origin, 0), code.icmp("slt", origin, extent))
    return code.select(starts_inside, partly, i64(size))
