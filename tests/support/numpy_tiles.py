"""The part of the tile language that random kernels use, written with NumPy.

Those kernels keep their floats exact, so float64 stands in for every float dtype.
"""

from itertools import accumulate
from types import SimpleNamespace

import numpy as np

from support import numpy_random as random  # noqa: F401

float8_e4m3fn = bfloat16 = float16 = tfloat32 = float32 = float64 = np.float64
PaddingMode = SimpleNamespace(ZERO=0)
MemoryOrder = SimpleNamespace(RELAXED=None, ACQ_REL=None)
cat, permute = np.concatenate, np.transpose

_running = SimpleNamespace(block=0, blocks=0)


def __getattr__(name):
    """Whatever is not defined here has the same name and meaning in NumPy."""
    return getattr(np, name)


def launch(function, blocks, *arguments):
    _running.blocks = blocks
    with np.errstate(all="ignore"):
        for _running.block in range(blocks):
            function(*arguments)


def bid(axis):
    return _running.block


def num_blocks(axis):
    return _running.blocks


def _window(array, index, shape):
    return array[tuple(slice(n * extent, (n + 1) * extent) for n, extent in zip(index, shape))]


def _tile_dtype(array):
    return array.dtype if array.dtype.kind in "iu" else np.float64


def load(array, index, shape, order, padding_mode):
    tile = np.full(shape, padding_mode, _tile_dtype(array))
    inside = _window(array.transpose(order), index, shape)
    tile[tuple(map(slice, inside.shape))] = inside
    return tile


def store(array, index, tile):
    inside = _window(array, index, tile.shape)
    inside[...] = tile[tuple(map(slice, inside.shape))]


def exp2(x, flush_to_zero):
    return np.exp2(x)


def add_tile(array, index, tile):
    inside = _window(array, index, tile.shape)
    inside += tile[tuple(map(slice, inside.shape))].astype(array.dtype)


def gather(array, indices, padding_value):
    indices = np.broadcast_arrays(*indices)
    inside = np.all([(0 <= n) & (n < extent) for n, extent in zip(indices, array.shape)], axis=0)
    tile = np.full(inside.shape, padding_value, _tile_dtype(array))
    tile[inside] = array[tuple(n[inside] for n in indices)]
    return tile


def scatter(array, indices, tile):
    inside = indices < len(array)
    array[indices[inside]] = tile[inside]


def atomic_add(array, indices, tile, memory_order=None):
    if np.isscalar(indices):
        array[indices] += tile
        return array[indices] - tile
    inside = indices < len(array)
    np.add.at(array, indices[inside], tile[inside].astype(array.dtype))


def _atomic_extreme(ufunc):
    def update(array, indices, tile, mask):
        chosen = mask & (indices < len(array))
        ufunc.at(array, indices[chosen], tile[chosen].astype(array.dtype))

    return update


atomic_min, atomic_max = _atomic_extreme(np.minimum), _atomic_extreme(np.maximum)


def extract(x, index, shape):
    return _window(x, index, shape)


def insert(x, index, part):
    result = x.copy()
    _window(result, index, part.shape)[...] = part
    return result


def pack_to_bytes(x):
    return np.ascontiguousarray(x).reshape(-1).view(np.uint8)


def unpack_from_bytes(x, dtype):
    return x.view(dtype)


def astype(x, dtype):
    if x.dtype.kind == "f" and dtype is not np.float64:
        x = np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype)


def sum(x, axis, keepdims):
    return np.sum(x, axis, x.dtype, keepdims=keepdims)


def argmax(x, axis, keepdims):
    return np.argmax(x, axis, keepdims=keepdims).astype(np.int32)


def cumsum(x, axis, reverse):
    if reverse:
        return np.flip(cumsum(np.flip(x, axis), axis, False), axis)
    return np.cumsum(x, axis, x.dtype)


def mma(a, b, accumulator):
    return a.astype(accumulator.dtype) @ b.astype(accumulator.dtype) + accumulator


def scan(x, axis, function, identity, reverse):
    step = -1 if reverse else 1
    totals = list(accumulate(np.moveaxis(x, axis, 0)[::step], function))
    return np.stack(totals[::step], axis)


def reduce(x, axis, function, identity, keepdims):
    return scan(x, axis, function, identity, False).take([-1], axis)


def mulhi(x, y):
    return (x.astype(object) * y.astype(object) >> 8 * x.itemsize).astype(x.dtype)


def topk(x, k, axis, largest):
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    order = np.argsort(keys, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order.astype(np.int32)


def histogram(x, bins, mask):
    return np.array([np.count_nonzero(mask & (x == n)) for n in range(bins)], np.int32)
