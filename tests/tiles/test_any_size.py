"""Tiles whose extents are not powers of two. Their padding must never show."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.tiles import check, random


def test_reductions_and_scans_leave_out_the_padding():
    def combine(x):
        x = x - 20  # The padding of a load is zero no longer.
        best, order = x.topk(3)
        return (
            *(x.sum(), x.sum(0), (x + 30).min(1), x.max(0), x.argmin(), x.argmax(1), x.mean(1)),
            *(x.cumsum(1, reverse=True), x.sort(0), best, order, (x != -20).all()),
            tk.reduce(x, 1, lambda a, b: a + b + 1, -1),
            tk.histogram(x + 20, 7),
        )

    given = np.random.default_rng(0).permutation(30).reshape(5, 6).astype(np.int32) - 40
    x, order = given - 20, np.argsort(-given)[:, :3]
    integers = [x.sum(), x.sum(0), (x + 30).min(1), x.max(0), x.argmin(), x.argmax(1)]
    rest = [x[:, ::-1].cumsum(1)[:, ::-1], np.sort(x, 0), np.take_along_axis(x, order, 1), order]
    expected = (
        *map(np.int32, integers),
        np.float32(x.mean(1)),
        *map(np.int32, rest),
        np.True_,
        np.int32(x.sum(1) + 5),
        np.zeros(7, np.int32),
    )
    check(combine, [given], expected, rtol=1e-6)


def test_reshapes_keep_row_major_order():
    def rearrange(x):
        flat = x.reshape(-1)
        return flat, flat.reshape((3, 2, 5)), x.T.reshape((2, 15)), tk.pack_to_bytes(x)

    x = random((5, 6), np.int16)
    flat = x.ravel()
    check(rearrange, [x], (flat, flat.reshape(3, 2, 5), x.T.reshape(2, 15), flat.view(np.uint8)))


def test_no_access_touches_the_padding():
    @tk.kernel
    def touch(stored, scattered, counts, added):
        places = tk.arange(3)[:, None] * 8 + tk.arange(5)
        tk.store(stored, (1, 1), tk.ones((3, 5), tk.int32))
        tk.scatter(scattered, places, 1, check_bounds=False)
        tk.atomic_add(counts, tk.zeros_like(places), 1)
        added.tiled_view((3, 5)).atomic_store_add((1, 1), tk.ones((3, 5), tk.int32))

    stored, added, expected = np.zeros((3, 8, 16), np.int32)
    scattered, counts = np.zeros(21, np.int32), np.zeros(1, np.int32)
    touch[1](stored, scattered, counts, added)
    expected[3:6, 5:10] = 1
    assert_array_equal(stored, expected)
    assert_array_equal(added, expected)
    assert_array_equal(scattered, np.arange(21) % 8 < 5)
    assert counts == 15


def test_prints_and_failures_show_the_true_tile():
    @tk.kernel(debug=True)
    def show(limit):
        x = tk.arange(3)[:, None] * 50 + tk.arange(50)
        print(x[:2, :3], x)
        tk.assert_(x < limit)

    with tk.capture_prints() as log:
        show[1](150)
    x = np.arange(150).reshape(3, 50)
    assert log.text == f"{x[:2, :3].tolist()} {x.tolist()}\n"
    assert_array_equal(log.records[0].values[1], x)
    with pytest.raises(tk.TileAssertionError, match=r"\(2, 7\)"), tk.capture_prints():
        show[1](107)


@tk.kernel
def multiply(a, b, out, M: tk.Constant[int], N: tk.Constant[int], K: tk.Constant[int]):
    total = tk.zeros((M, N))
    for k in range(2):
        total = tk.mma(tk.load(a, (1, k), (M, K)), tk.load(b, (k, 1), (K, N)), total)
    tk.store(out, (1, 1), total)


@pytest.mark.parametrize("m, n, k", [(48, 80, 40), (5, 3, 7)])
def test_a_product_reads_and_writes_only_its_own_tiles(m, n, k):
    a, b = np.full((2, 256, 256), np.nan, np.float16)
    left, right = a[m : 2 * m, : 2 * k], b[: 2 * k, n : 2 * n]
    left[:], right[:] = random(left.shape, np.int8) % 5, random(right.shape, np.int8) % 5
    out, expected = np.zeros((2, 256, 256), np.float32)
    multiply[1](a, b, out, m, n, k)
    expected[m : 2 * m, n : 2 * n] = left.astype(np.float32) @ right
    assert_array_equal(out, expected)


def test_a_product_does_not_pay_for_the_next_power_of_two():
    a, out = np.zeros((256, 256), np.float16), np.zeros((256, 256), np.float32)
    ptx = multiply.compile(a, a.copy(), out, 64, 80, 96, arch="sm_90").ptx
    assert ptx.count("wgmma.mma_async") == ptx.count("m64n80k16") == 96 // 16
    assert "cp.async.bulk.tensor" in ptx


@pytest.mark.parametrize("columns", [48, 96])
def test_sums_that_a_loop_adds_to_memory_wait_for_their_staging(columns):
    @tk.kernel
    def add_products(a, b, out):
        for i in range(tk.num_tiles(a, 0, (64, 64))):
            product = tk.load(a, (i, 0), (64, 64)) @ tk.load(b, (0, 0), (64, columns))
            out.tiled_view((64, columns)).atomic_store_add((i, 0), product.astype(out.dtype))

    rng = np.random.default_rng(0)
    a, b = (rng.integers(3, size=shape).astype(np.float16) for shape in [(256, 64), (64, columns)])
    out = np.ones((256, columns), np.float32)
    add_products[1](a, b, out)
    assert_array_equal(out, a @ b + 1)
