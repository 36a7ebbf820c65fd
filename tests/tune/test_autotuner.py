import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from tilekit.tune import race

CONFIGS = [{"TILE": 32}, {"TILE": 64, "occupancy": 2}]


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path))


def make_accumulator(configs=CONFIGS, key=None, factor=1):
    @tk.autotune(configs=configs, key=key)
    @tk.kernel
    def accumulate(x, TILE: tk.Constant[int], total, scale=1):
        i = tk.bid(0)
        tk.store(total, i, tk.load(total, i, TILE) + tk.load(x, i, TILE) * scale * factor)

    return accumulate


def grid(args):
    return tk.cdiv(len(args["x"]), args["TILE"])


def searches(kernel, length=100, dtype=np.int32):
    """Launch, check the result, and say whether that took a search."""
    x, total = np.arange(length, dtype=dtype), np.ones(length, dtype)
    kernel.result = None
    kernel[grid](x, total)
    assert_array_equal(total, 1 + x)
    return kernel.result is not None


def test_it_searches_once_for_each_shape_and_dtype():
    kernel = make_accumulator()
    assert searches(kernel) and kernel.best_config in CONFIGS
    assert not searches(kernel)
    assert searches(kernel, length=101)
    assert searches(kernel, dtype=np.float32)


def test_the_key_says_which_launches_share_a_choice():
    kernel = make_accumulator(key=lambda args: [len(args["x"]) > 1000])
    assert searches(kernel)
    assert not searches(kernel, length=101)
    assert searches(kernel, length=1001)


def test_the_choice_stays_on_disk_until_the_kernel_or_its_configurations_change():
    first, second = make_accumulator(), make_accumulator()
    assert searches(first) and not searches(second)
    assert second.best_config == first.best_config
    assert searches(make_accumulator(CONFIGS[::-1]))

    doubling, x = make_accumulator(factor=2), np.arange(100, dtype=np.int32)
    doubling[grid](x, np.ones_like(x))
    assert doubling.result is not None


def test_overlapping_and_strided_arrays_end_up_as_after_one_launch():
    memory = np.arange(200, dtype=np.int32)
    expected = memory.copy()
    expected[::-2] *= 4
    tk.launch(None, grid, make_accumulator(), (memory[::-2], memory[::-2], 3))
    assert_array_equal(memory, expected)


def test_every_timed_run_starts_from_the_callers_data():
    @tk.autotune(configs=[{"opt_level": 2}, {"opt_level": 3}])
    @tk.kernel
    def take_ticket(counter):
        tk.assert_(tk.atomic_add(counter, 0, 1) == 5)

    counter = np.array([5], np.int32)
    take_ticket[1](counter)
    assert counter == 6 and not take_ticket.result.failures


def test_configurations_that_cannot_compile_are_skipped():
    kernel = make_accumulator([{"TILE": 3_000_000}, {"TILE": 64}])
    assert searches(kernel) and kernel.best_config == {"TILE": 64}
    with pytest.raises(tk.TileError, match="3000000") as caught:
        searches(make_accumulator([{"TILE": 3_000_000}, {"TILE": 5_000_000}]))
    assert caught.value.location is not None


def test_only_the_real_launch_prints(capfd):
    @tk.autotune(configs=[{"N": 1}, {"N": 2}])
    @tk.kernel
    def greet(N: tk.Constant[int]):
        print("hello")

    greet[1]()
    assert capfd.readouterr().out == "hello\n"


def test_an_empty_grid_launches_nothing():
    assert searches(make_accumulator(), length=0)


def test_it_can_be_pickled():
    assert searches(pickle.loads(pickle.dumps(make_accumulator(key=lambda args: 0))))


@pytest.mark.parametrize(
    "configs, key, error, message",
    [
        ([], None, ValueError, "at least one"),
        ([64], None, TypeError, "must be a dict"),
        ([{"TILES": 64}], None, ValueError, "'TILES' is neither a parameter"),
        ([{"TILE": 64}, {"occupancy": 2}], None, ValueError, "does not set 'TILE'"),
        ([{"TILE": 64, "occupancy": 99}], None, ValueError, "occupancy"),
        (CONFIGS, "x", TypeError, "must be names or a function"),
        (CONFIGS, ["TILE"], ValueError, "'TILE', which is no argument"),
    ],
)
def test_bad_declarations_are_refused(configs, key, error, message):
    with pytest.raises(error, match=message):
        make_accumulator(configs, key)


def test_bad_uses_are_refused():
    x = np.zeros(8, np.int32)
    with pytest.raises(TypeError, match="above @kernel"):
        tk.autotune(CONFIGS)(grid)
    with pytest.raises(TypeError, match="TILE"):
        make_accumulator()[1](x, x, TILE=8)
    with pytest.raises(TypeError, match="cannot take dict"):
        make_accumulator()[1](x, {})
    with pytest.raises(TypeError, match="without a grid"):
        make_accumulator()(x, x)
    with pytest.raises(TypeError, match="list of configurations"):
        tk.autotune(make_accumulator().kernel)
    with pytest.raises(TypeError, match="takes a tile kernel"):
        tk.autotune(CONFIGS)(tk.simt.jit(grid))


def test_the_choice_on_disk_serves_every_shape_with_its_key():
    assert searches(make_accumulator(key=lambda args: 0), length=64)
    assert not searches(make_accumulator(key=lambda args: 0), length=77)


def test_the_choice_on_disk_is_dropped_when_a_run_time_setting_changes():
    x = np.zeros(32, np.int32)
    for scales in [(2, 3), (5, 7)]:
        kernel = make_accumulator([{"TILE": 32, "scale": scale} for scale in scales])
        kernel[1](x, x)
        assert kernel.result is not None


@pytest.mark.parametrize("tile", [0, [32], "32"])
def test_a_configuration_with_no_grid_or_a_bad_constant_is_skipped(tile):
    kernel = make_accumulator([{"TILE": tile}, {"TILE": 64}])
    assert searches(kernel) and kernel.best_config == {"TILE": 64}


def test_each_rank_has_its_own_choice():
    @tk.autotune([{"RANK": 1}, {"RANK": 2}], key=lambda args: 0)
    @tk.kernel
    def mark(x, RANK: tk.Constant[int]):
        tk.store(x, (0,) * RANK, RANK)

    for x in np.zeros(1, np.int32), np.zeros((1, 1), np.int32):
        mark[1](x)
        assert x.item() == x.ndim


def test_a_kernel_may_take_any_number_of_arguments():
    @tk.autotune(CONFIGS)
    @tk.kernel
    def increment(*arrays, TILE: tk.Constant[int]):
        for x in arrays:
            tk.store(x, 0, tk.load(x, 0, TILE) + 1)

    arrays = np.zeros((2, 8), np.int32)
    increment[1](*arrays)
    assert_array_equal(arrays, 1)


@dataclass(frozen=True)
class Exported:
    """An array that offers DLPack alone, and that is a dataclass too."""

    export: object

    def __dlpack__(self, **keywords):
        return self.export(**keywords)

    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize("wrap", [memoryview, lambda x: Exported(x.__dlpack__)])
def test_arrays_that_offer_only_a_protocol(wrap, monkeypatch):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", "off")
    kernel, searched = make_accumulator(), []
    for length, dtype in [(8, np.int32), (8, np.int32), (9, np.int32), (9, np.float32)]:
        x, kernel.result = np.ones(length, dtype), None
        kernel[1](wrap(x), wrap(x))
        assert_array_equal(x, 2)
        searched.append(kernel.result is not None)
    assert searched == [True, False, True, True]


def test_threads_that_launch_together_search_once(monkeypatch):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", "off")
    together, races, time_all = threading.Barrier(2, timeout=60), [], race.time_all
    monkeypatch.setattr(race, "time_all", lambda *a, **k: races.append(time_all(*a, **k)))
    kernel = make_accumulator(key=lambda args: together.wait() < 0)
    arrays = np.ones((2, 8), np.int32)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(kernel[1], arrays, arrays))
    assert len(races) == 1
    assert_array_equal(arrays, 2)


def test_a_key_of_names_takes_values_and_shapes():
    kernel, results = make_accumulator(key=["total", "scale"]), []
    for length, outputs, scale in [(32, 32, 1), (16, 32, 1), (16, 16, 1), (16, 16, 2)]:
        kernel[1](np.ones(length, "f4"), np.zeros(outputs, "f4"), scale)
        results.append(kernel.result)
    assert [first is second for first, second in zip(results, results[1:])] == [True, False, False]


def test_a_key_that_names_a_tuple_takes_its_numbers():
    @tk.autotune([{"TILE": 4}], key=["sizes"])
    @tk.kernel
    def fill(x, sizes, TILE: tk.Constant[int]):
        tk.store(x, 0, tk.full(TILE, sizes[0], x.dtype))

    results = []
    for sizes in [(3, 5), (3, 5), (3, 7)]:
        fill[1](np.zeros(4, np.int32), sizes)
        results.append(fill.result)
    assert results[0] is results[1] is not results[2]
