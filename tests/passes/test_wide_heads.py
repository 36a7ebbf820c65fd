"""Attention whose tiles leave room for a second stage only if nothing is wasted."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers

Size = tk.Constant[int]


def stages(compiled):
    rings = re.findall(r"slot_bytes=(\d+) stages=(\d+)", compiled.lowered_ir)
    return sorted((int(size) // 1024, int(count)) for size, count in rings)


@pytest.mark.parametrize("depth, width", [(192, 128), (128, 160)])
def test_a_panel_of_padding_takes_no_shared_memory(depth, width):
    @tk.kernel
    def attend(q, k, v, out, DEPTH: Size, WIDTH: Size):
        queries, total = tk.load(q, (0, 0), (128, DEPTH)), tk.zeros((128, WIDTH), tk.float32)
        for j in range(k.shape[0] // 128):
            keys = tk.load(k, (j, 0), (128, DEPTH))
            scores = tk.mma(queries, keys.T, tk.zeros((128, 128), tk.float32))
            total = tk.mma(scores.astype(v.dtype), tk.load(v, (j, 0), (128, WIDTH)), total)
        tk.store(out, (0, 0), total)

    shapes = (128, depth), (384, depth), (384, width)
    q, k, v = (integers(shape, np.float16, seed=n) for n, shape in enumerate(shapes))
    attend[1](q, k, v, out := np.zeros((128, width), np.float32), depth, width)
    assert_array_equal(out, exact(exact(q, k.T), v))
    assert {(48, 2), (32, 2)} <= set(
        stages(attend.compile(q, k, v, out, depth, width, arch="sm_90"))
    )


def test_a_second_stage_goes_before_the_buffers_of_the_last_store():
    @tk.kernel
    def latent(q, cache, out):
        queries, rotary = tk.load(q, (0, 0), (64, 512)), tk.load(q, (0, 8), (64, 64))
        total = tk.zeros((64, 512), tk.float32)
        for j in range(cache.shape[0] // 64):
            keys = tk.load(cache, (j, 0), (64, 512))
            scores = tk.mma(queries, keys.T, tk.zeros((64, 64), tk.float32))
            scores = tk.mma(rotary, tk.load(cache, (j, 8), (64, 64)).T, scores)
            total = tk.mma(tk.clip(scores, -3, 3).astype(q.dtype), keys, total)
        tk.store(out, (0, 0), total)

    q, cache = integers((64, 576), np.float16), integers((192, 576), np.float16, seed=1)
    compiled = latent.compile(q, cache, out := np.zeros((64, 512), np.float32), arch="sm_90")
    assert (64, 2) in stages(compiled) and "would cost the loop a stage" in str(compiled.remarks)
    latent[1](q, cache, out)
    assert_array_equal(out, exact(exact(q, cache.T).clip(-3, 3), cache[:, :512]))
