import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.architectures import remarks

LEAST, GREATEST = -(2**31), 2**31 - 1


@tk.kernel
def recurrence(x, out, start, stop, STEP: tk.Constant[int]):
    state, previous = tk.zeros((1, 64), tk.int32), tk.ones((1, 64), tk.int32)
    for t in range(start, stop, STEP):
        state, previous = 3 * previous + tk.load(x, (t % 32, 0), (1, 64)), state
        if t % 3:
            tk.store(out, (t % 32, 0), state)
    tk.store(out, (32, 0), state + previous)


def expected(x, out, steps):
    state, previous = np.zeros(64, np.int32), np.ones(64, np.int32)
    for t in steps:
        state, previous = 3 * previous + x[t % 32], state
        if t % 3:
            out[t % 32] = state
    out[32] = state + previous
    return out


@pytest.mark.parametrize("step", [1, 3, 2**27])
@pytest.mark.parametrize(
    "start, stop",
    [(0, 0), (9, 2), (0, 3), (0, 8), (-5, 45), (GREATEST - 25, GREATEST), (GREATEST, LEAST)],
)
def test_batches_and_what_is_left_cover_every_iteration(start, stop, step):
    x, out = np.arange(32 * 64, dtype=np.int32).reshape(32, 64), np.zeros((33, 64), np.int32)
    recurrence[1](x, out, start, stop, step)
    assert_array_equal(out, expected(x, np.zeros_like(out), range(start, stop, step)))
    assert "iterations at a time" in remarks(recurrence.compile(x, out, start, stop, step))


def test_a_range_may_span_all_of_int32():
    x, out = np.arange(32 * 64, dtype=np.int32).reshape(32, 64), np.zeros((33, 64), np.int32)
    recurrence[1](x, out, LEAST, GREATEST, step := 2**27 + 1)
    assert_array_equal(out, expected(x, np.zeros_like(out), range(LEAST, GREATEST, step)))


def test_an_array_that_the_loop_writes_is_read_in_its_turn():
    x = np.arange(33 * 64, dtype=np.int32).reshape(33, 64)
    wanted = x.copy()
    recurrence[1](x, x, 0, 70, 1)
    assert_array_equal(x, expected(wanted, wanted, range(70)))
    assert "iterations at a time" not in remarks(recurrence.compile(x, x, 0, 70, 1))
