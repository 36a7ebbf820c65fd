import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.architectures import remarks
from support.matrices import exact, integers

Size = tk.Constant[int]
PAGE, STEP, PAGES = 16, 64, 20


def from_pages(cache, table, j):
    tokens = (j * STEP + tk.arange(STEP, dtype=tk.int32))[:, None]
    columns = tk.arange(64, dtype=tk.int32)[None, :]
    return tk.gather(cache, (tk.gather(table, (tokens // PAGE,)), tokens % PAGE, columns))


def counted_pages(cache, table, j):
    """The same rows, but found by a scan."""
    tokens = tk.cumsum(tk.ones(STEP, tk.int32), 0)[:, None] + (j * STEP - 1)
    columns = tk.arange(64, dtype=tk.int32)[None, :]
    return tk.gather(cache, (tk.gather(table, (tokens // PAGE,)), tokens % PAGE, columns))


def attention(fetch=from_pages, first=lambda table: 0):
    @tk.kernel
    def attend(q, k, v, table, out, ROWS: Size):
        queries, total = tk.load(q, (tk.bid(0), 0), (ROWS, 64)), tk.zeros((ROWS, 64), tk.float32)
        for j in range(first(table), tk.cdiv(table.shape[0] * PAGE, STEP)):
            scores = tk.mma(queries, fetch(k, table, j).T, tk.zeros((ROWS, STEP), tk.float32))
            total = tk.mma(scores.astype(q.dtype), fetch(v, table, j), total)
        tk.store(out, (tk.bid(0), 0), total)

    return attend


def run(kernel, rows=128, arch="sm_90"):
    q, out = integers((3 * rows, 64), np.float16), np.zeros((3 * rows, 64), np.float32)
    k, v = (integers((PAGES, PAGE, 64), np.float16, seed=seed) for seed in (1, 2))
    table = np.random.default_rng(0).permutation(PAGES).astype(np.int32)
    table[3] = -1  # A page outside the cache reads as zeros.
    kernel[3](q, k, v, table, out, rows)
    keys, values = (x[table[table >= 0]].reshape(-1, 64) for x in (k, v))
    assert_array_equal(out, exact(exact(q, keys.T), values))
    return kernel.compile(q, k, v, table, out, rows, arch=arch)


def test_the_producer_gathers_pages_and_the_loop_is_rotated():
    compiled = run(attention())
    producer, consumer = compiled.lowered_ir.split("consumer:")
    assert "copy_gathered" in producer and "gather" not in consumer and "barrier" not in consumer
    assert "under the next iteration" in str(compiled.remarks)
    assert "cp.async.mbarrier.arrive.noinc" in compiled.ptx


def test_a_gathering_producer_is_sent_the_result_of_a_reduction():
    compiled = run(attention(first=lambda table: tk.min(tk.load(table, 0, 4)) + 1))
    producer, _ = compiled.lowered_ir.split("consumer:")
    assert "receive" in producer and "copy_gathered" in producer


def test_addresses_that_need_all_threads_stay_with_the_consumers():
    producer, _ = run(attention(counted_pages)).lowered_ir.split("consumer:")
    assert "gather" not in producer


@pytest.mark.parametrize("rows, arch", [(16, "sm_90"), (64, "sm_90"), (128, "sm_80")])
def test_threads_that_copy_for_themselves_look_up_pages_a_step_before(rows, arch):
    compiled = run(attention(), rows, arch)
    loop = compiled.lowered_ir.split("await_copies", 1)[1]
    assert loop.index("copy_gathered") < loop.index("= gather") < loop.index("= product")
    assert "producer's" not in str(remarks(compiled))


def test_a_gathering_producer_can_be_profiled():
    q, out = integers((128, 64), np.float16), np.zeros((128, 64), np.float32)
    cache, table = integers((8, PAGE, 64), np.float16), np.arange(8, dtype=np.int32)
    assert "tk.gather" in str(tk.profile(attention(), 1, (q, cache, cache, table, out, 128)))


def test_a_large_tile_of_indices_stays_with_the_gather_that_needs_it():
    @tk.kernel
    def attend(q, k, v, rows, out):
        chosen = tk.load(rows, (0, 0), (64, 16))[:, :, None]
        places = (chosen * 4 + tk.arange(4, dtype=tk.int32)).reshape((64, 64))
        queries, total = tk.load(q, (0, 0), (128, 64)), tk.zeros((128, 64), tk.float32)
        for j in range(v.shape[0] // 64):
            scores = tk.mma(queries, tk.gather(k, (j, places)), tk.zeros((128, 64), tk.float32))
            total = tk.mma(scores.astype(q.dtype), tk.load(v, (j, 0), (64, 64)), total)
        tk.store(out, (0, 0), total)

    shapes = (128, 64), (2, 4096), (128, 64)
    q, k, v = (integers(shape, np.float16, seed=n) for n, shape in enumerate(shapes))
    rows = np.random.default_rng(0).permutation(1024).astype(np.int32).reshape(64, 16)
    attend[1](q, k, v, rows, out := np.zeros((128, 64), np.float32))
    keys = np.hstack(k.reshape(2, 1024, 4)[:, rows].reshape(2, 64, 64))
    assert_array_equal(out, exact(exact(q, keys), v))


def test_gathers_behind_a_check_of_a_whole_tile_stay_with_the_consumers():
    def checked_start(table):
        tk.assert_(tk.load(table, 0, 16) < PAGES)
        return 0

    producer, _ = run(attention(first=checked_start)).lowered_ir.split("consumer:")
    assert "gather" not in producer
