"""Where a consumer takes, reads and frees its slots, and when it sends what it adds."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers
from tilekit.ops.flash_kernels import key_gradients


def consumer_steps(kernel, *arguments):
    """The consumers' ops on rings and products, with the flags that say how they run."""
    consumer = kernel.compile(*arguments, arch="sm_90").lowered_ir.split("consumer:")[1]
    names = "peek|acquire|read_shared|product|await_products|release|write_shared|store_boxes"
    lines = re.findall(rf"\b({names}) (.*)", consumer)
    flags = r"waits|is_full|fenced|(?<=part=)\w+"
    return " ".join(":".join([name, *re.findall(flags, rest)]) for name, rest in lines)


@tk.kernel
def scaled(a, b, scales, out):
    total = tk.zeros((128, 64), tk.float32)
    for k in range(a.shape[1] // 64):
        x, y = tk.load(a, (0, k), (128, 64)), tk.load(b, (k, 0), (64, 64))
        total += tk.mma(x, y, tk.zeros((128, 64), tk.float32)) * tk.load(scales, (k, 0), (1, 64))
    tk.store(out, (0, 0), total)


@pytest.mark.parametrize("steps", [1, 2, 15])
def test_the_next_slots_are_looked_at_while_the_product_runs(steps):
    a, b = integers((128, 64 * steps), np.float16), integers((64 * steps, 64), np.float16, seed=1)
    scales, out = integers((steps, 64), np.float32, seed=2), np.zeros((128, 64), np.float32)
    scaled[1](a, b, scales, out)
    assert_array_equal(out, exact(a, b * scales.repeat(64, 0)))
    order = consumer_steps(scaled, a, b, scales, out)
    assert order.startswith("peek:waits " * 3 + "acquire:is_full " * 2 + "product")
    assert "read_shared release:fenced peek peek peek await_products release release" in order


def test_a_slot_that_is_taken_after_the_last_wait_gets_no_peek():
    @tk.kernel
    def shifted(a, shifts, out):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(a.shape[1] // 64):
            x = tk.load(a, (0, k), (64, 64))
            total += tk.maximum(tk.mma(x, x, tk.zeros((64, 64), tk.float32)), 0)
            total -= tk.load(shifts, (k, 0), (1, 64))
        tk.store(out, (0, 0), total)

    a, shifts = integers((64, 640), np.float16), integers((10, 64), np.float32, seed=1)
    shifted[1](a, shifts, out := np.zeros((64, 64), np.float32))
    assert_array_equal(out, sum(exact(x, x).clip(0) for x in np.hsplit(a, 10)) - shifts.sum(0))
    order = consumer_steps(shifted, a, shifts, out)
    assert "product peek await_products release acquire read_shared" in order


def test_sums_that_stay_in_flight_need_no_peek():
    @tk.kernel
    def matmul(a, out):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(a.shape[1] // 64):
            x = tk.load(a, (0, k), (64, 64))
            total = tk.mma(x, x, total)
        tk.store(out, (0, 0), total)

    order = consumer_steps(matmul, np.zeros((64, 512), np.float16), np.zeros((64, 64), np.float32))
    assert "product" in order and "peek" not in order and "fenced" not in order


@tk.kernel
def gradients(k, v, q, shifts, d_q, d_k):
    """Shaped like the backward pass of attention, in exact arithmetic."""
    keys, values = (tk.load(x, (tk.bid(0), 0), (128, 128)) for x in (k, v))
    total, zeros = tk.zeros((128, 128), tk.float32), tk.zeros((128, 64), tk.float32)
    for i in range(tk.bid(0), tk.cdiv(q.shape[0], 64)):
        queries = tk.load(q, (i, 0), (64, 128), padding_mode=tk.PaddingMode.ZERO)
        scores = tk.mma(keys, queries.T, zeros)
        scores -= tk.load(shifts, i, 64, padding_mode=tk.PaddingMode.ZERO)
        weights = tk.sign(scores * tk.mma(values, queries.T, zeros)).astype(q.dtype)
        total = tk.mma(weights, queries, total)
        share = tk.mma(weights.T, keys, tk.zeros((64, 128), tk.float32))
        d_q.tiled_view((64, 128)).atomic_store_add((i, 0), share)
    tk.store(d_k, (tk.bid(0), 0), total)


@pytest.mark.parametrize("length", [64, 400])
def test_reads_go_before_the_first_products_and_sums_are_sent_under_them(length):
    k, v, q = (integers((n, 128), np.float16, seed=s) for s, n in enumerate((256, 256, length)))
    shifts = integers(length, np.float32, seed=3)
    d_q, d_k = np.zeros(q.shape, np.float32), np.zeros(k.shape, np.float32)
    gradients[2](k, v, q, shifts, d_q, d_k)
    weights = np.sign((exact(k, q.T) - shifts) * exact(v, q.T))
    weights[128:, :64] = 0  # The second block starts a step later, and so may take none.
    assert_array_equal(d_q, exact(weights.T, k))
    assert_array_equal(d_k, exact(weights, q))

    order = consumer_steps(gradients, k, v, q, shifts, d_q, d_k)
    assert "read_shared product product await_products store_boxes:send await_products" in order
    assert "write_shared:fenced release product" in order  # One fence serves both.
    assert re.findall(r"store_boxes:(\w+)", order) == ["send", "stage", "send"]


def test_a_loop_of_many_products_gets_the_producers_registers_and_does_not_spill():
    q, k, v, d_out, d_k, d_v = (np.zeros((1, 1, 256, 128), np.float16) for _ in range(6))
    delta, lse = (np.zeros((1, 1, 256), np.float32) for _ in range(2))
    settings = 0.1, False, 128, 64, 128, lse, None, None, None, 0.0
    compiled = key_gradients.compile(q, k, v, d_out, d_k, d_v, delta, *settings, arch="sm_90")
    assert "setmaxnreg.inc.sync.aligned.u32 240" in compiled.ptx
    assert not any("spills" in remark for remark in compiled.remarks)
