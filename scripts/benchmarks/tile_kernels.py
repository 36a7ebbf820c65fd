"""Kernels that are timed and teach nothing that the examples do not."""

import tilekit as tk
from matmul_variants import ZERO, Size, tile_position


@tk.kernel
def multiply_pairs(x, out, TILE: Size):
    """`out = x[::2] * x[1::2]`."""
    at = tk.bid(0) * TILE + tk.arange(TILE, dtype=tk.int32)
    tk.scatter(out, at, tk.gather(x, 2 * at) * tk.gather(x, 2 * at + 1))


@tk.kernel
def doubly_gathered_matmul(a, a_rows, b, b_rows, out, BM: Size, BN: Size, BK: Size):
    """`out = a[a_rows] @ b[b_rows].T`."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    from_a = tk.load(a_rows, (i,), (BM,), padding_mode=ZERO)[:, None]
    from_b = tk.load(b_rows, (j,), (BN,), padding_mode=ZERO)[None, :]
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        depth = k * BK + tk.arange(BK, dtype=tk.int32)
        a_tile = tk.gather(a, (from_a, depth[None, :]))
        total = tk.mma(a_tile, tk.gather(b, (from_b, depth[:, None])), total)
    tk.store(out, (i, j), total.astype(out.dtype))
