import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilekit as tk


def lowered(weigh, dtype=np.float16, keeps_weights=False):
    """Check one step of attention, and give the line of IR that has the large exponential."""

    @tk.kernel
    def attend(q, out, kept):
        x = tk.load(q, (0, 0), (64, 64))
        scores = tk.mma(x, x.T, tk.zeros((64, 64), tk.float32))
        weights = weigh(scores, scores.max(1, keepdims=True))
        total = tk.mma(weights.astype(q.dtype), x, tk.zeros((64, 64), tk.float32))
        tk.store(out, (0, 0), total / weights.sum(1, keepdims=True))
        if keeps_weights:
            tk.store(kept, (0, 0), weights)

    q = np.random.default_rng(0).normal(0, 0.2, (64, 64)).astype(dtype)
    out, kept = np.zeros((2, 64, 64), np.float32)
    attend[1](q, out, kept)
    weights = np.exp(q.astype(float) @ q.T)
    assert_allclose(out, weights @ q / weights.sum(1, keepdims=True), atol=1e-3)
    text = attend.compile(q, out, kept, arch="sm_90").lowered_ir
    (line,) = (line for line in text.splitlines() if "function=exp" in line)
    return line


def test_the_weights_of_16_bit_attention_take_the_quick_exponential():
    assert "rounding=approx flush=True" in lowered(lambda x, peak: tk.exp(x - peak))
    log2_e = float(np.log2(np.e))
    assert "flush=True" in lowered(lambda x, peak: tk.exp2(x * log2_e - peak * log2_e))


@pytest.mark.parametrize(
    "weigh, options",
    [
        (lambda x, peak: tk.exp(x - peak, rounding_mode=tk.RoundingMode.FULL), {}),
        (lambda x, peak: tk.exp(x - peak), {"dtype": np.float32}),
        (lambda x, peak: tk.exp(x - peak), {"keeps_weights": True}),
        (lambda x, peak: tk.exp(x - x.min(1, keepdims=True)), {}),
        (lambda x, peak: tk.exp(x), {}),
        (lambda x, peak: tk.exp(x - (peak + 3)), {}),
        (lambda x, peak: tk.exp(x - x.max()), {}),
    ],
)
def test_any_other_keeps_its_accuracy(weigh, options):
    line = lowered(weigh, **options)
    assert "approx" not in line and "flush" not in line


def test_a_subnormal_weight_that_is_scaled_up_survives():
    @tk.kernel
    def rescaled(q, shift, out):
        x, zeros = tk.load(q, (0, 0), (64, 64)), tk.zeros((64, 64), tk.float32)
        weights = tk.exp(tk.mma(x, x.T, zeros) - tk.load(shift, (0, 0), (64, 1))) * 1e38
        tk.store(out, (0, 0), tk.mma(weights.astype(q.dtype), x + 1, zeros))

    out = np.zeros((64, 64), np.float32)
    rescaled[1](np.zeros((64, 64), np.float16), np.full((64, 1), 88, np.float32), out)
    assert_allclose(out, 64 * np.exp(-88.0) * 1e38, rtol=1e-3)
