import operator

import numpy as np
import pytest

import tilekit as tk
from support.tiles import bfloat16, check, random, refuse


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()], ids=str)
def test_reductions_along_axes(axis):
    def reduced(x):
        return tk.sum(x, axis), tk.prod(x, axis), tk.max(x, axis), tk.min(x, axis, keepdims=True)

    x = random((4, 8, 16), np.int32) | 1
    wrapping = x.sum(axis, np.int32), x.prod(axis, np.int32)
    check(reduced, [x], (*wrapping, x.max(axis), x.min(axis, keepdims=True)))


def test_bools_count_as_int32():
    x = random(64, bool)
    check(lambda x: (tk.sum(x), tk.cumsum(x)), [x], (x.sum(dtype="i4"), x.cumsum(dtype="i4")))


def test_nan_is_skipped_unless_asked():
    def skipping(x):
        return tk.max(x, 1), tk.min(x, 1), tk.argmax(x, 1), tk.argmin(x, 1)

    def keeping(x):
        return tk.max(x, 1, propagate_nan=True), tk.argmin(x, 1, propagate_nan=True)

    x = random((4, 64))
    x[0, 0] = x[1, 40] = x[1, 7] = np.nan
    indices = np.nanargmax(x, 1).astype("i4"), np.nanargmin(x, 1).astype("i4")
    check(skipping, [x], (np.nanmax(x, 1), np.nanmin(x, 1), *indices))
    check(keeping, [x], (x.max(1), x.argmin(1).astype("i4")))


def test_the_index_among_nothing_but_nan_is_zero():
    x = np.float32([[np.nan] * 4, [np.nan, -np.inf, np.nan, -np.inf]])
    check(lambda x: tk.argmax(x, 1), [x], np.int32([0, 1]))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_argmax_and_argmin_give_the_first_of_equals(axis):
    x = random((16, 64), np.uint8) % 4
    expected = x.argmax(axis).astype("i4"), x.argmin(axis, keepdims=True).astype("i4")
    check(lambda x: (tk.argmax(x, axis), tk.argmin(x, axis, keepdims=True)), [x], expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_running_sums_and_products(axis):
    def running(x):
        return tk.cumsum(x, axis), tk.cumprod(x, axis), tk.cumsum(x, axis, reverse=True)

    x = random((8, 64), np.int64) | 1
    backwards = np.flip(np.flip(x, axis).cumsum(axis), axis)
    check(running, [x], (x.cumsum(axis), x.cumprod(axis), backwards))


def test_reduce_with_a_function_of_one_tile_or_of_several():
    def reduced(x, weights):
        def both(total, most, other_total, other_most):
            return total + other_total, max(most, other_most)

        return tk.reduce(x, 0, operator.xor, 0), *tk.reduce((x, weights), 1, both, (0, 0.0))

    x, weights = random((8, 32), np.int32), random(32)
    expected = np.bitwise_xor.reduce(x), x.sum(1, np.int32), np.full(8, weights.max())
    check(reduced, [x, weights], expected)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_with_a_function_that_does_not_commute(reverse):
    def compose(a, b, next_a, next_b):
        return a * next_a, b * next_a + next_b

    def recurrence(a, b):
        return tk.scan((a, b), 0, compose, (1, 0), reverse=reverse)[1]

    a, b = random(256, np.uint32) | 1, random(256, np.uint32, seed=1)
    expected, state = np.zeros_like(a), 0
    for i in reversed(range(256)) if reverse else range(256):
        expected[i] = state = (state * int(a[i]) + int(b[i])) % 2**32
    check(recurrence, [a, b], expected)


def vector():
    return tk.arange(8, dtype=tk.int32)


@pytest.mark.parametrize(
    "function, error, match",
    [
        (lambda: tk.sum(vector(), 1), tk.TileTypeError, "out of range"),
        (lambda: tk.sum(vector(), (0, -1)), tk.TileTypeError, "twice"),
        (lambda: tk.sum(vector().astype(tk.tfloat32)), tk.TileTypeError, "no arithmetic"),
        (lambda: tk.reduce(vector(), 0, lambda a, b: a / b, 0), tk.TileTypeError, "float32"),
        (lambda: tk.reduce(vector(), 0, lambda a, b: (a, b), 0), tk.TileTypeError, "a scalar"),
        (lambda: tk.scan((vector(),), 0, operator.add, (0, 0)), tk.TileTypeError, "identity"),
        (lambda: tk.scan(vector(), 0, lambda a, b: a if a else b, 0), tk.TileSyntaxError, "where"),
        (
            lambda: tk.scan(vector(), 0, lambda a, b: tk.sum(vector()), 0),
            tk.TileSyntaxError,
            "whole",
        ),
    ],
)
def test_misuse_is_explained(function, error, match):
    refuse(function, [], error, match)


def test_a_combining_function_may_return_early_and_use_outer_scalars():
    def reduced(x, modulus):
        def add(a, b):
            for term in tk.static_iter((a + b, a)):
                return term % modulus

        return tk.reduce(x, 0, add, 0), tk.scan(x, 0, add, 0)

    x = np.arange(256, dtype=np.int32) % 7
    check(reduced, [x, np.int32(7)], (x.sum(dtype="i4") % 7, x.cumsum(dtype="i4") % 7))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_sums_and_products_are_rounded_once(dtype):
    def combined(x):
        upwards = tk.sum(x, rounding_mode=tk.RoundingMode.RP)
        return tk.sum(x), tk.cumsum(x), tk.prod(x.extract(0, 64)), upwards

    x = np.full(2048, 1 + 2**-7, dtype)
    x[-1] = 0.25  # Every partial sum is exact in float32, and the total is not in 16 bits.
    exact = x.astype(np.float64)
    nearest = dtype(exact.sum())
    above = nearest if float(nearest) > exact.sum() else np.nextafter(nearest, dtype(np.inf))
    check(combined, [x], (nearest, exact.cumsum().astype(dtype), dtype(exact[:64].prod()), above))
