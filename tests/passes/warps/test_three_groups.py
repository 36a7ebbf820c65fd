import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilekit as tk
from support.matrices import exact, integers
from tilekit.ops.flash_kernels import attend


@tk.kernel
def matmul(a, b, out, totals, ROWS: tk.Constant[int]):
    total, zero = tk.zeros((ROWS, 64), tk.float32), tk.PaddingMode.ZERO
    for k in range(a.shape[1] // 64):
        x = tk.load(a, (tk.bid(0), k), (ROWS, 64), padding_mode=zero)
        total = tk.mma(x, tk.load(b, (k, 0), (64, 64)), total)
    tk.store(out, (tk.bid(0), 0), total)
    if totals is not None:
        tk.store(totals, (tk.bid(0), 0), total.sum(0, keepdims=True))


def multiplied(rows, totals=None):
    a, b = integers((400, 320), np.float16), integers((320, 64), np.float16, seed=1)
    out = np.zeros((400, 64), np.float32)
    matmul[tk.cdiv(400, rows)](a, b, out, totals, rows)
    assert_array_equal(out, exact(a, b))
    return out, matmul.compile(a, b, out, totals, rows, arch="sm_90")


@pytest.mark.parametrize("rows, threads", [(128, 384), (144, 512), (192, 512), (208, 384)])
def test_up_to_192_rows_get_three_warpgroups_and_load_no_padding(rows, threads):
    _, compiled = multiplied(rows)
    assert compiled.threads == threads
    assert f"box=(64,{rows})" in compiled.lowered_ir


def test_a_sum_over_the_rows_needs_every_warpgroup():
    out, compiled = multiplied(192, totals := np.zeros((3, 64), np.float32))
    assert_array_equal(totals, np.add.reduceat(out, [0, 192, 384]))
    assert compiled.threads == 384 and "wgmma" in compiled.ptx
    assert any("does without a third warpgroup" in remark for remark in compiled.remarks)


@pytest.mark.parametrize("size, causal", [(96, False), (128, True)])
def test_attention_takes_turns_among_three(size, causal):
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 1, 400, size)).astype(np.float16)
    out, lse = np.zeros_like(q), np.zeros((1, 1, 400), np.float32)
    arguments = q, k, v, out, size**-0.5, causal, size, 192, 128, lse
    attend[3](*arguments)
    weights = np.exp(exact(q, k.swapaxes(2, 3)) * size**-0.5)
    weights = np.tril(weights) if causal else weights
    assert_allclose(out, weights @ v / weights.sum(-1, keepdims=True), atol=2e-3)
    assert_allclose(lse * math.log(2), np.log(weights.sum(-1)), atol=1e-3)
    compiled = attend.compile(*arguments, arch="sm_90")
    assert "consumers=384" in compiled.lowered_ir and "take_turn" in compiled.lowered_ir
    assert not any("spills" in remark for remark in compiled.remarks)
