"""Pointers that spell a tile take the fast paths, and those that nearly do keep their meaning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit.triton as triton
import tilekit.triton.language as tl
import triton_matmul
from support.architectures import remarks
from support.devices import runs_on_gpu
from support.matrices import exact, integers

GREATEST = tl.constexpr(2**31 - 1)


def for_hopper(kernel, *arguments):
    return kernel.warmup(*arguments, grid=(1,), arch="sm90")


def test_a_matmul_that_wraps_its_rows_and_advances_its_pointers_gets_tma_and_wgmma():
    a, b, out = np.zeros((3, 16, 16), np.float16).copy(), *np.zeros((2, 1, 16), np.float16)
    arguments = a, b, out.copy(), 4000, 4096, 1024, (1024, 1), (4096, 1), (4096, 1)
    compiled = for_hopper(triton_matmul.matmul, *arguments, 128, 256, 64)
    assert "is pipelined by TMA" in remarks(compiled) and "cp.async.cg" not in compiled.ptx
    assert "wgmma.mma_async" in compiled.ptx and "multicast" in compiled.ptx
    assert "ld.global" not in compiled.ptx and "st.global" not in compiled.ptx


def test_wrapped_rows_that_are_stored_are_read():
    @triton.jit
    def kernel(a, b, out, m):
        rows, inner = tl.arange(0, 64), tl.arange(0, 16)
        x = tl.load(a + (rows % m)[:, None] * 16 + inner[None, :])
        y = tl.load(b + inner[:, None] * 16 + inner[None, :])
        tl.store(out + rows[:, None] * 16 + inner[None, :], tl.dot(x, y))

    a, b = integers((48, 16), np.float16), integers((16, 16), np.float16, seed=1)
    out = np.zeros((64, 16), np.float32)
    assert "its index wraps round" in remarks(kernel[(1,)](a, b, out, 48))
    assert_array_equal(out, exact(a[np.arange(64) % 48], b))


def test_a_sequence_that_starts_where_a_table_says_is_loaded_by_tma():
    @triton.jit
    def kernel(keys, values, starts, out):
        start = tl.load(starts + tl.program_id(0)).to(tl.int64)
        length = tl.load(starts + tl.program_id(0) + 1) - start.to(tl.int32)
        block = tl.make_block_ptr(
            values + start * 64, (length, 64), (64, 1), (0, 0), (32, 64), (1, 0)
        )
        features, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for done in range(0, length, 32):
            times = done + tl.arange(0, 32).to(tl.int64)
            k = tl.load(keys + (start + times)[None, :] * 64 + features[:, None], times < length, 0)
            total += tl.dot(k, tl.load(block, boundary_check=(0,)))
            block = tl.advance(block, (32, 0))
        tl.store(out + tl.program_id(0) * 4096 + features[:, None] * 64 + features, total)

    keys, values = (integers((90, 64), np.float16, seed=seed) for seed in range(2))
    starts, out = np.array([0, 37, 90], np.int32), np.zeros((2, 64, 64), np.float32)
    kernel[(2,)](keys, values, starts, out)
    assert_array_equal(out, [exact(keys[part].T, values[part]) for part in np.s_[:37, 37:]])
    assert remarks(for_hopper(kernel, keys, values, starts, out)).count("pipelined by TMA") == 2


def test_a_promise_of_aligned_rows_pipelines_pointers_that_were_loaded():
    @triton.jit
    def kernel(table, count):
        base = tl.load(table).to(tl.pointer_type(tl.float16))
        tile = base + tl.arange(0, 64)[:, None] * tl.load(table + 1) + tl.arange(0, 64)
        places, total = tile, tl.zeros((64, 64), tl.float32)
        for _ in range(count):
            tl.multiple_of(places, [16, 16])
            total += tl.dot(x := tl.load(places), x)
            places += 64
        tl.store(tile, total)

    compiled = for_hopper(kernel, np.zeros(2, np.int64), 4)
    assert "is pipelined by cp.async" in remarks(compiled) and "wgmma.mma_async" in compiled.ptx


def test_lower_bounds_negative_strides_and_overflow_keep_their_meaning():
    @triton.jit
    def kernel(x, out, shift, stride, start):
        at = tl.arange(0, 8)
        shifted = at.to(tl.int64) + shift
        tl.store(out + at, tl.load(x + shifted, (shifted >= 0) & (shifted < 4), -1))
        tl.store(out + 8 + at, tl.load(x + 7 + at.to(tl.int64) * stride, at <= 5, -1))
        tl.store(out + 16 + at, tl.load(x + at, start + at < GREATEST, -1))
        tl.store(out + 24 + at, tl.load(x + 4 + (start + at) * 2 // 2))

    x, out = np.arange(16, dtype=np.int32), np.zeros((4, 8), np.int32)
    said = remarks(kernel[(1,)](x, out, -3, -1, 2**31 - 3))
    assert out.tolist() == [
        [-1, -1, -1, 0, 1, 2, 3, -1],
        [7, 6, 5, 4, 3, 2, -1, -1],
        [0, 1, -1, 3, 4, 5, 6, 7],
        [1, 2, 3, 4, 5, 6, 7, 8],
    ]
    assert said.count("load moves a strided tile") == said.count("load is a gather") == 2


def test_offsets_may_overflow_inside_a_tile_only_in_an_allocation_of_gigabytes():
    @triton.jit
    def kernel(x, out, start):
        tl.store(out + tl.arange(0, 4), tl.load(x + (start + tl.arange(0, 4))))

    huge, out = np.empty(2**32, np.int8), np.zeros(4, np.int8)  # Its pages are never touched.
    assert "load moves a strided tile" in remarks(for_hopper(kernel, huge[:8].copy(), out, 3))
    assert "offsets may overflow" in remarks(for_hopper(kernel, huge[2**31 :], out, 3))
    if not runs_on_gpu():
        huge[-2:], huge[:2] = [1, 2], [3, 4]
        kernel[(1,)](huge[2**31 :], out, 2**31 - 2)
        assert out.tolist() == [1, 2, 3, 4]


def test_attention_with_advancing_pointers_overlaps_its_products():
    @triton.jit
    def kernel(q, k, v, out, length, stride):
        rows, inner = tl.arange(0, 64), tl.arange(0, 32)
        queries = tl.load(q + rows[:, None] * stride + inner)
        keys, values = k + inner[:, None] + inner * stride, v + inner[:, None] * stride + inner
        total = tl.zeros((64, 32), tl.float32)
        for done in range(0, length, 32):
            exists = inner < length - done
            scores = tl.dot(queries, tl.load(keys, exists[None, :], 0))
            total = tl.dot(scores.to(tl.float16), tl.load(values, exists[:, None], 0), total)
            keys, values = keys + 32 * stride, values + 32 * stride
        tl.store(out + rows[:, None] * stride + inner, total)

    q, k, v = (integers((n, 32), np.float16, seed=seed) for seed, n in enumerate([64, 70, 70]))
    out = np.zeros((64, 32), np.float32)
    kernel[(1,)](q, k, v, out, 70, 32)
    assert_array_equal(out, exact(exact(q, k.T), v))
    assert "under the next iteration" in remarks(for_hopper(kernel, q, k, v, out, 70, 32))


@pytest.mark.parametrize("rows_apart, by_tma", [(64, True), (32, False)])
def test_two_stores_to_one_array_use_tma_only_if_they_are_disjoint(rows_apart, by_tma):
    @triton.jit
    def kernel(x, out, count, APART: tl.constexpr):
        tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        total = tl.zeros((64, 64), tl.float32)
        for step in range(count):
            total = tl.dot(part := tl.load(x + step * 4096 + tile), part, total)
            tl.store(out + step * 1024 + tile, total)
            tl.store(out + step * 1024 + APART * 64 + tile, -total)

    x = integers((3, 64, 64), np.float16)
    out, expected = np.zeros((2, 160, 64), np.float32)
    for step, total in enumerate(np.cumsum([exact(part, part) for part in x], axis=0)):
        expected[16 * step :][:64] = total
        expected[16 * step + rows_apart :][:64] = -total
    kernel[(1,)](x, out, 3, rows_apart)
    assert_array_equal(out, expected)
    assert ("st.global" not in for_hopper(kernel, x, out, 3, rows_apart).ptx) == by_tma


def test_a_block_pointer_may_have_a_negative_extent_or_leave_an_unchecked_axis():
    @triton.jit
    def kernel(x, out, rows):
        block = tl.make_block_ptr(x + 8, (rows, 4), (4, 1), (-1, 0), (2, 4), (1, 0))
        places = out + tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)
        tl.store(places, tl.load(block, boundary_check=(0, 1)))
        tl.store(places + 8, tl.load(block, boundary_check=(1,)))

    x, out = np.arange(16, dtype=np.int32), np.ones(16, np.int32)
    kernel[(1,)](x, out, -2)
    assert out.tolist() == [0] * 8 + list(range(4, 12))


def test_an_int64_loop_loads_in_batches_and_num_warps_has_two_outcomes():
    @triton.jit
    def kernel(x, out, rows, COLUMNS: tl.constexpr):
        columns, total = tl.arange(0, COLUMNS), tl.zeros((COLUMNS,), tl.int32)
        for row in range(tl.program_id(0).to(tl.int64), rows):
            total = 3 * total + tl.load(x + row * COLUMNS + columns)
        tl.store(out + columns, total)

    x, out = integers((11, 64), np.int32), np.zeros(64, np.int32)
    assert "iterations at a time" in remarks(kernel[(1,)](x, out, 11, 64))
    assert_array_equal(out, 3 ** np.arange(11)[::-1] @ x)
    compiled = [
        kernel.warmup(x, out, 2, 4096, grid=(1,), num_warps=n).compiled for n in (1, 4, 8, 32)
    ]
    assert compiled[0] is compiled[1] and compiled[2] is compiled[3]
    assert ["threads=128" in each.lowered_ir for each in compiled] == [True, True, False, False]


def test_a_chunk_at_a_time_has_all_of_its_loads_under_way_early():
    @triton.jit
    def kernel(x, gates, residual, out):
        rows = tl.program_id(0) * 64 + tl.arange(0, 64)
        tile, total = rows[:, None] * 128 + tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for part in range(2):
            total += tl.dot(block := tl.load(x + tile + part * 64), tl.trans(block))
        gate = tl.load(gates + rows * 3)
        tl.store(out + tile, total * gate[:, None] + tl.load(residual + tile))

    x, residual = (integers((192, 128), np.float16, seed=seed) for seed in range(2))
    gates, out = integers((192, 3), np.float32), np.zeros((192, 128), np.float32)
    kernel[(3,)](x, gates, residual, out)
    squares = np.concatenate([exact(chunk, chunk.T) for chunk in np.split(x, 3)])
    assert_array_equal(out[:, :64], squares * gates[:, :1] + residual[:, :64])
    said = remarks(for_hopper(kernel, x, gates, residual, out))
    assert said.count("pipelined by TMA") == 2 and "one iteration ahead" in said


def test_the_remainder_of_an_index_that_has_overflowed_is_negative():
    @triton.jit
    def kernel(x, out, start, n):
        index = start + tl.program_id(0) * 16 + tl.arange(0, 16)
        tl.store(out + (index - start), tl.load(x + 8 + index % n), index < n)

    x, out = np.arange(16, dtype=np.int32), np.zeros(32, np.int32)
    kernel[(2,)](x, out, 2**31 - 16, 5)
    assert_array_equal(out[16:], 8 + np.fmod(np.arange(16) - 2**31, 5))
