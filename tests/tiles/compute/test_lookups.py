import numpy as np
import pytest

import tilekit as tk
from support.tiles import check, random, refuse


@pytest.mark.parametrize(
    "dtype, shape, axis", [(np.bool_, (4, 8), 1), (np.float16, (64, 1), 0), (np.int64, (1, 1), 0)]
)
def test_indices_wrap_and_the_other_axes_broadcast(dtype, shape, axis):
    x, indices = random((4, 32), dtype), random(shape, np.int8)
    expected = np.take_along_axis(x, indices % x.shape[axis], axis)
    check(lambda x, indices: tk.take_along_axis(x, indices, axis), [x, indices], expected)


def test_a_histogram_skips_what_is_masked_or_out_of_range():
    x, mask = random((8, 64), np.int64) % 24 - 4, random((8, 1), np.bool_)
    x[:, 0] = 2**32
    counted = x[mask & (x >= 0) & (x < 16)]
    expected = np.bincount(counted, minlength=16).astype(np.int32), np.int32([0, 1])

    def count(x, mask):
        return tk.histogram(x, 16, mask=mask), tk.histogram(1, 2)

    check(count, [x, mask], expected)


@pytest.mark.parametrize(
    "function, match",
    [
        (lambda: tk.histogram(tk.zeros(4, "f4"), 4), "must hold integers"),
        (lambda: tk.take_along_axis(tk.zeros((4, 4), "f4"), tk.zeros(4, "i4")), "as many axes"),
        (lambda: tk.topk(tk.zeros(4, "f4"), 8), "only 4 elements"),
    ],
)
def test_misuse_is_explained(function, match):
    refuse(function, [], tk.TileTypeError, match)
