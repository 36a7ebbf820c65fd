"""A tile that is divided by one run-time integer uses its reciprocal, and stays exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk


@tk.kernel
def divide_rows(x, divisors, quotients, remainders):
    row = tk.bid(0), 0
    tile, divisor = tk.load(x, row, (1, 1024)), tk.load(divisors, tk.bid(0), ())
    tk.store(quotients, row, tile // divisor)
    tk.store(remainders, row, tile % divisor)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_quotients_and_remainders_are_numpys(dtype):
    rng = np.random.default_rng(0)
    edges = [sign * 2**n + d for n in (0, 1, 2, 16, 30, 31) for d in (-1, 0, 1) for sign in (1, -1)]
    divisors = np.array([*edges, *rng.integers(-(2**31), 2**31, 64) >> np.arange(64) % 30])
    x = rng.integers(-(2**31), 2**31, (len(divisors), 1024))
    nearest_multiples = x[:, 512:] - x[:, 512:] % np.maximum(1, abs(divisors))[:, None]
    x[:, : len(edges)], x[:, 512:] = edges, nearest_multiples - np.arange(512) % 2
    x, divisors = x.astype(dtype), divisors.astype(dtype)
    quotients, remainders = np.empty((2, *x.shape), dtype)
    divide_rows[len(x)](x, divisors, quotients, remainders)
    with np.errstate(all="ignore"):
        assert_array_equal(quotients, x // divisors[:, None])
        assert_array_equal(remainders, x % divisors[:, None])
    assert divide_rows.compile(x, divisors, quotients, remainders).ptx.count("div.u32") == 1


def test_a_remainder_in_a_loop_avoids_the_move_that_ptxas_miscompiles():
    @tk.kernel
    def rotating(out, n, steps):
        total = tk.arange(1024, dtype=tk.int32) % n
        for step in range(steps):
            total += (step * 32 + tk.arange(1024, dtype=tk.int32)) % n
        tk.store(out, (0,), total)

    out, at = np.zeros(1024, np.int32), np.arange(1024)
    rotating[1](out, 80, 5)
    assert_array_equal(out, at % 80 + sum((step * 32 + at) % 80 for step in range(5)))
    ptx = rotating.compile(out, 80, 5, arch="sm_90").ptx
    assert "{_, " not in ptx and "shr.u64 upper" in ptx
