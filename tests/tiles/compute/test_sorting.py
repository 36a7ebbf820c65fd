import numpy as np
import pytest

import tilekit as tk
from support.tiles import bfloat16, check, random


def check_sorting(x, axis, descending):
    """Compare with a stable sort of ranks, in which NaN is last and the two zeros are equal."""
    comparable = x if x.dtype.kind in "biu" else x.astype(np.float64)
    ranks = np.unique(comparable, return_inverse=True)[1].reshape(x.shape)
    keys = np.where(comparable != comparable, x.size, -ranks if descending else ranks)
    order = np.argsort(keys, axis, kind="stable").astype(np.int32)
    expected = np.take_along_axis(x, order, axis), order
    check(lambda x: (tk.sort(x, axis, descending), tk.argsort(x, axis, descending)), [x], expected)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [bfloat16, np.float32, np.float64])
def test_floats_with_ties_zeros_infinities_and_nans(dtype, descending):
    x = np.round(random(32) * 2)
    x[[3, 4, 9, 11, 17, 20, 28]] = np.nan, 0.0, -0.0, np.inf, -np.nan, -np.inf, 0.0
    check_sorting(x.astype(dtype), -1, descending)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.int64])
def test_integers_over_their_whole_range(dtype):
    check_sorting(random(16, dtype), 0, descending=True)


def test_every_argument_may_be_a_keyword():
    x = np.array([2, 0, 3, 1], np.int32)
    expected = np.arange(4, dtype=np.int32), np.argsort(x).astype(np.int32)
    check(lambda x: (tk.sort(x=x, axis=0), tk.argsort(x=x, descending=False)), [x], expected)


@pytest.mark.parametrize("shape, axis", [((512,), 0), ((4, 16, 8), 1), ((32, 4), 0), ((4, 1), 1)])
def test_any_axis_of_any_shape(shape, axis):
    check_sorting(random(shape, np.int32) % 50, axis, descending=False)


@pytest.mark.parametrize("k, axis, largest", [(1, 0, True), (4, 1, True), (8, 0, False)])
def test_topk_gives_the_best_elements_and_prefers_the_earlier(k, axis, largest):
    x = np.round(random((16, 32)) * 4) + 0.5
    x[2, 5] = np.nan
    order = np.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
    expected = np.take_along_axis(x, order, axis), order.astype(np.int32)
    check(lambda x: tk.topk(x, k, axis, largest=largest), [x], expected)
