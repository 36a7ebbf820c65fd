import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.ir_text import assert_leaves, assert_rewrites
from tilekit.arch import Arch
from tilekit.passes.prepare.vectors import vectorize


def loading(alignment, vector=()):
    return f"""
        tile kernel(%p: global_pointer divisor={alignment}, %n: int32 divisor=16 minimum=1):
          %zero: int32 = constant value=0
          %one: int32 = constant value=1
          %view = view %p, [%n], [%one] dtype=float32
          %tile = load %view, [%zero] shape=(512) vector={vector}
    """


def test_an_aligned_load_covers_four_floats_at_a_time():
    assert_rewrites(vectorize, Arch(90), before=loading(16), after=loading(16, vector=(1, 2)))


def test_a_load_that_is_aligned_only_to_its_elements_stays_scalar():
    assert_leaves(vectorize, loading(4), Arch(90))


@pytest.mark.parametrize("group, shift, loads", [(16, 0, 2), (16, 8, 4), (16, 1, 32), (24, 0, 4)])
def test_a_thread_gathers_each_distinct_element_once(group, shift, loads):
    @tk.kernel(num_worker_warps=4)
    def spread(table, out):
        rows = tk.bid(0) * 128 + tk.arange(128, dtype=tk.int32) + shift
        picked = tk.gather(table, rows // group, mask=rows < 208, padding_value=-1)
        tk.store(out, (tk.bid(0), 0), picked[:, None] + tk.arange(128, dtype=tk.int32))

    table, out, rows = np.arange(16, dtype=np.int32), np.zeros((256, 128), np.int32), np.r_[:256]
    spread[2](table, out)
    picked = np.where(rows + shift < 208, (rows + shift) // group, -1)
    assert_array_equal(out, picked[:, None] + np.arange(128))
    assert spread.compile(table, out, arch="sm_90").ptx.count("ld.global") == loads
