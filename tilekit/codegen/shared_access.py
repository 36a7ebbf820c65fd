"""Moves a thread's elements to and from shared memory, with the widest instruction that fits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from tilekit.codegen.addressing import groups
from tilekit.codegen.emitter import Emitter, Fragment
from tilekit.codegen.llvm import Reg, i32, register_type
from tilekit.ir.types import DType
from tilekit.layout.linear import Layout, LinearMap, leading, powers
from tilekit.layout.shared import BANK_BYTES, VECTOR_BYTES, vector_bits


class SharedAddresses:
    """The address of a key: the thread's own offset, XOR a constant."""

    def __init__(self, emit: Emitter, buffer: Reg, threads: Sequence[int], placement: LinearMap):
        self.code, self.buffer, self.placement = emit.code, buffer, placement
        offsets = LinearMap(map(placement, threads))
        self.own, self.varying = emit.evaluate(offsets), reduce(or_, offsets, 0)

    def shift(self, offset: Reg, images: Sequence[int]) -> None:
        """Move by a run-time `offset`, which is an XOR of some of `images`."""
        self.own = self.code.binary("xor", self.own, offset)
        self.varying = reduce(or_, images, self.varying)

    def split(self, key: int) -> tuple[Reg, int]:
        """The address as a register plus an immediate: the bits that no thread's offset has set."""
        offset = self.placement(key)
        swizzled = self.code.binary("xor", self.own, offset & self.varying)
        return self.code.add(self.buffer, swizzled), offset & ~self.varying

    def __getitem__(self, key: int) -> Reg:
        return self.code.add(*self.split(key))


class SharedAccess:
    """Access to a tile in a buffer, a group of registers at a time.

    `free` lists the register bits that one instruction may span, the most wanted first.
    """

    def __init__(
        self,
        emit: Emitter,
        buffer: Reg,
        dtype: DType,
        layout: Layout,
        placement: LinearMap,
        free: Sequence[int],
        *,
        matrices: bool = True,
    ):
        self.emit, self.dtype, self.placement = emit, dtype, placement
        self.transposed: bool | None = None  # None unless ldmatrix and stmatrix apply.
        self.bits = leading(vector_bits(layout, placement, dtype.itemsize), free)
        threads = list(layout.threads)
        if matrices and (found := self._find_matrices(layout, free)):
            self.transposed, word, rows = found
            selectors = [bit for bit in free if bit not in word][:2]
            self.bits = word + selectors
            threads = [*rows, *selectors, 0, 0][:5] + list(layout.warps)
        self.addresses = SharedAddresses(emit, buffer, threads, placement)

    def _find_matrices(
        self, layout: Layout, free: Sequence[int]
    ) -> tuple[bool, list[int], Sequence[int]] | None:
        """Match 8x8 matrices of 16-byte rows: (transposed, the bits in a word, the row bits)."""
        lanes, itemsize = layout.lanes, self.dtype.itemsize
        # The index bits that address within 16 bytes, if no swizzle disturbs them.
        inside = [bit for bit in powers(1, layout.size) if self.placement(bit) % VECTOR_BYTES]
        inside.sort(key=self.placement)
        if list(map(self.placement, inside)) != powers(itemsize, VECTOR_BYTES) or 0 in lanes:
            return None
        if itemsize <= BANK_BYTES and inside[-2:] == list(lanes[:2]) and inside[:-2] == self.bits:
            return False, self.bits, lanes[2:]
        if itemsize == 2 and inside == list(lanes[2:]) and free:
            return True, [free[0]], (free[0], *lanes[:2])
        return None

    def _pointer(self, key: int) -> Reg:
        address, constant = self.addresses.split(key)
        return self.emit.code.advance(self.emit.target.memory.shared_pointer(address), constant)

    def read(self, keys: Iterable[int]) -> Fragment:
        code, memory = self.emit.code, self.emit.target.memory
        result: Fragment = {}
        size = self.dtype.itemsize << len(self.bits)
        word_size = max(self.dtype.itemsize, min(size, BANK_BYTES))
        count, word = size // word_size, f"i{8 * word_size}"
        for group in groups(keys, self.bits):
            if self.transposed is not None:
                address = self.addresses[group[0]]
                words = memory.load_matrices(address, count, transposed=self.transposed)
            elif count == 1:
                words = [code.load(word, self._pointer(group[0]), size)]
            else:
                vector = code.load(f"<{count} x {word}>", self._pointer(group[0]), size)
                words = code.elements(vector)
            result.update(zip(group, code.unpack(words, register_type(self.dtype))))
        return result

    def write(self, fragment: Fragment, keys: Iterable[int]) -> None:
        code, memory = self.emit.code, self.emit.target.memory
        for group in groups(keys, self.bits):
            words = code.pack([fragment[key] for key in group])
            if self.transposed is not None:
                memory.store_matrices(self.addresses[group[0]], words, transposed=self.transposed)
            else:
                value = words[0] if len(words) == 1 else code.vector(words)
                code.store(value, self._pointer(group[0]), self.dtype.itemsize * len(group))


def offset_address(emit: Emitter, offset: int | None) -> Reg:
    assert offset is not None, "shared memory has been allocated"
    return emit.code.add(emit.target.memory.shared_base(), i32(offset))
