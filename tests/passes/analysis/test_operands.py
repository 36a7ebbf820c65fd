"""Operands that are gathered, converted or lie the wrong way round keep the fast paths."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy.testing import assert_array_equal

import tilekit as tk
from support.architectures import remarks
from support.matrices import exact, integers
from tilekit.ops.products import multiply

Size = tk.Constant[int]
ZERO = tk.PaddingMode.ZERO


def span(length, start=0):
    return start + tk.arange(length, dtype=tk.int32)


@tk.kernel
def gathered(a, b, out, BM: Size, BN: Size, BK: Size, PADDING: tk.Constant[float] = 0.0):
    # The indices are rotated, or each gather would be recognized as a tile load.
    rows, columns = (tk.bid(0) * BM + span(BM, 8) % BM)[:, None], (span(BN, 8) % BN)[None, :]
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        x = tk.gather(a, (rows, span(BK, k * BK)[None, :]), padding_value=PADDING)
        total = tk.mma(x, tk.gather(b, (span(BK, k * BK)[:, None], columns)), total)
    tk.scatter(out, (rows, columns), total)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("depth", [16, 80, 240])
@pytest.mark.parametrize("tile", [(128, 64, 32), (64, 64, 32), (16, 64, 32)])
def test_both_operands_are_gathered(arch, tile, depth, orders):
    a = integers((272, depth), np.float16, orders[0])
    b, out = integers((depth, 48), np.float16, orders[1], seed=1), np.ones((272, 48), np.float32)
    gathered[tk.cdiv(272, tile[0])](a, b, out, *tile)
    assert_array_equal(out, exact(a, b))
    compiled = gathered.compile(a, b, out, *tile)
    assert remarks(compiled).count("is pipelined by cp.async") == 2
    assert ("wgmma.mma_async" in compiled.ptx) == (arch == "sm_90" and tile[0] >= 64)


def test_a_gather_with_its_own_padding_passes_through_registers(arch):
    a, b = integers((48, 64), np.float16), integers((64, 64), np.float16, seed=1)
    out = np.ones((64, 64), np.float32)
    gathered[1](a, b, out, 64, 64, 32, PADDING=2.0)
    assert_array_equal(out, exact(np.pad(a, ((0, 16), (0, 0)), constant_values=2), b))
    assert "other than zero" in remarks(gathered.compile(a, b, out, 64, 64, 32, PADDING=2.0))


@pytest.mark.parametrize("start, stop, step", [(0, 5, 1), (9, -1, -2), (3, 3, 1)])
def test_offsets_that_a_loop_advances_are_loaded_ahead(arch, start, stop, step):
    @tk.kernel
    def advancing(a, b, out, start, stop, step):
        depth, k, total = span(32), 0, tk.zeros((64, 64), tk.float32)
        for _ in range(start, stop, step):
            x = tk.gather(a, (span(64)[:, None], depth[None, :]))
            total = tk.mma(x, tk.load(b, (k, 0), (32, 64)), total)
            depth, k = depth + 32, 1 + k
        tk.store(out, (0, 0), total + k + tk.max(depth))

    a, b = integers((64, 160), np.float16), integers((160, 64), np.float16, seed=1)
    out, count = np.ones((64, 64), np.float32), len(range(start, stop, step))
    advancing[1](a, b, out, start, stop, step)
    assert_array_equal(out, exact(a[:, : 32 * count], b[: 32 * count]) + 33 * count + 31)
    assert "not pipelined" not in remarks(advancing.compile(a, b, out, start, stop, step))


@pytest.mark.parametrize("queries", [16, 64])
def test_keys_and_values_are_found_through_a_page_table(arch, queries):
    @tk.kernel
    def paged(q, k, v, pages, out, M: Size):
        x, total = tk.load(q, (0, 0), (M, 32)), tk.zeros((M, 32), tk.float32)
        for j in range(6):
            token = span(32, j * 32)
            where = (tk.gather(pages, token // 8) * 8 + token % 8)[:, None], span(32)[None, :]
            scores = tk.mma(x, tk.gather(k, where).transpose(), tk.zeros((M, 32), tk.float32))
            total = tk.mma(scores.astype(v.dtype), tk.gather(v, where), total)
        tk.store(out, (0, 0), total)

    q, k, v = (integers((n, 32), np.float16, seed=n) for n in (queries, 256, 240))
    pages, out = np.arange(24, dtype=np.int32) * 7 % 30, np.ones((queries, 32), np.float32)
    paged[1](q, k, v, pages, out, queries)
    rows = (pages[:, None] * 8 + np.arange(8)).ravel()
    assert_array_equal(out, exact(exact(q, k[rows].T), v[rows]))
    assert "not pipelined" not in remarks(paged.compile(q, k, v, pages, out, queries))


@pytest.mark.parametrize("multiplies", [False, True])
def test_loading_ahead_repeats_no_effect_of_the_branch_that_finds_the_index(arch, multiplies):
    @tk.kernel
    def zigzag(a, out, count, MULTIPLIES: tk.Constant[bool]):
        total = tk.zeros((32, 32), tk.float32)
        for k in range(4):
            if k % 2 == 0:
                tk.atomic_add(count, 0, 1, memory_order=tk.MemoryOrder.RELAXED)
                j = k + 1
            else:
                j = k - 1
            x = tk.load(a, (j, 0), (32, 32))
            total = tk.mma(x, x, total) if MULTIPLIES else total + x
        tk.store(out, (0, 0), total)

    a, out = integers((128, 32), np.float16), np.ones((32, 32), np.float32)
    zigzag[1](a, out, count := np.zeros(1, np.int32), multiplies)
    assert_array_equal(out, sum(exact(x, x) if multiplies else x for x in np.split(a, 4)))
    assert count == 2


@tk.kernel
def dequantizing(a, b, scales, out, BM: Size, BN: Size, PACKED: tk.Constant[bool]):
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], 64)):
        if PACKED:
            words = tk.load(b, (k, 0), (8, BN))[:, None, :]
            weights = (words >> 4 * span(8)[None, :, None] & 15).reshape((64, BN)) - 8
        else:
            weights = tk.load(b, (k, 0), (64, BN))
        weights = weights.astype(a.dtype) * tk.load(scales, (k, 0), (1, BN))
        total = tk.mma(tk.load(a, (0, k), (BM, 64), padding_mode=ZERO), weights, total)
    tk.store(out, (0, 0), total.astype(out.dtype))


@pytest.mark.parametrize("storage", ["C", "F", "packed"])
@pytest.mark.parametrize("rows, columns", [(16, 64), (32, 128), (128, 256)])
def test_dequantized_weights_stay_in_registers(arch, rows, columns, storage):
    a, scales = integers((rows - 3, 192), bfloat16), integers((3, columns), bfloat16, seed=2)
    b = weights = integers((192, columns), np.int8, storage[0].replace("p", "C"), seed=1)
    if storage == "packed":
        nibbles = (weights + 8).astype(np.int32).reshape(24, 8, columns)
        b = (nibbles << 4 * np.arange(8, dtype=np.int32)[:, None]).sum(axis=1, dtype=np.int32)
    out = np.ones((rows - 3, columns), np.float16)
    arguments = a, b, scales, out, rows, columns, storage == "packed"
    dequantizing[1](*arguments)
    assert_array_equal(out, exact(a, weights * scales.repeat(64, axis=0)).astype(np.float16))
    assert ("runs transposed" in remarks(dequantizing.compile(*arguments))) == (arch == "sm_90")


@pytest.mark.parametrize("orders", ["CC", "FF", "FC"])
@pytest.mark.parametrize("tile", [(64, 64), (128, 128), (256, 64), (32, 256)])
@pytest.mark.parametrize("dtype", [np.float32, float8_e4m3fn])
def test_operands_that_wgmma_cannot_transpose(arch, dtype, tile, orders):
    a, b = integers((272, 144), dtype, orders[0]), integers((144, 80), dtype, orders[1], seed=1)
    out = np.ones((272, 80), np.float32)
    multiply[tk.cdiv(272, tile[0]) * tk.cdiv(80, tile[1])](a, b, out, *tile, 32)
    assert_array_equal(out, exact(a, b))


@pytest.mark.parametrize("rows", [64, 128])
def test_products_whose_results_meet_start_together(arch, rows):
    @tk.kernel
    def backward(q, k, v, offsets, out, M: Size):
        x, total = tk.load(q, (0, 0), (M, 16)), tk.zeros((M, 16), tk.float32)
        for j in range(5):
            keys, zeros = tk.load(k, (j, 0), (64, 16)), tk.zeros((M, 64), tk.float32)
            p = tk.mma(x, keys.transpose(), zeros) % 3 - tk.load(offsets, j, 64)[None, :]
            dp = tk.mma(x, tk.load(v, (j, 0), (64, 16)).transpose(), zeros)
            total = tk.mma((p * dp).astype(k.dtype), keys, total)
        tk.store(out, (0, 0), total)

    q, k, v = (integers((n, 16), np.float16, seed=s) for s, n in enumerate((rows, 320, 320)))
    offsets, out = integers(320, np.float32), np.ones((rows, 16), np.float32)
    backward[1](q, k, v, offsets, out, rows)
    assert_array_equal(out, exact((exact(q, k.T) % 3 - offsets) * exact(q, v.T), k))
    compiled = backward.compile(q, k, v, offsets, out, rows, arch="sm_90")
    assert "wgmma.wait_group.sync.aligned 1" in compiled.ptx
    assert remarks(compiled).count("pipelined by TMA") == 4


@pytest.mark.parametrize("joins", ["at once", "in a sum", "after a wait"])
def test_a_product_starts_early_only_if_that_takes_no_registers_and_no_load_too_soon(joins):
    @tk.kernel
    def pairs(a, b, out):
        total = zeros = tk.zeros((64, 64), tk.float32)
        x = tk.load(a, (0, 0), (64, 64))
        for k in range(4):
            first = abs(tk.mma(x, tk.load(a, (k, 0), (64, 64)), zeros))
            if joins == "after a wait":
                tk.grid_dependency_control_wait()
            if joins == "in a sum":
                first += total
            total = first * tk.mma(x, tk.load(b, (k, 0), (64, 64)), zeros) + total
        tk.store(out, (0, 0), total)

    a = np.zeros((256, 64), np.float16)
    ptx = pairs.compile(a, a.copy(), np.zeros((64, 64), np.float32), arch="sm_90").ptx
    assert ("wgmma.wait_group.sync.aligned 1" in ptx) == (joins == "at once")


def test_an_operand_may_also_say_where_the_other_one_is(arch):
    @tk.kernel
    def selecting(a, b, out):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(5):
            x = tk.load(a, (0, k), (64, 32))
            total = tk.mma(x, tk.load(b, (tk.sum(x.astype(tk.int32)) & 3, 0), (32, 64)), total)
        tk.store(out, (0, 0), total)

    a, b = integers((64, 160), np.float16), integers((128, 64), np.float16, seed=1)
    selecting[1](a, b, out := np.ones((64, 64), np.float32))
    parts = [exact(x, np.split(b, 4)[int(x.sum()) & 3]) for x in np.hsplit(a, 5)]
    assert_array_equal(out, sum(parts))
    assert remarks(selecting.compile(a, b, out)).count("is pipelined by cp.async") == 1


def test_a_converted_operand_may_have_one_element(arch):
    @tk.kernel
    def squares(a, out):
        total = tk.zeros((1, 1), tk.float32)
        for k in range(5):
            x = tk.load(a, (0, k), (1, 1)).astype(tk.float32)
            total = tk.mma(x, x, total)
        tk.store(out, (0, 0), total)

    a = integers((1, 5), np.int32)
    squares[1](a, out := np.ones((1, 1), np.float32))
    assert_array_equal(out, exact(a, a.T))


def test_an_operand_of_one_element_may_say_where_tma_loads(arch):
    @tk.kernel
    def selecting(a, places, out):
        total, square = tk.zeros((64, 64), tk.float32), tk.zeros((1, 1), tk.float32)
        for k in range(5):
            place = tk.load(places, (0, k), (1, 1))
            square = tk.mma(place, place, square)
            x = tk.load(a, (place.astype(tk.int32).item(), 0), (64, 64))
            total = tk.mma(x, x, total)
        tk.store(out, (0, 0), total + square)

    a, places = integers((192, 64), np.float16), np.array([[2, 0, 1, 1, 2]], np.float32)
    selecting[1](a, places, out := np.ones((64, 64), np.float32))
    tiles = a.reshape(3, 64, 64)[places[0].astype(int)]
    assert_array_equal(out, exact(tiles, tiles).sum(axis=0) + exact(places, places.T))
