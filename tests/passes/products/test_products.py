"""Every way from an `mma` to the hardware gives the exact product of small integers."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from numpy.testing import assert_array_equal

import tilekit as tk
from support.architectures import remarks
from support.matrices import exact, integers

Size = tk.Constant[int]
ZERO = tk.PaddingMode.ZERO


@tk.kernel
def matmul(a, b, out, BM: Size, BN: Size, BK: Size, TF32: tk.Constant[bool] = False):
    i, j = tk.bid(0), tk.bid(1)
    total = tk.zeros((BM, BN), tk.float32 if out.dtype == tk.float16 else out.dtype)
    for k in range(tk.cdiv(a.shape[1], BK)):
        x = tk.load(a, (i, k), (BM, BK), padding_mode=ZERO)
        y = tk.load(b, (k, j), (BK, BN), padding_mode=ZERO)
        if TF32:
            x, y = x.astype(tk.tfloat32), y.astype(tk.tfloat32)
        total = tk.mma(x, y, total)
    tk.store(out, (i, j), total.astype(out.dtype))


def check(kernel, a, b, out_dtype, tiles, *extra, out_order="C", expected=None):
    out = np.full((a.shape[0], b.shape[1]), 99, out_dtype, order=out_order)
    kernel[tk.cdiv(out.shape[0], tiles[0]), tk.cdiv(out.shape[1], tiles[1])](
        a, b, out, *tiles, *extra
    )
    assert_array_equal(out, exact(a, b) if expected is None else expected)
    return remarks(kernel.compile(a, b, out, *tiles, *extra))


@pytest.mark.parametrize("orders", ["CCC", "CFF", "FCC", "FFF"])
def test_all_operand_layouts_are_pipelined(arch, orders):
    a, b = (
        integers((200, 328), np.float16, orders[0]),
        integers((328, 136), np.float16, orders[1], 1),
    )
    said = check(matmul, a, b, np.float16, (128, 128, 64), out_order=orders[2])
    assert said.count("pipelined by TMA" if arch == "sm_90" else "pipelined by cp.async") == 2
    assert "registers" not in said and "cannot" not in said


@pytest.mark.parametrize(
    "tiles",
    [
        (64, 16, 16),
        (64, 32, 32),
        (64, 512, 16),
        (256, 32, 128),
        (16, 8, 16),
        (32, 64, 64),
        (8, 4, 2),
        (1, 1, 8),
    ],
    ids=str,
)
@pytest.mark.parametrize("order", "CF")
def test_tile_shapes(arch, tiles, order):
    shape = tiles[0] + 8, 3 * tiles[2] + 8, tiles[1] + 8
    a, b = integers(shape[:2], bfloat16, order), integers(shape[1:], bfloat16, order, 1)
    check(matmul, a, b, np.float32, tiles)


@pytest.mark.parametrize("orders", ["CF", "FC"])
@pytest.mark.parametrize(
    "dtype, out_dtype, tf32",
    [
        (np.float32, np.float32, True),
        (np.float32, np.float32, False),
        (np.float64, np.float64, False),
        (float8_e4m3fn, np.float32, False),
        (float8_e5m2, np.float32, False),
        (np.int8, np.int32, False),
        (np.uint8, np.int32, False),
    ],
)
def test_dtypes(arch, orders, dtype, out_dtype, tf32):
    a, b = integers((80, 112), dtype, orders[0]), integers((112, 48), dtype, orders[1], 1)
    said = check(matmul, a, b, out_dtype, (64, 32, 32), tf32)
    assert ("without tensor cores" in said) == (dtype == np.float32 and not tf32)


def test_misaligned_arrays_use_plain_loads(arch):
    a, b = integers((70, 99), np.float16), integers((99, 77), np.float16, seed=1)
    said = check(matmul, a, b, np.float32, (64, 64, 32))
    assert "by mma.sync" in said and "not aligned" in said


def test_only_one_operand_is_aligned(arch):
    a, b = integers((70, 104), np.float16), integers((104, 77), np.float16, seed=1)
    check(matmul, a, b, np.float32, (64, 64, 32))


@pytest.mark.parametrize("depth", [0, 8, 64, 72, 1000])
def test_loops_shorter_and_longer_than_the_ring(arch, depth):
    a, b = integers((64, 1000), np.float16), integers((1000, 64), np.float16, seed=1)
    check(matmul, a[:, :depth], b[:depth], np.float32, (64, 64, 64))


def test_a_block_takes_many_tiles(arch):
    a, b = integers((600, 72), np.float16), integers((72, 200), np.float16, seed=1)
    check(matmul, a, b, np.float16, (128, 64, 32))


def test_work_between_a_load_and_its_mma(arch):
    @tk.kernel
    def dequantize(a, b, out, BM: Size, BN: Size, BK: Size):
        total = tk.zeros((BM, BN), tk.float32)
        for k in range(tk.cdiv(a.shape[1], BK) - 1, -1, -1):
            x = tk.load(a, (tk.bid(0), k), (BM, BK), padding_mode=ZERO)
            y = tk.load(b, (k, tk.bid(1)), (BK, BN), padding_mode=ZERO)
            total += tk.mma(x, y.astype(tk.float16) * 2, tk.zeros((BM, BN), tk.float32))
        tk.store(out, (tk.bid(0), tk.bid(1)), total / 2)

    a, b = integers((128, 160), np.float16), integers((160, 80), np.int8, seed=1)
    assert "passes through registers" in check(dequantize, a, b, np.float32, (128, 64, 32))


def test_two_accumulators_share_an_operand(arch):
    @tk.kernel
    def gated(a, b, out, BM: Size, BN: Size, BK: Size):
        first = second = tk.zeros((BM, BN), tk.float32)
        for k in range(tk.cdiv(a.shape[1], BK)):
            x = tk.load(a, (tk.bid(0), k), (BM, BK), padding_mode=ZERO)
            first = tk.mma(x, tk.load(b, (k, 0), (BK, BN), padding_mode=ZERO), first)
            second = tk.mma(x, tk.load(b, (k, 1), (BK, BN), padding_mode=ZERO), second)
        tk.store(out, (tk.bid(0), 0), tk.cat((first, second), 1))

    a, b = integers((200, 160), np.float16), integers((160, 64), np.float16, seed=1)
    check(gated, a, b, np.float32, (128, 32, 32))


@pytest.mark.parametrize("steps", [0, 1, 2, 5])
@pytest.mark.parametrize("rows", [64, 128])
def test_one_product_feeds_another(arch, rows, steps):
    @tk.kernel
    def chain(q, k, v, out, steps, ROWS: Size):
        x = tk.load(q, (tk.bid(0), 0), (ROWS, 32))
        total = tk.ones((ROWS, 16), tk.float32)
        for j in range(steps):
            scores = tk.mma(
                x, tk.load(k, (j, 0), (32, 32)).transpose(), tk.zeros((ROWS, 32), tk.float32)
            )
            weights = (scores - tk.max(scores, 1, keepdims=True)).astype(tk.float16)
            total = tk.mma(weights, tk.load(v, (j, 0), (32, 16)), total * 2)
        tk.store(out, (tk.bid(0), 0), total)

    q, k, v = (
        integers(shape, np.float16, seed=n)
        for n, shape in enumerate([(640, 32), (160, 32), (160, 16)])
    )
    out, expected = np.zeros((640, 16), np.float32), np.ones((640, 16))
    for j in range(steps):
        scores = exact(q, k[32 * j :][:32].T)
        expected = exact(scores - scores.max(1, keepdims=True), v[32 * j :][:32]) + expected * 2
    chain[640 // rows](q, k, v, out, steps, rows)
    assert_array_equal(out, expected)
    overlapped = "runs under" in remarks(chain.compile(q, k, v, out, steps, rows))
    assert overlapped == (arch == "sm_90")


def test_a_loop_that_rewrites_its_operand_reads_the_new_values(arch):
    @tk.kernel
    def power(a, b):
        for _ in range(3):
            x, y = tk.load(a, (0, 0), (64, 64)), tk.load(b, (0, 0), (64, 64))
            tk.store(a, (0, 0), tk.matmul(x, y))

    a, shift = integers((64, 64), np.float16), np.roll(np.eye(64, dtype=np.float16), 1, 1)
    expected = np.roll(a, 3, 1)
    assert "also writes" in remarks(power.compile(a, shift))
    power[1](a, shift)
    assert_array_equal(a, expected)


def test_branches_and_early_exits_around_the_pipeline(arch):
    @tk.kernel
    def sparse(a, b, keep, out, limit):
        if tk.bid(0) == 1:
            return
        total = tk.zeros((64, 64), tk.float32)
        for k in range(8):
            if k == limit:
                break
            if tk.load(keep, (k,), ()) == 0:
                continue
            total = tk.mma(
                tk.load(a, (tk.bid(0), k), (64, 32)), tk.load(b, (k, 0), (32, 64)), total
            )
        tk.store(out, (tk.bid(0), 0), total)

    a, b = integers((192, 256), np.float16), integers((256, 64), np.float16, seed=1)
    keep, out = np.array([1, 0, 1, 1, 0, 1, 1, 1], np.int32), np.zeros((192, 64), np.float32)
    sparse[3](a, b, keep, out, 7)
    expected = exact(a * np.repeat(keep * (np.arange(8) < 7), 32), b)
    expected[64:128] = 0
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("batch", [1, 2, 16])
def test_batches(arch, batch, dtype):
    @tk.kernel
    def batched(a, b, out, B: Size):
        x, y = tk.load(a, (0, 0, 0), (B, 64, 16)), tk.load(b, (0, 0, 0), (B, 16, 16))
        tk.store(out, (0, 0, 0), tk.mma(x, y, tk.ones((B, 64, 16), tk.float32)))

    a, b = integers((batch, 64, 16), dtype), integers((batch, 16, 16), dtype, seed=1)
    out = np.zeros((batch, 64, 16), np.float32)
    batched[1](a, b, out, batch)
    assert_array_equal(out, exact(a, b) + 1)


def test_too_much_shared_memory_is_an_error():
    a = np.zeros((512, 512), np.float32)
    with pytest.raises(tk.TileError, match="bytes of shared memory") as caught:
        matmul[1](a, a, np.zeros_like(a), 128, 128, 512)
    assert "tk.mma(x, y, total)" in str(caught.value)
