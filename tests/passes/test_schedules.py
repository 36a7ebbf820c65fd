"""Kernels written in other ways than the examples keep their fast paths, and their results."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.architectures import remarks
from support.matrices import exact, integers

Size = tk.Constant[int]
ZERO = tk.PaddingMode.ZERO


def product_tile(a, b, i, j, rows=128):
    total = tk.zeros((rows, 64), tk.float32)
    for k in range(tk.cdiv(a.shape[1], 32)):
        x = tk.load(a, (i, k), (rows, 32), padding_mode=ZERO)
        total = tk.mma(x, tk.load(b, (k, j), (32, 64), padding_mode=ZERO), total)
    return total


@pytest.mark.parametrize("grid", [(1, 1), (3, 3), (2, 5), (1, 7)], ids=str)
def test_paired_blocks_share_whichever_tiles_they_have_in_common(grid):
    @tk.kernel
    def matmul(a, b, out):
        total = tk.zeros((128, 128), tk.float32)
        for k in range(tk.cdiv(a.shape[1], 128)):
            x = tk.load(a, (tk.bid(0), k), (128, 128), padding_mode=ZERO)
            total = tk.mma(x, tk.load(b, (k, tk.bid(1)), (128, 128), padding_mode=ZERO), total)
        tk.store(out, (tk.bid(0), tk.bid(1)), total)

    a, b = (
        integers((128 * grid[0], 520), np.float16),
        integers((520, 128 * grid[1]), np.float16, seed=1),
    )
    out = np.zeros((len(a), b.shape[1]), np.float32)
    matmul[grid](a, b, out)
    assert_array_equal(out, exact(a, b))
    assert "multicast::cluster" in matmul.compile(a, b, out, arch="sm_90").ptx


@pytest.mark.parametrize("rows", [64, 128])
def test_slices_of_any_length_are_padded_with_zeros(arch, rows):
    @tk.kernel
    def segments(a, b, bounds, out, ROWS: Size):
        start, stop = tk.load(bounds, (tk.bid(0),), ()), tk.load(bounds, (tk.bid(0) + 1,), ())
        tk.store(out, (tk.bid(0), 0), product_tile(a.slice(0, start, stop), b, 0, 0, ROWS))

    bounds = np.array([0, 5, 5, 69, 70, 70, 100, 130, 131, 140, 150], np.int32)
    a, b = integers((150, 40), np.float16), integers((40, 64), np.float16, seed=1)
    out, expected = np.ones((2, 10, rows, 64), np.float32)
    for n, (start, stop) in enumerate(zip(bounds, bounds[1:])):
        expected[n] = np.pad(exact(a[start:stop], b), [(0, rows - (stop - start)), (0, 0)])
    arguments = a, b, bounds, out.reshape(-1, 64), rows
    segments[10](*arguments)
    assert_array_equal(out, expected)
    assert remarks(segments.compile(*arguments)).count("is pipelined") == 2


@pytest.mark.parametrize("depth", [0, 32, 104])
def test_gathered_rows_are_loaded_ahead(arch, depth):
    @tk.kernel
    def routed(a, b, rows, out, depth):
        chosen = tk.load(rows, (0,), (64,))[:, None]
        total = tk.zeros((64, 64), tk.float32)
        for k in range(tk.cdiv(depth, 32)):
            x = tk.gather(a, (chosen, k * 32 + tk.arange(32, dtype=tk.int32)[None, :]))
            total = tk.mma(x, tk.load(b, (k, 0), (32, 64), padding_mode=ZERO), total)
        tk.store(out, (0, 0), total)

    a, b = integers((90, 104), np.float16), integers((104, 64), np.float16, seed=1)
    rows, out = np.arange(64, dtype=np.int32) * 7 % 90, np.ones((64, 64), np.float32)
    routed[1](a, b, rows, out, depth)
    assert_array_equal(out, exact(a[rows, :depth], b[:depth]))
    compiled = routed.compile(a, b, rows, out, depth)
    assert "pipelined by cp.async" in remarks(compiled) and "cp.async.cg" in compiled.ptx


@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize("shift", [0, 17, -40, 2**31 - 70])
def test_a_mask_is_skipped_only_where_it_holds(arch, additive, shift):
    @tk.kernel
    def banded(q, k, out, shift, ADDITIVE: tk.Constant[bool]):
        x = tk.load(q, (tk.bid(0), 0), (64, 16))
        rows = shift + tk.bid(0) * 64 + tk.arange(64, dtype=tk.int32)[:, None]
        for j in range(4):
            y = tk.load(k, (0, j), (16, 32))
            scores = tk.mma(x, y, tk.zeros((64, 32), tk.float32))
            columns = j * 32 + tk.arange(32, dtype=tk.int32)[None, :]
            visible = (rows >= columns) & (columns < 120)
            if ADDITIVE:
                scores += tk.where(visible, 0.0, -np.inf)
            else:
                scores = tk.where(visible, scores, -np.inf)
            tk.store(out, (tk.bid(0), j), scores)

    q, k = integers((192, 16), np.float16), integers((16, 128), np.float16, seed=1)
    out = np.zeros((192, 128), np.float32)
    banded[3](q, k, out, shift, additive)
    rows, columns = (shift + np.arange(192)[:, None]).astype(np.int32), np.arange(128)
    assert_array_equal(out, np.where((rows >= columns) & (columns < 120), exact(q, k), -np.inf))
    assert "mask is skipped" in remarks(banded.compile(q, k, out, shift, additive))


def test_heads_merged_into_rows_still_go_straight_to_the_tensor_cores(arch):
    @tk.kernel
    def merged(a, b, out):
        total = tk.zeros((64, 32), tk.float32)
        for k in range(3):
            x = tk.load(a, (0, 0, k), (16, 4, 32)).permute((1, 0, 2)).reshape((64, 32))
            total = tk.mma(x, tk.load(b, (k, 0), (32, 32)), total)
        tk.store(out, (0, 0), total)

    a, b = integers((16, 4, 96), np.float16), integers((96, 32), np.float16, seed=1)
    out = np.zeros((64, 32), np.float32)
    merged[1](a, b, out)
    assert_array_equal(out, exact(a.transpose(1, 0, 2).reshape(64, 96), b))
    assert "registers" not in remarks(merged.compile(a, b, out))


def test_a_while_loop_whose_exit_depends_on_the_product(arch):
    @tk.kernel
    def until(a, b, out):
        total, k = tk.zeros((64, 64), tk.float32), 0
        while tk.max(total) < 64:
            total = tk.mma(tk.load(a, (0, k), (64, 32)), tk.load(b, (k, 0), (32, 64)), total)
            k += 1
        tk.store(out, (0, 0), total)

    a, out = np.ones((64, 256), np.float16), np.zeros((64, 64), np.float32)
    until[1](a, a.T.copy(), out)
    assert_array_equal(out, 64)


def test_split_products_meet_in_atomics(arch):
    @tk.kernel
    def split(a, b, out):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(tk.bid(0), 7, tk.num_blocks(0)):
            total = tk.mma(tk.load(a, (0, k), (64, 32)), tk.load(b, (k, 0), (32, 64)), total)
        span = tk.arange(64, dtype=tk.int32)
        tk.atomic_add(out, (span[:, None], span[None, :]), total)

    a, b = integers((64, 224), np.float16), integers((224, 64), np.float16, seed=1)
    out = np.zeros((64, 64), np.float32)
    split[3](a, b, out)
    assert_array_equal(out, exact(a, b))
    assert remarks(split.compile(a, b, out)).count("is pipelined") == 2


@pytest.mark.parametrize("blocks", [1, 2, 3, 4, 9, 300])
def test_a_users_persistent_loop_is_paired_on_any_grid(blocks):
    @tk.kernel
    def persistent(a, b, out):
        for number in range(tk.bid(0), 7, tk.num_blocks(0)):
            total = tk.zeros((128, 128), tk.float32)
            for k in range(2):
                x = tk.load(a, (number, k), (128, 64))
                total = tk.mma(x, tk.load(b, (k, 0), (64, 128)), total)
            tk.store(out, (number, 0), total)

    a, b = integers((7 * 128, 128), np.float16), integers((128, 128), np.float16, seed=1)
    out = np.zeros((7 * 128, 128), np.float32)
    persistent[blocks](a, b, out)
    assert_array_equal(out, exact(a, b))
    assert "multicast::cluster" in persistent.compile(a, b, out, arch="sm_90").ptx


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float16])
def test_a_converted_left_operand_is_not_written_back_to_shared_memory(dtype):
    @tk.kernel
    def converting(a, b, out):
        total = tk.zeros((128, 64), tk.float32)
        for k in range(tk.cdiv(a.shape[1], 64)):
            x = (tk.load(a, (0, k), (128, 64), padding_mode=ZERO) * 2).astype(tk.float16)
            total = tk.mma(x, tk.load(b, (k, 0), (64, 64), padding_mode=ZERO), total)
        tk.store(out, (0, 0), total)

    a, b = integers((128, 208), dtype), integers((208, 64), np.float16, seed=1)
    out = np.zeros((128, 64), np.float32)
    converting[1](a, b, out)
    assert_array_equal(out, 2 * exact(a, b))
    assert "write_shared" not in converting.compile(a, b, out, arch="sm_90").lowered_ir


@pytest.mark.parametrize("stores", [0, 54, 58])
def test_no_warpgroup_holds_the_turn_at_a_barrier(stores):
    """After many accesses without a barrier, one goes in wherever the count runs out."""

    @tk.kernel
    def attend(q, k, v, out, log, STORES: Size):
        for n in tk.static_iter(range(STORES)):
            tk.store(log, n, tk.full(256, n, tk.int32))
        x, total = tk.load(q, (0, 0), (128, 128)), tk.zeros((128, 128), tk.float32)
        for j in range(3):
            keys = tk.load(k, (j, 0), (64, 128)).transpose()
            scores = tk.mma(x, keys, tk.zeros((128, 64), tk.float32))
            total = tk.mma(scores.astype(v.dtype), tk.load(v, (j, 0), (64, 128)), total)
        tk.store(out, (0, 0), total)

    q, k, v = (integers((n, 128), np.float16, seed=s) for s, n in enumerate((128, 192, 192)))
    out = np.ones((128, 128), np.float32)
    arguments = q, k, v, out, np.zeros(256 * 64, np.int32), stores
    attend[1](*arguments)
    assert_array_equal(out, exact(exact(q, k.T), v))
    assert stores or "take_turn" in attend.compile(*arguments, arch="sm_90").lowered_ir
