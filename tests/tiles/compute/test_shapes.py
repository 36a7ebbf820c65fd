import numpy as np
import pytest

import tilekit as tk
from support.tiles import check, compute, random, refuse


def test_factories():
    def made(n):
        filled = tk.zeros((2, 4), tk.int8), tk.ones(2, tk.float16), tk.full((), n, tk.float64)
        return *filled, tk.arange(256, dtype=tk.int64, start=n, step=-2), tk.arange(4, dtype="f4")

    filled = np.zeros((2, 4), np.int8), np.ones(2, np.float16), np.float64(5)
    check(made, [np.int32(5)], (*filled, 5 - 2 * np.arange(256), np.arange(4, dtype="f4")))


def test_astile_mixes_constants_and_run_time_scalars():
    def made(n):
        return tk.astile(((1, n, 3, 4.5), (n * 2, 6, 7, 8)), dtype="f4"), tk.astile(n, dtype="i1")

    check(made, [np.int32(9)], (np.float32([[1, 9, 3, 4.5], [18, 6, 7, 8]]), np.int8(9)))


def test_rearranging_axes():
    def rearranged(x):
        swapped = x.permute((2, 0, -2)), x.transpose(0, 2), tk.transpose(x.reshape((16, -1)))
        widened = tk.expand_dims(x, -1), tk.broadcast_to(x[:, None], (2, 2, 4, 8, 16))
        return *swapped, *widened, x[None, ..., None, :]

    x = random((2, 8, 16))
    swapped = x.transpose(2, 0, 1), x.T, x.reshape(16, -1).T
    widened = x[..., None], np.broadcast_to(x[:, None], (2, 2, 4, 8, 16))
    check(rearranged, [x], (*swapped, *widened, x[None, ..., None, :]))


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.int64])
def test_cat(dtype):
    x, y = random((4, 32), dtype), random((4, 32), dtype, seed=1)
    expected = np.concatenate([x, y], 0), np.concatenate([x, y], 1)
    check(lambda x, y: (tk.cat((x, y), 0), tk.cat((x, y), -1)), [x, y], expected)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float32, np.float64])
def test_extract_and_insert_at_run_time_indices(dtype):
    def parts(x, patch, i):
        taken = x.extract((i, 1), (4, 16)), x.extract((0, i), (16, 2)), x.extract((i, 9), ())
        return *taken, x.insert((i, 1), patch), x.insert((i, 9), True)

    x, patch = random((16, 32), dtype), random((4, 16), dtype, seed=1)
    patched, poked = x.copy(), x.copy()
    patched[12:, 16:], poked[3, 9] = patch, 1
    check(parts, [x, patch, np.int32(3)], (x[12:, 16:], x[:, 6:8], x[3, 9], patched, poked))


def test_extract_keeps_every_bit():
    bits = np.array([0x80000000, 0x7FC01234, 1, 2], np.uint32)
    x = bits.view(np.float32)
    (part,) = compute(lambda x: tk.extract(x, 0, 2), [x], [x[:2]])
    assert part.view(np.uint32).tolist() == bits[:2].tolist()


def matrix():
    return tk.ones((4, 8), tk.int32)


@pytest.mark.parametrize(
    "function, error, match",
    [
        (lambda: tk.zeros((4, 0), tk.int32), tk.TileTypeError, "positive"),
        (lambda: tk.zeros((tk.bid(0),), tk.int32), tk.TileTypeError, "Constant"),
        (lambda: tk.zeros((1025, 513), tk.int8), tk.TileValueError, r"\(1025, 513\), padded"),
        (lambda: tk.zeros((2048, 1024), tk.int8), tk.TileValueError, "elements"),
        (lambda: tk.astile(((1, 2), (3,)), dtype=tk.int32), tk.TileTypeError, "differ"),
        (lambda: tk.arange(5, 2), tk.TileTypeError, "no elements"),
        (lambda: tk.arange(6) + tk.arange(7), tk.TileTypeError, r"\(6,\) and \(7,\)"),
        (lambda: matrix().reshape((3, -1)), tk.TileTypeError, "cannot be reshaped"),
        (lambda: matrix().permute((1, -1)), tk.TileTypeError, "once"),
        (lambda: matrix().transpose(0), tk.TileTypeError, "both"),
        (lambda: matrix().item(), tk.TileTypeError, "cannot be reshaped"),
        (lambda: matrix()[4], tk.TileTypeError, "out of range"),
        (lambda: matrix()[:, 5:5], tk.TileTypeError, "no elements"),
        (lambda: matrix()[0, tk.arange(2)], tk.TileTypeError, "take_along_axis"),
        (lambda: matrix().extract((0, 0), (2, 3)), tk.TileTypeError, "do not divide"),
        (lambda: tk.concat((matrix(), matrix().T)), tk.TileTypeError, "cannot be joined"),
        (lambda: matrix()[:, :, :], tk.TileTypeError, "more axes"),
        (lambda: matrix().extract((2, 0), (2, 8)), tk.TileTypeError, "out of range"),
        (lambda: matrix().insert((0, 0), tk.int8(1)), tk.TileTypeError, "int8"),
        (lambda: tk.broadcast_to(matrix(), (8, 8)), tk.TileTypeError, "does not broadcast"),
        (lambda: tk.cat((matrix(), matrix().transpose()), 0), tk.TileTypeError, "one type"),
    ],
)
def test_misuse_is_explained(function, error, match):
    refuse(function, [], error, match)
