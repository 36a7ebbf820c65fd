"""Keeps arrays overlapping when a kernel can address only copies of them.

A NumPy array with swapped bytes or misaligned elements is copied for a launch. Had two views of the
same elements a copy each, neither would see the other's writes, and the second to be copied back
would undo those of the first. So such views move into one buffer, and overlap as before.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from tilekit.ir.types import uint8
from tilekit.runtime.arguments.array_view import ArrayView, is_native

_MOST_WORK = 100_000  # Deciding whether strided arrays share a byte can take exponential time.


def share_copies(views: Sequence[ArrayView]) -> bool:
    """Move the views that need it into common buffers, and say whether any has changed."""
    if all(view.original is None for view in views):
        return False
    sources = {v: _source(v) for v in views if v.device is None and not v.is_empty}
    groups: list[list[ArrayView]] = []
    for view, source in sources.items():
        met = [g for g in groups if any(_share_bytes(source, sources[other]) for other in g)]
        groups = [g for g in groups if g not in met] + [[*itertools.chain(*met), view]]
    changed = False
    for group in groups:
        arrays = [sources[view] for view in group]
        if all(view.original is None for view in group):
            continue
        if len(group) == 1 and not _may_overlap_itself(arrays[0]):
            continue
        if copies := _shifted(arrays) or _respaced(arrays):
            for view, array, copy in zip(group, arrays, copies):
                _move(view, array, copy)
            changed = True
        else:
            for view in group:
                view.is_torn = True
    return changed


def _shifted(arrays: list[np.ndarray]) -> list[np.ndarray] | None:
    """Views of one new buffer with the same strides, if some offset aligns all of `arrays`."""
    widest = max(arrays, key=lambda array: array.itemsize)
    for array in arrays:
        distances = _address(array) - _address(widest), *_steps(array)
        if not is_native(array.dtype) or any(n % array.itemsize for n in distances):
            return None
    low, high = _bounds(arrays)
    low -= (low - _address(widest)) % math.lcm(*(array.itemsize for array in arrays))
    buffer = np.empty(high - low, np.uint8)
    return [np.ndarray(a.shape, a.dtype, buffer, _address(a) - low, a.strides) for a in arrays]


def _respaced(arrays: list[np.ndarray]) -> list[np.ndarray] | None:
    """Views of one new buffer with aligned strides, if no two elements overlap only in part."""
    if len({_unswapping(array.dtype) for array in arrays}) > 1:
        return None
    size, (low, high) = arrays[0].itemsize, _bounds(arrays)
    distances = [n for array in arrays for n in (_address(array) - low, *_steps(array))]
    spacing = math.gcd(*distances) or size
    if spacing < size:
        heads = [_bytes_at(_address(a), 1, a.shape, a.strides) for a in arrays]
        tails = [_bytes_at(_address(a) + 1, size - 1, a.shape, a.strides) for a in arrays]
        if any(itertools.starmap(_share_bytes, itertools.product(heads, tails))):
            return None
    buffer = np.empty(((high - low) // spacing + 1) * size, np.uint8)
    return [
        np.ndarray(
            array.shape,
            array.dtype.newbyteorder("="),
            buffer,
            (_address(array) - low) // spacing * size,
            [stride // spacing * size for stride in array.strides],
        )
        for array in arrays
    ]


def _unswapping(dtype: np.dtype) -> object:
    """Equal for dtypes whose copies put each byte of an element in the same place."""
    if is_native(dtype):
        return dtype.itemsize
    return (dtype.itemsize, "reversed") if dtype.kind in "iufmM" else dtype


def _move(view: ArrayView, array: np.ndarray, copy: np.ndarray) -> None:
    np.copyto(copy, array)
    view.pointer, view.owner = _address(copy), (view.owner, copy)
    view.strides = tuple(stride // copy.itemsize for stride in copy.strides)
    view.write_back = functools.partial(np.copyto, array, copy)


def _source(view: ArrayView) -> np.ndarray:
    """The user's own memory."""
    if view.original is not None:
        return view.original
    size = view.dtype.itemsize
    return _bytes_at(view.pointer, size, view.shape, tuple(n * size for n in view.strides))


def _bytes_at(
    address: int, itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> np.ndarray:
    interface = {"version": 3, "data": (address, False), "typestr": f"|V{itemsize}"}
    interface |= {"shape": shape, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share_bytes(first: np.ndarray, second: np.ndarray) -> bool:
    return np.may_share_memory(first, second, _MOST_WORK)  # type: ignore[arg-type]


def _may_overlap_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for step, extent in sorted(zip(map(abs, array.strides), array.shape)):
        if extent > 1 and step < reach:
            return True
        reach += (extent - 1) * step
    return False


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _steps(array: np.ndarray) -> list[int]:
    """The strides of the axes that have a second element."""
    return [stride for stride, extent in zip(array.strides, array.shape) if extent > 1]


def _bounds(arrays: list[np.ndarray]) -> tuple[int, int]:
    """The lowest address of the elements, and the address after the highest."""
    as_bytes = [
        ArrayView(_address(a), uint8, (*a.shape, a.itemsize), (*a.strides, 1)) for a in arrays
    ]
    lows, highs = zip(*(view.byte_range for view in as_bytes))
    return min(lows), max(highs)
