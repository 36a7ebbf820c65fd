import numpy as np
import pytest

import tilekit as tk
from support.ir_text import assert_leaves, parse
from tilekit.ir.ops.hardware import Allocate, ReadShared, WriteShared
from tilekit.ir.ops.memory import Load, Store
from tilekit.ir.verifier import verify
from tilekit.passes.pipelining.rereading import keep_for_rereading


def two_loops(group=1, row="%0", step="%1"):
    return f"""
        tile kernel(%x: global_pointer alias_group=0, %out: global_pointer alias_group={group}):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %10: int32 = constant value=10
          %source = view %x, [%10, %10], [%10, %1] dtype=float32
          %target = view %out, [%10, %10], [%10, %1] dtype=float32
          for %0, %10, {step}, []
            body(%i: int32):
              %first = load %source, [%0, %i] shape=(1,128)
          for %0, %10, %1, []
            body(%j: int32):
              %second = load %source, [{row}, %j] shape=(1,128)
              store %target, [%0, %j], %second
    """


@pytest.mark.parametrize("room, size, evicts", [(1600, 3 * 512, True), (9000, 10 * 512, False)])
def test_as_many_tiles_are_kept_as_fit(room, size, evicts):
    kernel = parse(two_loops())
    keep_for_rereading(kernel, room, 32)
    verify(kernel, "the pass")
    find = kernel.body.find
    assert [buffer.size for buffer in find(Allocate)] == [size]
    assert len(find(WriteShared)) == len(find(ReadShared)) == 1
    assert [op.evict_first for op in find(Load) + find(Store)] == [False, evicts, evicts]


@pytest.mark.parametrize("change", [{"group": 0}, {"row": "%1"}, {"step": "%10"}])
def test_nothing_is_kept_that_may_differ(change):
    assert_leaves(keep_for_rereading, two_loops(**change), 9000, 32)


@tk.kernel(occupancy=32)
def center(x, out, start, stop):
    """The second loop also reads tiles that the first one has not."""
    for row in range(x.shape[0]):
        total = tk.zeros((1, 512), tk.int32)
        for j in range(max(start, 0), min(stop, 99)):
            total += tk.load(x, (row, j), (1, 512), padding_mode=tk.PaddingMode.ZERO)
        mean = tk.sum(total) // x.shape[1]
        for j in reversed(range(tk.cdiv(x.shape[1], 512))):
            tile = tk.load(x, (row, j), (1, 512), padding_mode=tk.PaddingMode.ZERO)
            tk.store(out, (row, j), tile - mean)


@pytest.mark.parametrize("start, stop", [(0, 10), (2, 4), (8, 10), (5, 3)])
def test_kept_tiles_and_others_are_reread_alike(start, stop):
    x = np.random.default_rng(0).integers(0, 1000, (2, 5008), np.int32)
    out = np.zeros_like(x)
    center[1](x, out, start, stop)
    mean = x[:, 512 * start : 512 * stop].sum(1, keepdims=True) // x.shape[1]
    np.testing.assert_array_equal(out, x - mean)
    assert any("keeps 3 of these" in text for text in center.compile(x, out, 2, 4).remarks)
