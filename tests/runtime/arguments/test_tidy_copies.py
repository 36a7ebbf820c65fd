"""Views that a kernel can reach only through copies overlap as the user's do."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tilekit as tk
from tilekit import simt


@simt.jit
def relay(first, second):
    for i in range(len(first)):
        first[i] += 10 + i
        second[i] += first[i]


def in_bytes(dtype, *starts_and_steps):
    return lambda memory: [np.ndarray(4, dtype, memory, at, step) for at, step in starts_and_steps]


VIEWS = {
    "swapped": in_bytes(">i4", (0, 4), (4, 4)),
    "swapped and reversed": in_bytes(">i4", (1, 4), (13, -4)),
    "misaligned": in_bytes("<i4", (1, 4), (5, 8)),
    "one packed field": in_bytes("<i4", (1, 5), (6, 5)),
    "two packed fields": in_bytes("<i4", (1, 9), (5, 9)),
    "steps with no common factor": in_bytes("<i4", (1, 4), (1, 17)),
    "one element four times": in_bytes(">i4", (0, 0), (16, 4)),
    "bytes of misaligned words": lambda memory: [memory[1:17].view("i4"), memory[1:17:4]],
}


@pytest.mark.parametrize("views", VIEWS)
def test_a_kernel_does_what_python_would(views):
    memory, expected = np.ones(64, np.uint8), np.ones(64, np.uint8)
    relay[1, 1](*VIEWS[views](memory))
    first, second = VIEWS[views](expected)
    for i in range(4):
        first[i] += 10 + i
        second[i : i + 1] += first[i : i + 1].astype(second.dtype)
    assert_array_equal(memory, expected)


def test_bytes_with_two_meanings_can_be_read_but_not_written():
    swapped = np.arange(8, dtype=">i4")
    straddling = as_strided(swapped.view("u1")[2:6].view(">i4"), (4,), (4,))
    for other in (swapped.view("<i4"), straddling):
        tk.kernel(lambda first, second: None)[1](swapped, other)
        with pytest.raises(tk.TileError, match="'first'.*byte order or alignment"):
            relay[1, 1](swapped[:4], other)
    assert_array_equal(swapped, range(8))
