import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.architectures import remarks
from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import copying_loop
from tilekit.passes.pipelining.batching import batch_loads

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


def test_four_loads_go_together_and_the_old_loop_runs_the_rest():
    after = """
        tile kernel(%x: global_pointer alias_group=0, %out: global_pointer alias_group=1):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %10: int32 = constant value=10
          %source = view %x, [%10], [%1] dtype=float32
          %target = view %out, [%10], [%1] dtype=float32
          %4: int32 = constant value=4
          %8: int32 = constant value=8
          for %0, %8, %4, []
            body(%i0: int32):
              %one: int32 = constant value=1
              %i1 = binary %i0, %one function=add
              %two: int32 = constant value=2
              %i2 = binary %i0, %two function=add
              %three: int32 = constant value=3
              %i3 = binary %i0, %three function=add
              %tile0 = load %source, [%i0] shape=(128,)
              %tile1 = load %source, [%i1] shape=(128,)
              %tile2 = load %source, [%i2] shape=(128,)
              %tile3 = load %source, [%i3] shape=(128,)
              store %target, [%i0], %tile0
              store %target, [%i1], %tile1
              store %target, [%i2], %tile2
              store %target, [%i3], %tile3
          for %8, %10, %1, []
            body(%i: int32):
              %tile = load %source, [%i] shape=(128,)
              store %target, [%i], %tile
    """
    assert_rewrites(batch_loads, 32, before=copying_loop(), after=after)


def test_a_load_stays_behind_a_store_that_may_overlap_it():
    assert_leaves(batch_loads, copying_loop(group=0), 32)
