import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilekit as tk


@tk.kernel
def attend(
    q, k, v, out, sums, D: tk.Constant[int], FIRST: tk.Constant[int], TOP: tk.Constant[bool]
):
    queries, total = tk.load(q, (0, 0), (128, 64)), tk.zeros((128, D), tk.float32)
    peak, row_sum = tk.full((128,), -30.0, tk.float32), tk.full((128,), FIRST, tk.float32)
    for j in range(k.shape[0] // 64):
        scores = tk.mma(queries, tk.load(k, (j, 0), (64, 64)).T, tk.zeros((128, 64), tk.float32))
        new_peak = tk.maximum(peak, scores.max(1)) if TOP else scores.max(1)
        weights, decay = tk.exp(scores - new_peak[:, None]), tk.exp(peak - new_peak)
        row_sum, peak = row_sum * decay + weights.sum(1), new_peak
        values = tk.load(v, (j, 0), (64, D))
        total = tk.mma(weights.astype(v.dtype), values, total * decay[:, None])
    tk.store(out, (0, 0), total / row_sum[:, None])
    tk.store(sums, 0, row_sum * tk.exp(peak))


def run(size, first=0, top=True):
    """Check the results, and give the lowered IR."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.normal(0, 0.4, shape) for shape in [(128, 64), (320, 64), (320, size)])
    k[128:256] /= 8  # No maximum changes in these steps, and a few do in the last.
    q, k, v = (x.astype(np.float16) for x in (q, k, v))
    out, sums = np.zeros((128, size), np.float32), np.zeros(128, np.float32)
    attend[1](q, k, v, out, sums, size, first, top)
    weights = np.exp(q.astype(float) @ k.T)
    expected = weights.sum(1) + first * np.exp(-30)
    assert_allclose(sums, expected, rtol=1e-4)
    assert_allclose(out, weights @ v / expected[:, None], atol=1e-3)
    return attend.compile(q, k, v, out, sums, size, first, top, arch="sm_90").lowered_ir


@pytest.mark.parametrize("size, first", [(256, 0), (192, 1)])
def test_a_wide_sum_is_rescaled_only_when_a_maximum_changes(size, first):
    text = run(size, first)
    assert "= rescale" in text and "float32[128,4]" in text


def test_a_loop_of_no_steps_leaves_the_row_sum_as_it_began():
    x, sums = np.ones((128, 256), np.float16), np.ones(128, np.float32)
    attend[1](x, x[:48], x[:48], x.astype(np.float32), sums, 256, 1, True)
    assert_allclose(sums, np.exp(-30), rtol=1e-5)


@pytest.mark.parametrize("size, top", [(128, True), (256, False)])
def test_a_narrow_sum_and_a_decay_that_can_grow_are_left_alone(size, top):
    text = run(size, top=top)
    assert "= rescale" not in text and "float32[128,4]" not in text


@pytest.mark.parametrize("steps", [0, 3])
def test_warps_that_share_a_row_add_up_their_weights_after_the_loop(steps):
    @tk.kernel
    def decode(q, k, v, out, sums, steps):
        queries, total = tk.load(q, (0, 0), (16, 64)), tk.zeros((16, 64), tk.float32)
        peak, row_sum = tk.zeros((16, 1), tk.float32), tk.ones((16, 1), tk.float32)
        for j in range(steps):
            keys, values = tk.load(k, (j, 0), (64, 64)), tk.load(v, (j, 0), (64, 64))
            scores = tk.mma(queries, keys.T, tk.zeros((16, 64), tk.float32))
            new_peak = tk.maximum(peak, scores.max(1, keepdims=True))
            weights, decay = tk.exp(scores - new_peak), tk.exp(peak - new_peak)
            row_sum, peak = row_sum * decay + weights.sum(1, keepdims=True), new_peak
            total = tk.mma(weights.astype(v.dtype), values, total * decay)
        tk.store(out, (0, 0), total / row_sum)
        tk.store(sums, (0, 0), row_sum * tk.exp(peak))

    q, k, v = np.random.default_rng(0).normal(0, 0.4, (3, 192, 64)).astype(np.float16)
    out, sums = np.ones((16, 64), np.float32), np.zeros((16, 1), np.float32)
    decode[1](q, k, v, out, sums, steps)
    weights = np.exp(q[:16].astype(float) @ k[: 64 * steps].T)
    assert_allclose(sums, 1 + weights.sum(1, keepdims=True), rtol=1e-4)
    assert_allclose(out, weights @ v[: 64 * steps] / sums, atol=1e-3)
    compiled = decode.compile(q, k, v, out, sums, steps, arch="sm_90")
    assert "function=add" not in "".join(re.findall(r"combine.*\n.*", _loop_of(compiled)))


def _loop_of(compiled):
    return compiled.lowered_ir.partition("= product")[2].partition("= product")[0]
