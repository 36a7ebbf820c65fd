import random

import numpy as np
import pytest

import tilekit as tk
from support.threads import run_alone
from tilekit import simt


def shift_right(m):
    m[1:, 1:] = m[:-1, :-1]


def shift_columns_left(m):
    m.T[:-1] = m.T[1:]


def transpose(m):
    m[:] = m.T


def subtract_a_column(m):
    np.subtract(m, m[:, 2:3], m)


def add_both_neighbours(m):
    np.add(m[:-2], m[2:], m[1:-1])


def widen_bytes(m):
    np.invert(m[0].view(np.int8)[: m.shape[1]], m[0])


def drop_a_leading_axis(m):
    m[0] = m[1:2]


@pytest.mark.parametrize(
    "statement",
    [
        shift_right,
        shift_columns_left,
        transpose,
        subtract_a_column,
        add_both_neighbours,
        widen_bytes,
        drop_a_leading_axis,
    ],
)
def test_operands_are_read_as_they_were(statement):
    actual = np.random.default_rng(0).integers(-(2**30), 2**30, (6, 6), np.int32)
    expected = actual.copy()
    statement(expected.view())
    run_alone(statement, actual)
    np.testing.assert_array_equal(actual, expected)


def test_random_windows_of_one_array():
    def window(m, bounds):
        return m[bounds[0] :: bounds[1], bounds[2] :: bounds[3]][: bounds[4], : bounds[5]]

    def add(m, bounds):
        np.add(window(m, bounds[0]), window(m.T, bounds[1]), window(m, bounds[2]))

    def draw(shape):
        while True:
            axes = [(rng.randrange(8), rng.choice([-2, -1, 1, 1, 2])) for _ in shape]
            if window(np.empty((8, 8)), bounds := [*axes[0], *axes[1], *shape]).shape == shape:
                return bounds

    rng, kernel = random.Random(0), simt.jit(add)
    for _ in range(300):
        shape = rng.randint(1, 4), rng.randint(1, 4)
        bounds = np.array([draw(shape) for _ in range(3)])
        actual, expected = np.arange(64).reshape(8, 8), np.arange(64).reshape(8, 8)
        add(expected, bounds)
        kernel[1, 1](actual, bounds)
        np.testing.assert_array_equal(actual, expected, str(bounds))


def test_long_arguments_that_overlap():
    def copy(target, source):
        target[:] = source

    x = np.arange(5000)
    run_alone(copy, x[3:], x[:-3])
    assert x.tolist() == [0, 1, 2, *range(4997)]


def test_a_shifted_local_array_stays_in_registers():
    @simt.jit
    def kernel(x):
        recent = simt.local.array(4, np.int64)
        recent[:] = 0
        for i in range(x.size):
            recent[1:] = recent[:-1]
            recent[0] = x[i]
            x[i] = recent[3]

    x = np.arange(1, 7)
    kernel[1, 1](x)
    assert x.tolist() == [0, 0, 0, 1, 2, 3]
    assert ".local" not in kernel.compile(x, arch="sm_90").ptx


def assign(out, x):
    out[:] = x


def negate(out, x):
    np.negative(x, out)


def assign_a_tuple(out, x):
    out[:] = x[0, 0], 5


@pytest.mark.parametrize("statement", [assign, negate, assign_a_tuple])
def test_shapes_that_do_not_broadcast_write_nothing(statement):
    out = np.zeros((2, 3))
    with pytest.raises(tk.TileValueError, match="differ in length"):
        run_alone(statement, out, np.ones((2, 5)))
    assert not out.any()


def test_a_reversal_too_long_to_set_aside_writes_nothing():
    @simt.jit
    def reverse(x):
        x[:] = x[::-1]

    x = np.arange(129)
    with pytest.raises(tk.TileValueError, match="more than the 128 elements"):
        reverse[1, 1](x)
    assert x.tolist() == list(range(129))
    reverse[1, 1](x[1:])
    assert x.tolist() == [0, *range(128, 0, -1)]
