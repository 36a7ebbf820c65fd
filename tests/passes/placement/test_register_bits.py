import re

import numpy as np
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import integers


def run(function, x, out):
    (kernel := tk.kernel(function))[1](x, out)
    return kernel.compile(x, out, arch="sm_90")


def test_the_halves_of_a_concatenation_are_computed_once():
    def rotate(x, out):
        left, right = (tk.load(x, (0, half), (32, 64)) for half in range(2))
        tk.store(out, (0, 0), tk.cat((-right, left), 1))

    x, out = integers((32, 128), np.float16), np.zeros((32, 128), np.float16)
    compiled = run(rotate, x, out)
    assert_array_equal(out, np.hstack([-x[:, 64:], x[:, :64]]))
    assert compiled.ptx.count("ld.global") == 2 and not compiled.shared_bytes


def test_a_sum_of_a_few_long_rows_needs_no_shared_memory():
    def add_rows(x, out):
        tk.store(out, 0, tk.load(x, (0, 0), (4, 1024)).sum(0))

    x, out = integers((4, 1024), np.float32), np.zeros(1024, np.float32)
    assert not run(add_rows, x, out).shared_bytes
    assert_array_equal(out, x.sum(0))


def test_a_last_quarter_of_padding_takes_no_code():
    def double(x, out):
        tk.store(out, 0, tk.load(x, 0, 6144) * 2)

    x, out = integers((6144,), np.float16), np.zeros(6144, np.float16)
    compiled = run(double, x, out)
    assert_array_equal(out, 2 * x)
    assert compiled.threads * 8 * compiled.ptx.count("st.global") == 6144


def test_a_widening_store_writes_whole_sectors():
    def widen(x, out):
        tk.store(out, 0, tk.load(x, 0, 4096).astype(out.dtype))

    x, out = integers((4096,), np.float16), np.zeros(4096, np.float32)
    compiled = run(widen, x, out)
    assert_array_equal(out, x)
    assert set(re.findall(r"<lanes (\d+)", compiled.lowered_ir)) == {"4"}


def test_a_lone_block_that_streams_holds_its_next_tile():
    def normalize(x, out):
        gain = tk.load(x, (0, 0), (1, 8192))
        for i in range(tk.bid(0), x.shape[0] // 4, tk.num_blocks(0)):
            rows = tk.load(x, (i, 0), (4, 8192))
            tk.store(out, (i, 0), (rows - rows.max(1, keepdims=True)) * gain)

    x, out = integers((12, 8192), np.float16), np.zeros((12, 8192), np.float16)
    compiled = run(normalize, x, out)
    assert_array_equal(out, (x - x.max(1, keepdims=True)) * x[0])
    assert compiled.threads == 512 and "one iteration ahead" in str(compiled.remarks)


def test_a_loop_along_one_row_does_not_stream_alone():
    def double(x, out):
        if tk.bid(0) < 1:
            for j in range(2, x.shape[0] // 32768):
                tk.store(out, j, tk.load(x, j, 32768) * 2)

    x = np.ones(4 * 32768, np.float16)
    assert tk.kernel(double).compile(x, x.copy(), arch="sm_90").threads == 1024
