import re

import numpy as np
import pytest

import tilekit as tk
from support.ir_text import assert_leaves, parse
from tilekit.ir.ops.memory import Gather
from tilekit.passes.prepare.interleaving import join_neighbours


def two_gathers(step=2, divisor=2, between=""):
    return f"""
        tile kernel(%x: global_pointer divisor=16, %n: int64 divisor={divisor}, %f: float32[64]):
          %positions = iota size=64
          %i = cast %positions dtype=int64
          %step: int64[64] = constant value={step}
          %1: int64[64] = constant value=1
          %limit = broadcast %n shape=(64,)
          %even = binary %i, %step function=mul
          %odd = binary %even, %1 function=add
          %has_even = compare %even, %limit predicate=lt
          %has_odd = compare %odd, %limit predicate=lt
          %a = gather %x, %even, %has_even, %f
          {between}
          %b = gather %x, %odd, %has_odd, %f
          %sum = binary %a, %b function=add
          scatter %x, %i, _, %sum
    """


def test_two_gathers_of_pairs_become_one():
    kernel = parse(two_gathers())
    join_neighbours(kernel)
    assert [gather.result.shape for gather in kernel.body.find(Gather)] == [(128,)]


@pytest.mark.parametrize(
    "change", [{"step": 3}, {"divisor": 1}, {"between": "scatter %x, %i, _, %f"}]
)
def test_gathers_stay_apart_unless_they_always_read_whole_aligned_pairs(change):
    assert_leaves(join_neighbours, two_gathers(**change))


@tk.kernel
def shuffle_fields(x, out):
    at = 4 * (tk.bid(0) * 128 + tk.arange(128, dtype=tk.int32))
    a, b, c, d = tk.gather(x, at), tk.gather(x, at + 1), tk.gather(x, at + 2), tk.gather(x, at + 3)
    tk.scatter(out, at + 3, a)
    tk.scatter(out, at, b - c)
    tk.scatter(out, at + 1, d)
    tk.scatter(out, at + 2, c)


@pytest.mark.parametrize("length, widths", [(592, {"v4.b32"}), (590, {"b32"})])
def test_fields_move_in_vectors_where_no_record_is_cut_short(length, widths):
    x = np.arange(length, dtype=np.int32) ** 2
    out = np.zeros_like(x)
    shuffle_fields[2](x, out)
    a, b, c, d = np.pad(x, (0, -length % 4)).reshape(-1, 4).T
    np.testing.assert_array_equal(out, np.stack([b - c, d, c, a], 1).ravel()[:length])
    ptx = shuffle_fields.compile(x, out, arch="sm_90").ptx
    assert set(re.findall(r"\b(?:ld|st)\.global\.(\S+)", ptx)) == widths
