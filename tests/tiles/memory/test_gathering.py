import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.tiles import random, refuse


def test_gather_broadcasts_indices_and_pads_what_is_outside_or_masked():
    @tk.kernel
    def pick(x, rows, out):
        column = tk.arange(8, dtype=tk.int32) - 1
        row = tk.load(rows, 0, 4)[:, None]
        tk.store(out, (0, 0), tk.gather(x, (row, column), mask=column != 2, padding_value=-1))

    x, out = random((6, 5)).T[::-1], np.zeros((4, 8), np.float32)
    expected = np.full_like(out, -1)
    expected[[0, 3], 1:7] = x[[4, 0]]
    expected[:, 3] = -1
    pick[1](x, np.array([4, -1, 2**32, 0]), out)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32, np.uint64])
def test_scatter_skips_indices_outside_the_array(dtype):
    @tk.kernel
    def put(indices, out):
        tk.scatter(out, tk.load(indices, 0, 4), tk.arange(4, dtype=tk.int32, start=1))

    canvas = np.zeros(16, np.int32)
    put[1](np.array([5, -1, 0, 6]).astype(dtype), canvas[4:10])
    assert canvas.tolist() == [0] * 4 + [3, 0, 0, 0, 0, 1] + [0] * 6


def test_empty_arrays_and_an_empty_grid():
    @tk.kernel
    def summarize(x, out):
        tk.store(out, 0, x.shape[0])
        tk.store(out, 1, tk.sum(tk.gather(x, tk.arange(4, dtype=tk.int32), padding_value=3)))

    empty, out = np.zeros(0, np.int32), np.full(2, -1, np.int32)
    summarize[tk.cdiv(empty.size, 8)](empty, out)
    assert out.tolist() == [-1, -1]
    summarize[1](empty, out)
    assert out.tolist() == [0, 12]


def test_advanced_indexing_moves_rows():
    @tk.kernel
    def move(x, rows, start, out):
        chosen = tk.load(rows, 0, 4)
        tile = tk.load_advanced_indexing(x, (chosen, tk.Slice(start, 8)), padding_mode="ZERO")
        tk.store_advanced_indexing(out, (tk.Slice(0, 8), chosen), tile.transpose())

    x, rows, out = random((6, 10)), np.int32([5, 0, 9, 2]), np.ones((8, 10), np.float32)
    expected = out.copy()
    expected[:, rows] = np.pad(x, 4)[4:, 4:][rows, 3:11].T
    move[1](x, rows, 3, out)
    assert_array_equal(out, expected)


def test_raw_memory_is_addressed_in_elements():
    @tk.kernel
    def diagonal(x, out):
        i = tk.arange(4, dtype=tk.int32)
        values = x.get_raw_memory().load_offset(i * (x.strides[0] + 1), mask=i < 3, padding_value=9)
        out.get_raw_memory().store_offset(3 - i, values)

    x, out = np.arange(9, dtype=np.int16).reshape(3, 3), np.zeros(4, np.int16)
    diagonal[1](x, out)
    assert out.tolist() == [9, 8, 4, 0]


def lanes():
    return tk.arange(4, dtype=tk.int32)


@pytest.mark.parametrize(
    "function, match",
    [
        (lambda x: tk.gather(x, lanes()), "each of 2 axes"),
        (lambda x: tk.gather(x, (0, lanes() / 2)), "integers"),
        (lambda x: tk.gather(x, (0, lanes()), mask=lanes()), "bools"),
        (lambda x: tk.scatter(x, (0, 0), lanes()), "does not broadcast"),
        (lambda x: tk.load_advanced_indexing(x, (lanes(), lanes())), "a Slice for each other"),
        (lambda x: tk.load_advanced_indexing(x, (lanes(), tk.Slice(0, 0))), "positive"),
        (lambda x: tk.store_advanced_indexing(x, (lanes(), tk.Slice(0, 2)), lanes()), "shape"),
    ],
)
def test_misuse_is_explained(function, match):
    refuse(function, [np.zeros((4, 4), np.int32)], tk.TileTypeError, match)
