"""Relatives of `ops.matmul`: epilogues, narrow dtypes, a persistent loop, batches and experts."""

import numpy as np
from ml_dtypes import float8_e4m3fn

import tilekit as tk
from matmul import assert_close
from tilekit.ops.products import product_tile, tile_position

Size = tk.Constant[int]
ZERO = tk.PaddingMode.ZERO
GROUP = 128


@tk.kernel
def linear_relu(a, b, bias, out, BM: Size, BN: Size, BK: Size):
    """`out = relu(a @ b + bias)`, without a trip through memory in between."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    total = product_tile(a, b, i, j, (BM, BN, BK)) + tk.load(bias, (j,), (BN,))
    tk.store(out, (i, j), tk.maximum(total, 0).astype(out.dtype))


@tk.kernel
def float8_linear(a, weights, out, BM: Size, BN: Size, BK: Size):
    """`out = a @ weights.T`, trading a few bits of the running sum for speed."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        a_tile = tk.load(a, (i, k), (BM, BK), padding_mode=ZERO)
        weight_tile = tk.load(weights, (k, j), (BK, BN), order=(1, 0), padding_mode=ZERO)
        total = tk.mma(a_tile, weight_tile, total, use_fast_acc=True)
    tk.store(out, (i, j), total.astype(out.dtype))


@tk.kernel
def quantized_matmul(a, weights, scales, out, BM: Size, BN: Size, BK: Size):
    """`out = a @ (weights * scales)` for int8 weights. Each `GROUP` >= `BK` rows share scales."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        a_tile = tk.load(a, (i, k), (BM, BK), padding_mode=ZERO)
        steps = tk.load(weights, (k, j), (BK, BN), padding_mode=ZERO).astype(a.dtype)
        scale = tk.load(scales, (k * BK // GROUP, j), (1, BN), padding_mode=ZERO)
        total = tk.mma(a_tile, steps * scale, total)
    tk.store(out, (i, j), total.astype(out.dtype))


@tk.kernel
def persistent_matmul(a, b, out, BM: Size, BN: Size, BK: Size):
    """Any number of blocks share the tiles of `out` among them."""
    rows, columns = tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN)
    for number in range(tk.bid(0), rows * columns, tk.num_blocks(0)):
        i, j = tile_position(number, rows, columns)
        tk.store(out, (i, j), product_tile(a, b, i, j, (BM, BN, BK)).astype(out.dtype))


@tk.kernel
def batched_matmul(a, b, out, BM: Size, BN: Size, BK: Size):
    """`out[n] = a[n] @ b[n]`, on a grid of (row tiles, column tiles, batch)."""
    i, j, n = tk.bid(0), tk.bid(1), tk.bid(2)
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[2], BK)):
        a_tile = tk.load(a, (n, i, k), (1, BM, BK), padding_mode=ZERO).reshape((BM, BK))
        b_tile = tk.load(b, (n, k, j), (1, BK, BN), padding_mode=ZERO).reshape((BK, BN))
        total = tk.mma(a_tile, b_tile, total)
    tk.store(out, (n, i, j), total.astype(out.dtype).reshape((1, BM, BN)))


@tk.kernel
def expert_matmul(a, weights, experts, out, BM: Size, BN: Size, BK: Size):
    """Multiply row tile `i` of `a` by `weights[experts[i]]`, as a mixture of experts does."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    expert = tk.load(experts, (i,), ())
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        a_tile = tk.load(a, (i, k), (BM, BK), padding_mode=ZERO)
        b_tile = tk.load(weights, (expert, k, j), (1, BK, BN), padding_mode=ZERO)
        total = tk.mma(a_tile, b_tile.reshape((BK, BN)), total)
    tk.store(out, (i, j), total.astype(out.dtype))


@tk.kernel
def gathered_matmul(a, rows, b, out, BM: Size, BN: Size, BK: Size):
    """`out = a[rows] @ b`, as when a router has chosen an expert's tokens."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    chosen = tk.load(rows, (i,), (BM,), padding_mode=ZERO)[:, None]
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        a_tile = tk.gather(a, (chosen, k * BK + tk.arange(BK, dtype=tk.int32)[None, :]))
        total = tk.mma(a_tile, tk.load(b, (k, j), (BK, BN), padding_mode=ZERO), total)
    tk.store(out, (i, j), total.astype(out.dtype))


@tk.kernel
def grouped_matmul(a_list, b_list, out_list, BM: Size, BN: Size, BK: Size):
    """Products of different sizes in one launch. Their tiles are dealt to the blocks in turn."""
    number = tk.bid(0)
    for group in range(len(out_list)):
        a, b, out = a_list[group], b_list[group], out_list[group]
        rows, columns = tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN)
        while number < rows * columns:
            i, j = tile_position(number, rows, columns)
            tk.store(out, (i, j), product_tile(a, b, i, j, (BM, BN, BK)).astype(out.dtype))
            number += tk.num_blocks(0)
        number -= rows * columns


TILES = {"BM": 128, "BN": 128, "BK": 64}
rng = np.random.default_rng(0)


def operands(m, n, k, batch=()):
    """Random `a` and `b`, and an output filled with NaN."""
    a = rng.standard_normal((*batch, m, k)).astype(np.float16)
    b = rng.standard_normal((*batch, k, n)).astype(np.float16)
    return a, b, np.full((*batch, m, n), np.nan, np.float16)


def check_linear_relu():
    a, b, out = operands(150, 136, 200)
    bias = rng.standard_normal(136).astype(np.float16)
    linear_relu[2 * 2](a, b, bias, out, **TILES)
    assert_close(out, np.maximum(a.astype(np.float64) @ b + bias, 0))


def check_float8_linear():
    a, b, out = operands(150, 136, 144)
    a, weights = a.astype(float8_e4m3fn), b.T.astype(float8_e4m3fn, order="C")
    float8_linear[2 * 2](a, weights, out, **TILES)
    assert_close(out, a.astype(np.float64) @ weights.T.astype(np.float64))


def check_quantized_matmul():
    a, _, out = operands(150, 144, 2 * GROUP)
    weights = rng.integers(-128, 128, (2 * GROUP, 144), dtype=np.int8)
    scales = (rng.random((2, 144)) / 64).astype(a.dtype)
    quantized_matmul[2 * 2](a, weights, scales, out, **TILES)
    assert_close(out, a.astype(np.float64) @ (weights * scales.repeat(GROUP, axis=0)))


def check_persistent_matmul():
    a, b, out = operands(300, 136, 200)
    persistent_matmul[4](a, b, out, **TILES)
    assert_close(out, a.astype(np.float64) @ b)


def check_batched_matmul():
    a, b, out = operands(150, 72, 136, batch=(2,))
    batched_matmul[2, 1, 2](a, b, out, **TILES)
    assert_close(out, a.astype(np.float64) @ b)


def check_expert_matmul():
    a, _, out = operands(300, 72, 136)
    weights = rng.standard_normal((4, 136, 72)).astype(np.float16)
    experts = np.array([2, 0, 3], np.int32)
    expert_matmul[3](a, weights, experts, out, **TILES)
    expert_of_row = experts[np.arange(300) // TILES["BM"]]
    assert_close(out, np.einsum("mk,mkn->mn", a, weights[expert_of_row], dtype=np.float64))


def check_gathered_matmul():
    a, b, out = operands(150, 72, 136)
    rows = rng.integers(150, size=150, dtype=np.int32)
    gathered_matmul[2](a, rows, b, out, **TILES)
    assert_close(out, a[rows].astype(np.float64) @ b)


def check_grouped_matmul():
    groups = [operands(150, 72, 136), operands(40, 200, 64), operands(128, 128, 8)]
    a_list, b_list, out_list = map(list, zip(*groups))
    grouped_matmul[3](a_list, b_list, out_list, **TILES)
    for a, b, out in groups:
        assert_close(out, a.astype(np.float64) @ b)


def main():
    check_linear_relu()
    check_float8_linear()
    check_quantized_matmul()
    check_persistent_matmul()
    check_batched_matmul()
    check_expert_matmul()
    check_gathered_matmul()
    check_grouped_matmul()
    print("every variant of matmul matches NumPy")


if __name__ == "__main__":
    main()
