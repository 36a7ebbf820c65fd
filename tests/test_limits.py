"""Past each limit of docs/limits.md a kernel is refused, and just below one it compiles."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.tracing import refused
from tilekit.arch import Arch
from tilekit.frontend import limits
from tilekit.language.tile import MAX_ELEMENTS
from tilekit.passes.prepare.code_size import MAX_THREAD_OPERATIONS

ROOT = Path(__file__).resolve().parents[1]


def test_the_page_states_the_limits_in_force():
    page = (ROOT / "docs" / "limits.md").read_text()
    front_end = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    shared = [Arch(capability).shared_limit for capability in (80, 90, 120)]
    for limit in (*front_end, *shared, MAX_ELEMENTS, MAX_THREAD_OPERATIONS):
        assert f" {limit:,} " in page


@pytest.mark.parametrize(
    "function",
    [
        lambda n: tk.pow(3, 10**10),
        lambda n: pow(3, 10**10),
        lambda n: tk.bitwise_lshift(1, 10**12),
        lambda n: math.factorial(10**8),
        lambda n: math.comb(10**9, 10**8),
        lambda n: math.perm(10**9, 10**8),
        lambda n: round(5, -(10**9)),
    ],
)
def test_a_huge_integer_is_refused_before_it_is_worked_out(function):
    refused(tk.TileValueError, "over 65536 bits")(function)


def test_large_arguments_with_a_small_result_still_fold():
    @tk.kernel
    def fold(out):
        tk.store(out, (0,), math.comb(10**9, 10**9 - 1) + tk.pow(1, 10**12) + round(5, 10**9))

    out = np.zeros(1, np.int32)
    fold[1](out)
    assert out[0] == 10**9 + 6


def test_shared_items_count_towards_the_size_of_a_tuple():
    def doubling(n):
        for _ in tk.static_iter(range(60)):
            n = (n, [n])

    refused(tk.TileValueError, "over 65536 items")(doubling)
    refused(tk.TileValueError, "over 65536 items")(lambda n: ((n,) * 1000,) * 1000)
    refused(tk.TileValueError, "would not fit in memory")(lambda n: "a".center(2**62))


def test_the_ops_that_one_call_adds_count():
    def sorting(n):
        for _ in tk.static_iter(range(1000)):
            tk.sort(tk.arange(1024, dtype=tk.int32) * n)

    refused(tk.TileRecursionError, "50,000 operations")(sorting)


def test_code_that_would_take_minutes_to_compile_is_refused():
    @tk.kernel
    def sort_all(x):
        tile = tk.load(x, (0,), (MAX_ELEMENTS,))
        tk.store(x, (0,), tk.sort(tile))

    with pytest.raises(tk.TileValueError, match="the limit is 200,000") as caught:
        sort_all[1](np.zeros(8, np.float32))
    assert "tk.sort(tile))\n" in str(caught.value)


def test_large_tiles_compile_whatever_the_hint():
    @tk.kernel(num_worker_warps=1, num_ctas=1)
    def add_rows(x, out, WIDTH: tk.Constant[int]):
        tile = tk.load(x, (0, 0), (1024, WIDTH))
        tk.store(out, (0,), tk.sum(tile, axis=1))

    x = np.arange(2**16, dtype=np.int32).reshape(1024, -1)
    out = np.zeros(1024, np.int32)
    add_rows[1](x, out, 64)
    assert_array_equal(out, x.sum(axis=1))
    assert add_rows.compile(x, out, MAX_ELEMENTS // 1024, arch="sm_90").threads == 1024


def test_too_much_shared_memory():
    @tk.kernel
    def square(x):
        tile = tk.load(x, (0, 0), (512, 512))
        tk.store(x, (0, 0), tile @ tile)

    x = np.ones((512, 512), np.float32)
    with pytest.raises(tk.TileValueError, match="bytes of shared memory") as caught:
        square[1](x)
    assert caught.value.location.file == __file__ and (x == 1).all()


def test_more_products_than_could_each_have_a_ring(monkeypatch):
    monkeypatch.setattr("tilekit.passes.pipelining.rings._MOST_RINGS", 3)

    @tk.kernel
    def chain(x, out):
        total = tk.zeros((64, 64), tk.float32)
        for k in tk.static_iter(range(2)):
            total = tk.mma(tk.load(x, (0, k), (64, 64)), tk.load(x, (k, 0), (64, 64)), total)
        tk.store(out, (0, 0), total)

    x, out = np.ones((128, 128), np.float16), np.zeros((64, 64), np.float32)
    assert "more than 3 loads" in " ".join(chain.compile(x, out, arch="sm_90").remarks)
    chain[1](x, out)
    assert (out == 128).all()


def test_deeply_nested_loops_that_store():
    def nest(x, depth):
        count = 0
        while count < x.shape[0]:
            tk.store(x, (0,), tk.load(x, (0,), ()) + 1)
            if depth:
                nest(x, depth - 1)
            count += 1

    x = np.zeros(1, np.int32)
    tk.kernel(lambda x: nest(x, 39))[1](x)
    assert x[0] == 40


def test_the_script_that_measures_growth(monkeypatch, capsys):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", "off")  # The script sets it, and this undoes that.
    monkeypatch.setattr("sys.argv", ["", "arithmetic", "branches", "--copies", "1", "2"])
    runpy.run_path(str(ROOT / "scripts" / "compile_scaling.py"), run_name="__main__")
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split()[1] for row in rows] == ["arithmetic", "branches"]
