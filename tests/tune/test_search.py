import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from tilekit.tune import Measurement, TuningResult, exhaustive_search
from tilekit.tune.bench import Bench


@tk.kernel
def churn(x, out, rounds, TILE: tk.Constant[int]):
    tile = tk.load(x, tk.bid(0), TILE)
    for _ in range(rounds):
        tile = tile * tile + 1
    tk.store(out, tk.bid(0), tile)


@tk.kernel
def wait_for_flag(flag, out):
    # The value keeps changing, or the CPU target would report the spin before the timeout.
    while tk.atomic_add(flag, 0, 2) % 2 == 0:
        pass
    tk.store(out, 0, 7)


X = np.arange(64, dtype=np.int32)


def search(space, make_args, **options):
    return exhaustive_search(space, None, lambda _: (1,), churn, make_args, **options)


@pytest.mark.parametrize("flush_l2", [True, False])
def test_every_configuration_is_measured(flush_l2):
    result = search([3, 1], lambda n: (X, X.copy(), n, 64), quiet=True, flush_l2=flush_l2)
    assert [each.config for each in result.successes] == [3, 1]
    assert all(each.num_samples > 1 and each.mean_us > 0 for each in result.successes)


def test_close_rivals_get_more_samples_than_a_clear_loser(monkeypatch):
    noise, means = np.random.default_rng(0), {"rival": 104, "winner": 100, "loser": 300}
    launched = []

    def make_args(name):
        launched.append(name)
        return X, X.copy(), 1, 64

    def made_up_times(bench, runs, flush_l2):
        return list(noise.normal(means[launched[-1]], 8, 5))

    monkeypatch.setattr(Bench, "microseconds", made_up_times)
    result = search(means, make_args, quiet=True)
    rival, winner, loser = result.successes
    assert result.best is winner and abs(winner.mean_us - 100) < 2 * winner.error_margin_us < 3
    assert loser.num_samples == 5 < rival.num_samples


def test_a_configuration_that_cannot_compile_is_reported(capsys):
    out = np.zeros_like(X)
    result = search([3000000, 64], lambda tile: (X, out, 1, tile))
    [(config, error, message)] = result.failures
    assert config == 3000000 and issubclass(error, tk.TileError) and "3000000" in message
    assert capsys.readouterr().out.startswith("1 succeeded, 1 failed\n* 64:")
    assert_array_equal(out, X * X + 1)


def test_a_search_with_nothing_to_choose_from_is_an_error():
    with pytest.raises(ValueError, match="no configurations"):
        search([], lambda tile: ())
    with pytest.raises(ValueError, match="every configuration failed; 3000000 gave Tile"):
        search([3000000, 5000000], lambda tile: (X, X.copy(), 1, tile))


def test_kernels_and_hints_may_depend_on_the_configuration():
    @tk.kernel
    def fill(arrays):
        for n in range(len(arrays)):
            tk.store(arrays[n], 0, 5)

    arrays = [np.zeros(1, np.int32) for _ in range(3)]
    arguments = lambda _: (1,), lambda _: fill, lambda _: (arrays,), lambda n: {"occupancy": n}
    result = tk.tune.exhaustive_search(iter([1, 2]), None, *arguments, quiet=True)
    assert len(result.successes) == 2
    assert_array_equal(arrays, [[5]] * 3)


def test_a_kernel_that_hangs_counts_as_failed():
    def make_args(flag):
        return np.array([flag], np.int32), np.zeros(1, np.int32)

    result = exhaustive_search(
        [0, 1], None, lambda _: 1, wait_for_flag, make_args, quiet=True, single_run_timeout_sec=3
    )
    assert result.best.config == 1
    assert [failure[:2] for failure in result.failures] == [(0, TimeoutError)]


def test_the_summary_keeps_the_fastest_and_the_slowest():
    times = [Measurement(config=n, mean_us=n, num_samples=5, error_margin_us=0.5) for n in range(9)]
    result = TuningResult(best=times[0], successes=times[::-1], failures=[(9, KeyError, "a\nb")])
    assert result.summary(top_k=2, bottom_k=1).splitlines() == [
        "9 succeeded, 1 failed",
        "* 0:       0.0 ± 0.5 us (5 samples)",
        "  1:       1.0 ± 0.5 us (5 samples)",
        "  ... 6 more",
        "  8:       8.0 ± 0.5 us (5 samples)",
        "! 9: KeyError: a",
    ]


def test_a_kernel_may_take_any_number_of_arguments():
    @tk.kernel
    def copy(*pair):
        tk.store(pair[1], 0, tk.load(pair[0], 0, 16))

    out = np.zeros(16, np.int32)
    exhaustive_search([0], None, lambda _: 1, copy, lambda _: (X, out), quiet=True)
    assert_array_equal(out, X[:16])
