"""Layouts as linear maps over GF(2).

Every extent is a power of two, so an element's row-major index in its tile is a vector of bits.
A `LinearMap` stores the image of each input bit, and XORs the images of the bits that are set.
That one idea describes which thread holds an element, where the element lies in shared memory
(a swizzle is an image with two bits), and what `permute`, `broadcast` and `reduce` do to indices.

For a 4x64 tile in one warp, with 8 neighbouring elements in each thread:

    lanes     = (8, 16, 32, 64, 128)   lane 1 starts at column 8, and lane 8 at row 1
    registers = (1, 2, 4)              the index bits that no lane or warp covers

An image of zero means replication: threads that differ only in that bit hold the same elements.
Layouts never mention a shape, so a reshape changes nothing.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple, Self

LANE_BITS = 5


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def powers(start: int, stop: int) -> list[int]:
    """The powers of two from `start` up to but not including `stop`."""
    return [1 << bit for bit in range(log2(start), log2(stop))]


def axis_bits(shape: Sequence[int], axis: int) -> list[int]:
    """The index bits that make up the coordinate along `axis`, lowest first."""
    unit = math.prod(shape[axis % len(shape) + 1 :])
    return powers(unit, unit * shape[axis])


def leading(bits: Iterable[int], allowed: Container[int]) -> list[int]:
    """`bits`, up to the first one that is not `allowed`."""
    return list(takewhile(allowed.__contains__, bits))


def independent(vectors: Iterable[int], of: Iterable[int] = ()) -> list[int]:
    """Those of `vectors` that are not an XOR of earlier ones and of `of`: Gaussian elimination."""
    pivots: dict[int, int] = {}

    def admit(vector: int) -> bool:
        while vector.bit_length() in pivots:
            vector ^= pivots[vector.bit_length()]
        if vector:
            pivots[vector.bit_length()] = vector
        return vector != 0

    for vector in of:
        admit(vector)
    return [vector for vector in vectors if admit(vector)]


class LinearMap(tuple[int, ...]):
    """A linear map between bit vectors, given by the image of each input bit."""

    def __call__(self, vector: int) -> int:
        result = 0
        for image in self:
            if vector & 1:
                result ^= image
            vector >>= 1
        return result

    def then(self, other: LinearMap) -> LinearMap:
        return LinearMap(map(other, self))

    def table(self) -> list[int]:
        """The image of every input, in order."""
        table = [0]
        for image in self:
            table += [entry ^ image for entry in table]
        return table

    def inverse(self) -> LinearMap:
        """The map that takes each output back to an input that gives it. Every output needs one."""
        rows: list[tuple[int, int]] = []  # (output, the input that gives it), fully reduced
        for position, output in enumerate(self):
            source = 1 << position
            for other_output, other_source in rows:
                if output ^ other_output < output:
                    output, source = output ^ other_output, source ^ other_source
            if output:
                rows = [(o ^ output, s ^ source) if o ^ output < o else (o, s) for o, s in rows]
                rows.append((output, source))
        return LinearMap(source for _, source in sorted(rows))

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(powers(1, size))

    @classmethod
    def selection(cls, size: int, bits: Sequence[int]) -> Self:
        """From an index below `size` to the number that its `bits` spell, lowest first."""
        return cls(1 << bits.index(bit) if bit in bits else 0 for bit in powers(1, size))

    @classmethod
    def permutation(cls, shape: Sequence[int], axes: Sequence[int]) -> Self:
        """From an index in a tile permuted by `axes` to the index in the original of `shape`."""
        return cls(bit for axis in reversed(axes) for bit in axis_bits(shape, axis))

    @classmethod
    def projection(cls, shape: Sequence[int], smaller: Sequence[int]) -> Self:
        """From an index in `shape` to the index in `smaller`, where some axes have extent 1."""
        images: list[int] = []
        for axis in reversed(range(len(shape))):
            kept = axis_bits(smaller, axis) if smaller else []
            images += kept or [0] * log2(shape[axis])
        return cls(images)

    @classmethod
    def coordinate(cls, shape: Sequence[int], axis: int) -> Self:
        """From an index in `shape` to its coordinate along `axis`."""
        axis %= len(shape)
        return cls.projection(shape, [n if i == axis else 1 for i, n in enumerate(shape)])


class Layout(NamedTuple):
    """How a tile of `size` elements is spread over a block's registers.

    `threads` maps a thread's number, lane bits first, to the index of its first element. Each image
    is a distinct single bit, or zero. The remaining index bits number the thread's registers.
    """

    size: int
    threads: LinearMap

    def __str__(self) -> str:
        parts = (",".join(map(str, images)) for images in (self.lanes, self.warps))
        return "<lanes {} warps {}>".format(*parts).replace(" warps >", ">")

    @property
    def lanes(self) -> tuple[int, ...]:
        return self.threads[:LANE_BITS]

    @property
    def warps(self) -> tuple[int, ...]:
        return self.threads[LANE_BITS:]

    @property
    def registers(self) -> LinearMap:
        return LinearMap(bit for bit in powers(1, self.size) if bit not in self.threads)

    @property
    def replica_mask(self) -> int:
        """The bits of a thread's number that do not change what it holds."""
        return sum(1 << position for position, image in enumerate(self.threads) if not image)

    def through(self, indices: LinearMap) -> Layout:
        """The layout in which each thread holds the images of the elements that it holds now."""
        return Layout(sum(indices) + 1, self.threads.then(indices))

    @staticmethod
    def spread(size: int, threads: int, bits: Sequence[int]) -> Layout:
        """Give `bits` to the lanes and then the warps. Threads left over are replicas."""
        count = log2(threads)
        return Layout(size, LinearMap([*bits, *[0] * count][:count]))


UNASSIGNED = Layout(1, LinearMap())
