"""Small edits to a matmul that must not cost it TMA and wgmma."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers
from support.output import run_script

Order = tk.MemoryOrder


def store_product(a, b, out, i, rows=64, columns=32):
    total = tk.zeros((rows, columns), tk.float32)
    for k in range(tk.cdiv(a.shape[1], 32)):
        total = tk.mma(tk.load(a, (i, k), (rows, 32)), tk.load(b, (k, 0), (32, columns)), total)
    tk.store(out, (i, 0), total)


def operands(rows=7 * 64, columns=32):
    a, b = integers((rows, 96), np.float16), integers((96, columns), np.float16, seed=1)
    return a, b, np.zeros((rows, columns), np.float32)


def roles(kernel, *arguments):
    """The IR of the producer, which must load both operands, and that of the consumers."""
    producer, consumer = kernel.compile(*arguments, arch="sm_90").lowered_ir.split("consumer:")
    assert producer.count(" fill ") == 2 and "unit=wgmma" in consumer
    return producer, consumer


@pytest.mark.parametrize("order", [Order.RELAXED, Order.ACQ_REL])
def test_an_atomic_hands_out_the_tiles(order):
    @tk.kernel
    def scheduled(a, b, out, counter):
        while (i := tk.atomic_add(counter, 0, 1, memory_order=order)) < 7:
            store_product(a, b, out, i)

    (a, b, out), counter = operands(), np.zeros(1, np.int32)
    scheduled[2](a, b, out, counter)
    assert_array_equal(out, exact(a, b))
    assert counter == 9
    producer, consumer = roles(scheduled, a, b, out, counter)
    is_relaxed = order is Order.RELAXED  # Only then may it overtake the tile's store.
    assert ("= atomic" in producer) == ("store_boxes" in consumer) == is_relaxed


def test_a_reduction_finds_the_tile():
    @tk.kernel
    def searching(a, b, out, ends):
        store_product(a, b, out, tk.sum(tk.astype(tk.load(ends, 0, 8) <= tk.bid(0), tk.int32)))

    (a, b, out), ends = operands(), np.array([1, 2, 3, 4, 5, 6, 9, 9], np.int32)
    searching[7](a, b, out, ends)
    assert_array_equal(out, exact(a, b))
    assert "receive" in roles(searching, a, b, out, ends)[0]


def test_a_view_an_assertion_and_a_print():
    @tk.kernel(debug=True)
    def checking(a, b_bytes, out, limit):
        assert tk.bid(0) < limit, "too many blocks"
        if limit < 0:
            print(tk.load(a, (0, 0), (2, 2)))
        store_product(a, b_bytes.view(a.dtype), out, tk.bid(0))

    a, b, out = operands()
    checking[7](a, b.view(np.uint8), out, 7)
    assert_array_equal(out, exact(a, b))
    with pytest.raises(tk.TileAssertionError, match=r"block \(6, 0, 0\).*too many blocks"):
        checking[7](a, b.view(np.uint8), out, 6)
    roles(checking, a, b.view(np.uint8), out, 7)


def test_split_sums_are_added_by_tma():
    @tk.kernel
    def split(a, b, out):
        total = tk.zeros((64, 32), tk.float32)
        for k in range(tk.bid(1), 3, 2):
            x = tk.load(a, (tk.bid(0), k), (64, 32))
            total = tk.mma(x, tk.load(b, (k, 0), (32, 32)), total)
        out.tiled_view((64, 32)).atomic_store_add((tk.bid(0), 0), total)

    a, b, out = operands(rows=100)
    split[2, 2](a, b, out)
    assert_array_equal(out, exact(a, b))
    assert "adds=True" in roles(split, a, b, out)[1].partition("store_boxes")[2]


def test_a_tile_is_stored_while_the_next_one_is_multiplied():
    @tk.kernel
    def matmul(a, b, out):
        for i in range(tk.bid(0), 3, tk.num_blocks(0)):
            store_product(a, b, out, i, 128, 128)  # Three steps, for four boxes in each warp.

    a, b, out = operands(3 * 128, 128)
    matmul[2](a, b, out)
    assert_array_equal(out, exact(a, b))
    _, consumer = roles(matmul, a, b, out)
    assert consumer.count("store_boxes") == 4  # Two in the steps, one after them, one at the end.
    steps = re.findall(r"= product .*?(store_boxes|yield)", consumer, re.DOTALL)
    assert steps == ["store_boxes"] * 2  # The first step, and the loop of the others.


CHECKED = """
    @tk.kernel
    def matmul(arrays, out, n):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(n):
            x = tk.load(arrays[k], (0, 0), (64, 64))
            total = tk.mma(x, x, total)
        tk.store(out, (0, 0), total)

    arguments = [np.ones((64, 64), np.float16)] * 2, np.zeros((64, 64), np.float32), 3
    compiled = matmul.compile(*arguments, arch="sm_90")
    assert "wgmma" in compiled.ptx and "vprintf" not in compiled.ptx
    matmul[1](*arguments)
"""


def test_a_failure_beside_wgmma_is_printed_with_no_call_in_the_kernel(tmp_path):
    result = run_script(tmp_path, CHECKED)
    assert result.stdout.count("index 2 is out of bounds for list arrays of length 2") == 1
    assert result.returncode, result.stderr


def test_a_slot_that_threads_read_is_fenced_before_tma_refills_it():
    @tk.kernel
    def chained(a, b, out):
        total = tk.zeros((2, 32, 64), tk.int32)
        for k in range(a.shape[0] // 64):
            x, y = tk.load(a, (k, 0), (64, 64)), tk.load(b, (k, 0), (64, 64))
            low_bits = (tk.mma(x, y, tk.zeros((64, 64), tk.int32)) & 3).astype(tk.int8)
            weights = tk.load(b, (1, k), (64, 64), order=(1, 0))
            total = tk.mma(low_bits.reshape((2, 32, 64)), weights[None], total)
        tk.store(out, (0, 0), total.reshape((64, 64)))

    a, b = np.random.default_rng(0).integers(-3, 4, (2, 10, 64, 128), dtype=np.int8)
    arguments = a.reshape(-1, 128), b.reshape(-1, 128), np.zeros((64, 64), np.int32)
    chained[1](*arguments)
    low_bits = a[..., :64].astype(int) @ b[..., :64] & 3
    assert_array_equal(arguments[2], (low_bits @ b[..., 64:].swapaxes(1, 2)).sum(0))

    ptx = chained.compile(*arguments, arch="sm_90").ptx
    steps = re.findall(r"ld\.shared|ldmatrix|fence\.proxy\.async|mbarrier\.arrive\.shared", ptx)
    before_releases = [last for last, step in itertools.pairwise(steps) if "arrive" in step]
    assert "fence.proxy.async" in before_releases
    assert not {"ld.shared", "ldmatrix"} & set(before_releases)
