import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers
from support.random_products import generate


def square(x, out):
    tile = tk.load(x, (0, 0), (64, 64))
    tk.store(out, (0, 0), tk.mma(tile, tile, tk.zeros((64, 64), tk.float64)))


@pytest.mark.parametrize(
    "options, directive",
    [
        ({}, ".minnctapersm 1\n"),
        ({"occupancy": 16}, ".minnctapersm 8\n"),
        ({"max_registers": 32}, ".maxnreg 64\n"),
    ],
)
def test_a_limit_is_stated_and_is_never_too_low(options, directive):
    kernel = tk.kernel(square, num_worker_warps=4, **options)
    x, out = integers((64, 64), np.float64), np.zeros((64, 64))
    kernel[1](x, out)
    assert_array_equal(out, exact(x, x))
    assert directive in kernel.compile(x, out, arch="sm_90").ptx


@pytest.mark.gpu
def test_two_sums_that_spill():
    program = generate(600914)
    assert program.source.count("tk.zeros((39, 64), tk.float64)") == 2
    program.check()
