import re

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tilekit as tk


def order(kernel, *arguments):
    text = kernel.compile(*arguments, arch="sm_90").lowered_ir
    return re.findall(r"\b(loads_issued|load|gather|store|report|warp_reduce)\b", text)


def rows(count, length=1024):
    return np.arange(count * length, dtype=np.float32).reshape(count, length) % 7


@tk.kernel
def late_load(x, y, early, out):
    tile = tk.load(x, 0, 1024)
    tk.store(early, 0, tile - tk.max(tile))
    tk.store(out, 0, tile + tk.load(y, 0, 1024))


def test_a_load_passes_a_reduction_and_a_store():
    x, y, early, out = map(np.array, rows(4))
    late_load[1](x, y, early, out)
    assert_array_equal(out, x + y)
    assert order(late_load, x, y, early, out)[:3] == ["load", "load", "loads_issued"]


def test_a_load_stays_behind_a_store_to_its_array():
    x, y, out = map(np.array, rows(3))
    late_load[1](x, y, y, out)
    assert_array_equal(out, 2 * x - 6)
    ops = [op for op in order(late_load, x, y, y, out) if op in ("load", "store")]
    assert ops == ["load", "store", "load", "store"]


def test_a_load_stays_behind_the_test_that_guards_it():
    @tk.kernel
    def guarded(x, y, out, n):
        tile = tk.load(x, 0, 1024)
        if tk.bid(0) >= n:
            return
        at = tk.bid(0) * 1024 + tk.arange(1024, dtype=tk.int32)
        tk.store(out, 0, tile + tk.gather(y, at, check_bounds=False))

    x, y, out = map(np.array, rows(3))
    guarded[3](x, y, out, 1)
    assert_array_equal(out, x + y)


def test_an_index_is_loaded_before_what_it_selects():
    @tk.kernel
    def lookup(x, picks, y, out):
        row = tk.load(x, (tk.load(picks, 0, ()), 0), (1, 1024))
        tk.store(out, (0, 0), row * tk.load(y, (0, 0), (1, 1024)))

    x, y, out = rows(3), rows(1), rows(1)
    lookup[1](x, np.array([2], np.int32), y, out)
    assert_array_equal(out, x[2:] * y)


def test_the_assembler_starts_every_load_before_the_arithmetic():
    @tk.kernel
    def gated(x, y, out):
        gate = tk.load(x, 0, 2048)
        tk.store(out, 0, gate * tk.sigmoid(gate) * tk.load(y, 0, 2048))

    x, y, out = map(np.array, rows(3, 2048))
    gated[1](x, y, out)
    assert_allclose(out, x / (1 + np.exp(-x)) * y, rtol=1e-5)
    sass = gated.compile(x, y, out, arch="sm_90").sass
    assert sass.rindex("LDG") < sass.index("MUFU")


def test_loads_that_would_crowd_out_a_block_are_left_alone():
    @tk.kernel
    def add_three(x, y, z, out):
        tk.store(out, 0, tk.load(x, 0, 8192) * tk.load(y, 0, 8192) + tk.load(z, 0, 8192))

    assert "loads_issued" not in order(add_three, *map(np.array, rows(4, 8192)))
