"""Copies strided host arrays to and from a GPU, where they keep their strides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.gpu.driver import call

_BYTES_PER_CALL = 1 << 16  # About what could be copied in the time that starting a copy takes.


def upload(view: ArrayView, shift: int, stream: int) -> None:
    """Copy each element of `view` to the device address `shift` bytes past its own."""
    low, high = view.byte_range
    for start, size in _runs(view) or [(low, high - low)]:
        call("cuMemcpyHtoDAsync", start + shift, start, size, stream)


def download(view: ArrayView, shift: int, stream: int) -> None:
    """The reverse of `upload`, which waits for the stream. It leaves the gaps as they are."""
    if runs := _runs(view):
        for start, size in runs:
            call("cuMemcpyDtoHAsync", start, start + shift, size, stream)
        call("cuStreamSynchronize", stream)
        return
    low, high = view.byte_range
    span = np.empty(high - low, np.uint8)
    call("cuMemcpyDtoHAsync", span.ctypes.data, low + shift, span.size, stream)
    call("cuStreamSynchronize", stream)
    _elements(view, view.pointer)[...] = _elements(view, span.ctypes.data + view.pointer - low)


def _runs(view: ArrayView) -> list[tuple[int, int]] | None:
    """The address and size of each contiguous run, or None if a copy for each is too slow."""
    itemsize = size = view.dtype.itemsize
    outer: list[range] = []
    for step, extent in sorted(zip((abs(n) * itemsize for n in view.strides), view.shape)):
        if step <= size and not outer:
            size += (extent - 1) * step
        elif extent > 1:
            outer.append(range(0, extent * step, step))
    low, high = view.byte_range
    if outer and math.prod(map(len, outer)) * _BYTES_PER_CALL > high - low:
        return None
    offsets: Iterator[int] = map(sum, itertools.product(*outer))
    return [(low + offset, size) for offset in offsets]


def _elements(view: ArrayView, address: int) -> np.ndarray:
    """The host memory at `address`, laid out like `view`, as raw bytes."""
    itemsize = view.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"|V{itemsize}",
        "shape": view.shape,
        "strides": tuple(stride * itemsize for stride in view.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
