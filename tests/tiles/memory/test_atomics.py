import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.tiles import bfloat16, random, refuse

UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@pytest.mark.parametrize("name, dtype", list(zip(UFUNCS, ["i8", "i4", "u4", "u8", "i4", "i8"])))
def test_blocks_update_the_same_elements_in_all_three_ways(name, dtype):
    by_index = getattr(tk, f"atomic_{name}")
    by_tile = getattr(tk.TiledView, f"atomic_store_{name}")
    by_offset = getattr(tk.RawArrayMemory, f"atomic_{name}_offset")

    @tk.kernel
    def combine(updates, a, b, c):
        update, i = tk.load(updates, tk.bid(0), 8), tk.arange(8, dtype=tk.int32)
        by_index(a, i, update)
        by_tile(b.tiled_view(8), 0, update)
        by_offset(c.get_raw_memory(), i, update, mask=i < c.shape[0])

    updates, start = random(24, dtype), random(6, dtype, seed=1)
    targets = [start.copy() for _ in range(3)]
    combine[3](updates, *targets)
    expected = UFUNCS[name].reduce([start, *updates.reshape(3, 8)[:, :6]])
    assert_array_equal(targets, [expected] * 3)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_repeated_indices_all_count(dtype):
    @tk.kernel
    def histogram(bins):
        tk.atomic_add(bins, tk.arange(64, dtype=tk.int32) % 5, 1.0, memory_order="RELAXED")

    bins = np.zeros(4, dtype)
    histogram[2](bins)
    assert bins.tolist() == [26] * 4


def test_exchanges_give_the_old_values():
    @tk.kernel
    def swap(x, old):
        i = tk.arange(4, dtype=tk.int32)
        tk.store(old, 0, tk.atomic_cas(x, i, 1.0, 7.0))
        tk.store(old, 1, tk.atomic_xchg(x, i - 2, 9.0))

    x, old = np.float32([1, 2, 1]), np.zeros(8, np.float32)
    swap[1](x, old)
    assert (x.tolist(), old.tolist()) == ([9, 9, 7], [1, 2, 1, 1, 0, 0, 7, 2])


def test_a_scalar_atomic_happens_once_for_each_block():
    @tk.kernel
    def take_ticket(counter, tickets):
        tk.store(tickets, tk.atomic_add(counter, (), 1), tk.ones(256, tk.int32))

    counter, tickets = np.zeros((), np.int32), np.zeros(6 * 256, np.int32)
    take_ticket[5](counter, tickets)
    assert (counter, tickets.sum(), tickets[-256:].any()) == (5, 5 * 256, False)


@pytest.mark.parametrize(
    "function, dtype, match",
    [
        (lambda x: tk.atomic_or(x, 0, 1.0), np.float32, "not on float32"),
        (lambda x: tk.atomic_add(x, 0, 1), np.int8, "not on int8"),
        (lambda x: tk.atomic_or(x, 0, tk.bid(0)), np.int64, "update of int32"),
        (lambda x: tk.atomic_add(x, 0, 1, memory_order="WEAK"), np.int32, "not WEAK"),
    ],
)
def test_misuse_is_explained(function, dtype, match):
    refuse(function, [np.zeros(4, dtype)], tk.TileTypeError, match)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
@pytest.mark.parametrize("columns, skipped", [(256, 0), (240, 0), (250, 0), (256, 1)])
def test_additions_to_rows_give_each_old_value(dtype, columns, skipped):
    @tk.kernel
    def add_rows(totals, rows, updates, old):
        where = tk.load(rows, 0, 4)[:, None], tk.arange(256, dtype=tk.int32)[None, :]
        tk.store(old, (0, 0), tk.atomic_add(totals, where, tk.load(updates, (0, 0), (4, 256))))

    whole, updates = np.random.default_rng(0).integers(-9, 9, (2, 4, 256)).astype(dtype)
    totals, rows = whole[:, skipped:columns], np.array([2, 9, 0, 3], np.int32)
    expected, expected_old, old = totals.copy(), np.zeros_like(whole), np.ones_like(whole)
    inside, width = rows < 4, totals.shape[1]
    expected_old[inside, :width] = totals[rows[inside]]
    expected[rows[inside]] += updates[inside, :width]
    add_rows[1](totals, rows, updates, old)
    assert_array_equal(totals, expected)
    assert_array_equal(old, expected_old)

    ptx = add_rows.compile(totals, rows, updates, old, arch="sm_90").ptx
    assert bool(re.search(r"atom\S*\.v4", ptx)) == (width % 16 == 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_masked_extremes_of_floats_skip_nan(dtype):
    @tk.kernel
    def extremes(least, greatest, updates):
        lanes = tk.arange(64, dtype=tk.int32)
        values = tk.load(updates, 0, 64)
        tk.atomic_min(least, lanes, values, mask=lanes != 9)
        tk.atomic_max(greatest, lanes, values, mask=lanes != 9)

    numbers = np.array([-np.inf, -2, -1, 0, 3, np.inf, np.nan, -np.nan], dtype)
    start, updates = numbers.repeat(8), np.tile(numbers, 8)
    updates[9] = 100
    least, greatest = start.copy(), start.copy()
    extremes[1](least, greatest, updates)
    updates[9] = np.nan
    assert_array_equal(least, np.fmin(start, updates))
    assert_array_equal(greatest, np.fmax(start, updates))


def test_a_tiled_view_takes_the_maximum_of_integers_only():
    @tk.kernel
    def raise_to_three(x):
        x.tiled_view(4).atomic_store_max(0, 3)

    raise_to_three[1](x := np.arange(2, 6, dtype=np.int32))
    assert x.tolist() == [3, 3, 4, 5]
    with pytest.raises(tk.TileTypeError, match="works on integers"):
        raise_to_three[1](np.zeros(4, np.float32))
