"""Tensor maps that the producer warp writes itself, for arrays that the launcher cannot know.

TMA reads a tensor map from global memory, so each block claims an entry of a pool there. A `Fill`
writes a new map only when its array has changed since it last ran. Each `Fill` rotates through as
many maps as its ring has slots, because copies that use the older maps may still be in flight.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import FALSE, TRUE, Reg, i32, integer
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.rings import Fill
from tilekit.ir.types import TENSOR_MAP_BYTES, int32
from tilekit.layout.shared import VECTOR_BYTES

_ENTRIES = 256  # About two for each multiprocessor. A block spins until an entry is free.


class MapPool:
    def __init__(self, fills: Sequence[Fill], emit: Emitter):
        self.emit, code = emit, emit.code
        # An entry starts with the flag that says it is taken.
        self.entry_bytes, self.maps = TENSOR_MAP_BYTES, {}
        for fill in fills:
            self.maps[fill] = _Maps(fill, self.entry_bytes, emit)
            self.entry_bytes += fill.queue.stages * TENSOR_MAP_BYTES
        storage = f"[{_ENTRIES * self.entry_bytes} x i8] zeroinitializer, align {TENSOR_MAP_BYTES}"
        code.module.define("tilekit_maps", f"@tilekit_maps = addrspace(1) global {storage}")
        self.pool = Reg("ptr addrspace(1)", "@tilekit_maps")
        self.number = code.variable(emit.target.threads.special("ctaid"))

    def _entry(self) -> Reg:
        code = self.emit.code
        number = code.resize(code.and_(self.number.get(), _ENTRIES - 1), "i64")
        return code.advance(self.pool, code.mul(number, self.entry_bytes))

    def claim(self) -> None:
        code, atomic = self.emit.code, self.emit.target.memory.atomic
        with code.forever() as stay_while:
            taken = atomic("xchg", int32, self._entry(), [i32(1)], "acquire", "device")
            stay_while(code.icmp("ne", taken, 0))
            self.number.set(code.add(self.number.get(), 1))

    def give_back(self) -> None:
        self.emit.target.memory.atomic("xchg", int32, self._entry(), [i32(0)], "release", "device")

    def describe(self, fill: Fill, scratch: Reg) -> tuple[Reg, Reg]:
        """A map of the fill's array, and whether it is empty: a map's extents cannot be 0."""
        return self.maps[fill].update(self._entry(), scratch)


class _Maps:
    """One fill's maps, and what the latest of them describes."""

    def __init__(self, fill: Fill, offset: int, emit: Emitter):
        self.fill, self.offset, self.emit = fill, offset, emit
        self.written = emit.code.variable(i32(0))
        self.varying = [value for value in fill.array.operands if constant_of(value) is None]
        widths = [f"i{value.dtype.bitwidth}" for value in self.varying]
        self.latest = [emit.code.variable(integer(width, 0)) for width in widths]

    def update(self, entry: Reg, scratch: Reg) -> tuple[Reg, Reg]:
        emit, code, array, boxes = self.emit, self.emit.code, self.fill.array, self.fill.boxes
        extents = [emit.scalar(array.extents[axis]) for axis in boxes.axes]
        extents = [code.resize(extent, "i32", signed=True) for extent in extents]
        is_empty, stale = FALSE, code.icmp("eq", self.written.get(), 0)
        for extent in extents:
            is_empty = code.select(code.icmp("sle", extent, 0), TRUE, is_empty)
        for value, latest in zip(self.varying, self.latest):
            current = code.bitcast(emit.scalar(value), latest.type)
            stale = code.binary("or", stale, code.icmp("ne", current, latest.get()))
            latest.set(current)

        with code.when(stale):
            self.written.set(code.add(self.written.get(), 1))
            extents = [code.select(is_empty, i32(1), extent) for extent in extents]
            strides = [self._byte_stride(axis) for axis in boxes.axes[1:]]
            base, pointer = emit.scalar(array.base), self._current(entry)
            emit.target.copies.describe(scratch, pointer, boxes.format, base, extents, strides)
        return self._current(entry), is_empty

    def _current(self, entry: Reg) -> Reg:
        code = self.emit.code
        turn = code.resize(code.binary("urem", self.written.get(), self.fill.queue.stages), "i64")
        return code.advance(entry, code.add(code.mul(turn, TENSOR_MAP_BYTES), self.offset))

    def _byte_stride(self, axis: int) -> Reg:
        array, code = self.fill.array, self.emit.code
        if constant_of(array.extents[axis]) == 1:
            return integer("i64", VECTOR_BYTES)
        stride = code.resize(self.emit.scalar(array.strides[axis]), "i64", signed=True)
        return code.mul(stride, array.dtype.itemsize)
