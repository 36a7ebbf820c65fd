"""Builds per-thread programs straight from the CPU target's primitives."""

import numpy as np

from tilekit.arch import Arch
from tilekit.codegen.llvm import TRUE, Reg, i32
from tilekit.errors import Location
from tilekit.ir.core import Kernel, Parameter, Value
from tilekit.ir.types import TileType, global_pointer
from tilekit.options import Options
from tilekit.targets.host import jit
from tilekit.targets.host.target import HostTarget

ALL_LANES = i32(-1)


def aligned(array):
    """A copy that starts at a multiple of 16 bytes."""
    storage = np.empty(array.nbytes + 16, np.uint8)
    copy = storage[-storage.ctypes.data % 16 :][: array.nbytes].view(array.dtype)
    copy[:] = array.ravel()
    return copy.reshape(array.shape)


def swizzled(array, span):
    """`array` in shared memory: chunk c of 128-byte line n moves to c ^ n, in its span."""
    chunks = array.ravel().view(np.uint8).reshape(-1, 16)
    order = [n ^ n // 8 % (span // 16) for n in range(len(chunks))]
    return chunks[order].view(array.dtype).reshape(array.shape)


class Program(HostTarget):
    """A kernel whose parameters point to `arrays`."""

    def __init__(self, *arrays, model="tile"):
        pointers = [Parameter(f"p{n}", Value(TileType(global_pointer))) for n in range(len(arrays))]
        super().__init__(Kernel("test", Options(), model, pointers), Arch(90))
        self.arrays = arrays
        self.tid = self.threads.special("tid")

    def at_line(self, line):
        self.location = Location("program.py", "test", line)

    def when(self, predicate, x, y):
        return self.code.when(self.code.icmp(predicate, x, y))

    def pointer(self, array, offset):
        (position,) = (n for n, other in enumerate(self.arrays) if other is array)
        return self.code.advance(self.parameter(position), offset)

    def row(self, array, index=None):
        """A pointer to `array[index]`: by default, this thread's row."""
        return self.pointer(array, self.code.mul(index or self.tid, array.strides[0]))

    def read(self, array, type="i32", index=None):
        row = self.row(array, index)
        offsets = range(0, array.strides[0], 8 if type in ("i64", "double") else 4)
        return [self.code.load(type, self.code.advance(row, offset)) for offset in offsets]

    def write(self, array, values, index=None):
        row, size = self.row(array, index), array.strides[0] // len(values)
        for position, value in enumerate(values):
            self.code.store(value, self.code.advance(row, position * size))

    def shared(self, offset=0):
        return self.code.add(self.memory.shared_base(), offset)

    def own_word(self, thread=None):
        """A pointer to one word of shared memory for each thread."""
        return self.memory.shared_pointer(self.shared(self.code.mul(thread or self.tid, 4)))

    def copy_words(self, array, *, to_shared):
        """Copy between an array and the start of shared memory, between barriers."""
        self.threads.barrier(i32(0))
        stride = self.code.mul(self.threads.special("ntid"), 4)
        with self.code.count(self.code.mul(self.tid, 4), array.nbytes, stride) as offset:
            ends = [self.pointer(array, offset), self.memory.shared_pointer(self.shared(offset))]
            source, target = ends if to_shared else ends[::-1]
            self.code.store(self.code.load("i32", source), target)
        self.copies.fence_async_proxy()
        self.threads.barrier(i32(0))

    def load_word(self, pointer, order="weak"):
        return self.memory.load(pointer, TRUE, [Reg("i32", "0")], order, "device")[0]

    def launch(self, kernel, block=32, grid=1, shared_bytes=0, tensor_maps=(), cluster=1):
        grid, block = ((*np.atleast_1d(x).tolist(), 1, 1)[:3] for x in (grid, block))
        addresses = np.array([array.ctypes.data for array in self.arrays], np.int64)
        ranges = [jit.Range(*np.lib.array_utils.byte_bounds(array)) for array in self.arrays]
        kernel.launch(grid, block, shared_bytes, addresses.tobytes(), tensor_maps, ranges, cluster)

    def run(self, *args, **kwargs):
        self.launch(jit.LoadedKernel(jit.compile_object(self.finish())), *args, **kwargs)
