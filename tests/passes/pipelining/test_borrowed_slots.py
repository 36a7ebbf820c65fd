import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers

ZERO = tk.PaddingMode.ZERO
TILE = 128, 128


def product(a, b, total):
    for k in range(tk.cdiv(a.shape[1], 64)):
        x = tk.load(a, (tk.bid(0), k), (128, 64), padding_mode=ZERO)
        total = tk.mma(x, tk.load(b, (k, 0), (64, 128), padding_mode=ZERO), total)
    return total


def zeros():
    return tk.zeros(TILE, tk.float32)


def own(x):
    return tk.load(x, (tk.bid(0), 0), TILE, padding_mode=ZERO)


def after(a, b, extra, out):
    tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + own(extra))


def before(a, b, extra, out):
    early = own(extra).astype(tk.float32)
    tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + early)


def as_the_first_sum(a, b, extra, out):
    tk.store(out, (tk.bid(0), 0), product(a, b, own(extra).astype(tk.float32)))


def in_a_branch(a, b, extra, out):
    total = product(a, b, zeros())
    if extra.shape[0] > 5:
        total += own(extra)
    tk.store(out, (tk.bid(0), 0), total)


def run(function, dtype, in_place=False):
    """Check `out == a @ b + extra` with ragged edges, and give the lowered IR."""
    a, b = integers((600, 128), np.float16), integers((128, 112), np.float16, seed=1)
    extra = integers((600, 112), dtype, seed=2)
    out, expected = extra if in_place else np.zeros((600, 112), np.float32), exact(a, b) + extra
    (kernel := tk.kernel(function))[5](a, b, extra, out)
    assert_array_equal(out, expected)
    return kernel.compile(a, b, extra, out, arch="sm_90").lowered_ir


@pytest.mark.parametrize("function", [after, before, as_the_first_sum, in_a_branch])
def test_a_residual_comes_through_the_operands_ring(function):
    text = run(function, np.float16)
    assert "read_slots" in text and "= load" not in text and text.count("= ring") == 2


def test_a_sum_in_place_is_loaded_and_stored_by_tma():
    text = run(after, np.float32, in_place=True)
    assert text.count(" fill ") == 2 + 4 and "store_boxes" in text


def test_a_tile_that_the_block_has_written_is_not_loaded_early():
    def rereading(a, b, extra, out):
        tk.store(out, (tk.bid(0), 0), own(extra) * 2)
        tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + own(out) / 2)

    assert "float32[128,128]" in next(
        x for x in run(rereading, np.float32).split("\n") if "= load" in x
    )


def test_a_load_is_not_put_off_past_a_store_to_its_array():
    def overwriting(a, b, extra, out):
        old = own(extra)
        tk.store(out, (tk.bid(0), 0), zeros())
        tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + old)

    text = run(overwriting, np.float32, in_place=True)
    assert text.index("read_slots") < text.index(" store ")
