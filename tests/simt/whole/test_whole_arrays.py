import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilekit as tk
from tilekit import simt
from tilekit.simt import broadcasting
from tilekit.simt.whole.operands import Axes, merge_axes

RANDOM = np.random.default_rng(0)


@simt.vectorize(["int32(int32, int32)", "float32(float32, float32)"], target="cuda")
def combine(x, y):
    return 2 * x + y


@simt.guvectorize(["void(float64[:], float64, float64[:], float64[:])"], "(n),()->(n),()")
def shift(row, offset, shifted, total):
    total[0] = row.sum()
    for i in range(row.size):
        shifted[i] = row[i] + offset


@pytest.fixture
def wide(monkeypatch):
    monkeypatch.setattr(broadcasting, "_LEAST_FOR_LANES", 0)


def test_operands_broadcast_and_choose_the_signature():
    x, y = RANDOM.integers(9, size=(3, 1, 5), dtype=np.int32), np.arange(4, dtype=np.int32)[:, None]
    assert_array_equal(combine(x, y), 2 * x + y, strict=True)
    on_device = combine(simt.to_device(x.astype(np.float32)), 0.5)
    assert_array_equal(on_device.copy_to_host(), np.float32(2 * x + 0.5), strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(combine))(x, y), 2 * x + y)


def test_wide_accesses_leave_no_element_out(wide):
    x, stream = RANDOM.random((3, 101), dtype=np.float32), simt.stream()
    out = simt.to_device(x)
    assert combine(out, x[0], out=out, stream=stream) is out
    assert_allclose(out.copy_to_host(), 2 * x + x[0], rtol=1e-6)


def test_axes_follow_the_output_through_memory():
    column_major, row = Axes((4, 6), (1, 4)), Axes((6,), (1,))
    assert merge_axes((4, 6), [column_major] * 2) == [Axes((24,), (1,))] * 2
    assert merge_axes((4, 6), [row, column_major]) == [Axes((6, 1), (1, 1)), Axes((6, 4), (4, 1))]


def test_neighbours_are_read_and_written_together(wide):
    root = simt.vectorize(lambda x: math.sqrt(x))
    assert_array_equal(root(np.full(256, 4, np.float32)), 2)
    [kernel] = root._kernels.values()
    [ptx] = kernel.inspect_asm().values()
    assert "ld.global.nc.v4" in ptx and "st.global.v4" in ptx


def test_an_output_that_overlaps_an_input_gives_numpys_result():
    host = np.arange(300, dtype=np.int32)
    x = simt.to_device(host)
    combine(x[:-1], 0, out=x[1:])
    assert_array_equal(x.copy_to_host()[1:], 2 * host[:-1])


def test_a_gufunc_loops_over_the_outer_axes():
    rows, offsets = RANDOM.random((2, 3, 4)), np.arange(3.0)
    shifted, totals = shift(rows, offsets)
    assert_allclose(shifted, rows + offsets[:, None])
    assert_allclose(totals, rows.sum(-1))


def test_a_gufunc_reads_its_input_as_it_was_before_the_call():
    @simt.guvectorize(["void(float64[:], float64[:])"], "(n)->(n)")
    def reverse(row, out):
        for i in range(row.size):
            out[i] = row[-1 - i]

    x = simt.to_device(np.arange(4.0))
    assert_array_equal(reverse(x, out=x).copy_to_host(), [3, 2, 1, 0])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: combine(np.ones(2, "i4"), np.ones(3, "i4")), "do not broadcast"),
        (lambda: combine(np.ones(2), np.ones(2)), "is declared to take"),
        (lambda: combine(np.ones(2, "i4"), 1, out=np.ones(1, "i4")), "the output has the shape"),
        (lambda: shift(np.ones((2, 3)), 1, np.ones((2, 4)), np.ones(2)), "do not fit"),
        (lambda: shift(np.ones((2, 3)), 1, np.ones((2, 3)), np.ones(1)), "an output has the shape"),
        (lambda: simt.reduce(max)(np.ones((2, 2))), "takes a vector"),
    ],
)
def test_bad_operands_are_named(call, message):
    with pytest.raises(tk.TileError, match=message):
        call()


def test_reductions_of_any_length(wide):
    total, x = simt.reduce(lambda a, b: a + b), RANDOM.integers(100, size=40_003)
    for size in (0, 1, 513, x.size):
        assert total(x, size=size, init=5) == 5 + x[:size].sum()
    result = simt.device_array(1, x.dtype)
    total(simt.to_device(x)[::-3], res=result)
    assert result[0] == x[::-3].sum()
