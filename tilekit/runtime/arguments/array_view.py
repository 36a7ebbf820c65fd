"""What the runtime knows of an array argument, whichever library made it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilekit.ir.types import DType, Shape
from tilekit.signature.types import extent_name, stride_name


@dataclass(eq=False, slots=True)
class ArrayView:
    """Strided memory on the host or on a GPU. Strides count elements."""

    pointer: int
    dtype: DType
    shape: Shape
    strides: tuple[int, ...]
    device: int | None = None  # The GPU's ordinal, or None on the host.
    read_only: bool = False
    owner: Any = None  # Keeps the memory alive.
    # For torch and CuPy: gives the current stream on a device. Their users order their own work.
    current_stream: Callable[[int], Any] | None = None
    # For other libraries: the stream whose queued work the kernel must wait for.
    producer_stream: int | None = None
    # Whether the library may read or free the memory without waiting for any stream of ours.
    needs_completion: bool = False
    # For a tidy copy (aligned, native byte order) of a NumPy array: the array, and the copy back.
    original: Any = None
    write_back: Callable[[], None] | None = None
    # Whether the array overlaps another argument in a way that their tidy copies cannot keep.
    is_torn: bool = False
    tensor: Any = None  # The torch tensor that a write changes, of which autograd must be told.

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def byte_range(self) -> tuple[int, int]:
        """The lowest address of the elements, and the address after the highest."""
        if self.is_empty:
            return self.pointer, self.pointer
        itemsize = self.dtype.itemsize
        low, high = self.pointer, self.pointer + itemsize
        for extent, stride in zip(self.shape, self.strides):
            if stride < 0:
                low += (extent - 1) * stride * itemsize
            else:
                high += (extent - 1) * stride * itemsize
        return low, high

    def parameters(self, path: str, address: int) -> dict[str, int]:
        """The kernel's parameters for this array, by name, if it finds the array at `address`."""
        numbers = {path: address}
        for axis, (extent, stride) in enumerate(zip(self.shape, self.strides)):
            numbers[extent_name(path, axis)], numbers[stride_name(path, axis)] = extent, stride
        return numbers


def is_native(dtype: np.dtype) -> bool:
    """Whether all of it is in the machine's byte order. `isnative` overlooks arrays in records."""
    return dtype.isnative and (not dtype.names or dtype == dtype.newbyteorder("="))


def row_major_strides(shape: Shape) -> tuple[int, ...]:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= max(extent, 1)
    return tuple(reversed(strides))


def overlapping_runs(views: Sequence[ArrayView]) -> list[list[ArrayView]]:
    """Partition `views` so that byte ranges which overlap, directly or not, are together."""
    runs: list[list[ArrayView]] = []
    end = 0
    ranges = [(view.byte_range, view) for view in views]
    for (low, high), view in sorted(ranges, key=lambda entry: entry[0]):
        if low == high:
            runs.insert(0, [view])
        elif low < end:
            runs[-1].append(view)
            end = max(end, high)
        else:
            runs.append([view])
            end = high
    return runs
