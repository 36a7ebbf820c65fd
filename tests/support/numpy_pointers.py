"""Enough of `triton.language` on NumPy to run the kernels of `random_pointers` as plain Python."""

import builtins

import numpy as np

float16, float32, int32, int64 = np.float16, np.float32, np.int32, np.int64
_program = 0


class Undefined(Exception):
    """The program leaves its memory or writes an element twice at once, so it has no meaning."""


class Tensor(np.ndarray):
    """Integers wrap round, and their division rounds toward zero."""

    def to(self, dtype):
        return self.astype(dtype)

    def __mod__(self, other):
        return np.fmod(self, other)

    def __floordiv__(self, other):
        return np.floor_divide(self - self % other, other)

    def __iadd__(self, other):
        return self + other


def tensor(x, dtype=None):
    return np.asarray(x, dtype).view(Tensor)


class Pointer:
    __array_ufunc__ = None

    def __init__(self, memory, offsets):
        self.memory, self.offsets = memory, np.asarray(offsets, int64)

    def __add__(self, steps):
        return Pointer(self.memory, self.offsets + np.asarray(steps))

    def __sub__(self, steps):
        return self + -steps

    def selected(self, mask):
        offsets, mask = np.broadcast_arrays(self.offsets, np.asarray(mask, bool))
        if ((offsets[mask] < 0) | (offsets[mask] >= self.memory.size)).any():
            raise Undefined
        return offsets[mask], mask


class BlockPointer:
    def __init__(self, base, shape, strides, offsets, block_shape, order=None):
        self.layout, self.offsets, self.block_shape = (base, shape, strides), offsets, block_shape

    def elements(self, checked):
        (pointer, shape, strides), mask = self.layout, True
        for axis, index in enumerate(np.indices(self.block_shape)):
            index = index + self.offsets[axis]
            pointer += index * strides[axis]
            if axis in checked:
                mask = mask & (index >= 0) & (index < shape[axis])
        return pointer, mask


make_block_ptr = BlockPointer


def advance(block, steps):
    offsets = [at + step for at, step in zip(block.offsets, steps)]
    return BlockPointer(*block.layout, offsets, block.block_shape)


def load(pointer, mask=True, other=0, boundary_check=()):
    if isinstance(pointer, BlockPointer):
        pointer, mask = pointer.elements(boundary_check)
    offsets, mask = pointer.selected(mask)
    result = np.full(mask.shape, other, pointer.memory.dtype)
    result[mask] = pointer.memory[offsets]
    return tensor(result)


def store(pointer, value, mask=True):
    offsets, mask = pointer.selected(mask)
    if np.unique(offsets).size < offsets.size:
        raise Undefined
    pointer.memory[offsets] = np.broadcast_to(value, mask.shape)[mask]


def program_id(axis):
    return tensor(_program, int32)


def arange(start, stop):
    return tensor(np.arange(start, stop), int32)


def zeros(shape, dtype):
    return tensor(np.zeros(shape, dtype))


def where(condition, x, y):
    return tensor(np.where(condition, x, y))


def dot(x, y, total):
    return total + x.to(float32) @ y.to(float32)


def range(*bounds):
    return [tensor(index, int32) for index in builtins.range(*bounds)]


def launch(function, programs, *arguments):
    global _program
    for _program in builtins.range(programs):
        function(*(tensor(x, int32) if isinstance(x, int) else x for x in arguments))
