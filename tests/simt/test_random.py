import numpy as np
import pytest

from tilekit import simt
from tilekit.simt import random


def draw(function, states, count, dtype=np.float64):
    @simt.jit
    def kernel(out, states):
        thread = simt.grid(1)
        for column in range(out.shape[1]):
            out[thread, column] = function(states, thread)

    out = np.zeros((len(states), count), dtype)
    kernel[1, len(states)](out, states)
    return out


def test_a_seed_gives_the_sequence_that_it_gives_under_numba():
    states = random.create_xoroshiro128p_states(3, seed=7)
    drawn = draw(random.xoroshiro128p_next, states, 2, np.uint64)
    assert drawn[:, 1].tolist() == [16983608492808771846, 1003667032664051039, 14479060008624592720]


@pytest.mark.parametrize("start", [1, 6, 37])
def test_a_later_start_skips_generators(start):
    every = random.create_xoroshiro128p_states(start + 5, seed=1).copy_to_host()
    later = random.create_xoroshiro128p_states(5, seed=1, subsequence_start=start)
    np.testing.assert_array_equal(later.copy_to_host(), every[start:])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind, mean, variance", [("uniform", 0.5, 1 / 12), ("normal", 0, 1)])
def test_distributions(kind, mean, variance, dtype):
    function = getattr(random, f"xoroshiro128p_{kind}_{dtype}")
    drawn = draw(function, random.create_xoroshiro128p_states(64, seed=3), 500)
    assert drawn.mean() == pytest.approx(mean, abs=0.02)
    assert drawn.var() == pytest.approx(variance, rel=0.03)


def test_a_kernel_can_seed_and_jump_as_the_host_does():
    @simt.jit
    def seed(states):
        i = simt.grid(1)
        random.init_xoroshiro128p_state(states, i, 11)
        for _ in range(i):
            random.xoroshiro128p_jump(states, i)

    seed[1, 3](states := np.zeros(3, random.xoroshiro128p_dtype))
    np.testing.assert_array_equal(states, random.create_xoroshiro128p_states(3, 11).copy_to_host())
