import numpy as np
import pytest
from ml_dtypes import bfloat16

import softmax
import tilekit as tk
from support.ir_text import assert_leaves, assert_rewrites, parse
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.placement.clusters import check_can_spread, share_in_cluster


def exchange(size):
    return f"""
        tile kernel(%x: float32[{size}]) threads=32 cluster=2:
          %buffer = allocate size={4 * size}
          write_shared %buffer, %x placement=(4,)
          %y: float32[{size}] = read_shared %buffer, _ placement=(4,)
    """


def test_an_exchange_goes_through_the_mailbox():
    after = """
        tile kernel(%x: float32[2]) threads=32 cluster=2:
          %mailbox = allocate size=16
          join_cluster %mailbox mbarriers=1
          %y = share_in_cluster %mailbox, %x number=0 offset=8
    """
    assert_rewrites(share_in_cluster, before=exchange(2), after=after)


def test_a_kernel_without_exchanges_needs_no_mailbox():
    assert_leaves(share_in_cluster, "tile kernel(%x: int32):\n  %y = binary %x, %x function=add")


def test_a_large_exchange_is_refused():
    with pytest.raises(Refusal, match="large tile"):
        share_in_cluster(parse(exchange(4096)))


def test_a_block_that_may_wait_for_others_is_refused():
    text = """
        tile kernel(%p: global_pointer, %at: int64, %fill: int32):
          %flag = gather %p, %at, _, %fill order=acquire
    """
    with pytest.raises(Refusal, match="wait for other blocks"):
        check_can_spread(parse(text))


@tk.kernel(num_ctas=4)
def statistics(x, sums, peaks, wide, counter, ids):
    """Exchanges of 1, 2, 4 and 8 bytes, in a loop, beside a store that other blocks read back."""
    tk.store(ids, (tk.bid(0), tk.bid(1)), tk.num_blocks(0) * 10 + tk.num_blocks(1))
    tk.atomic_add(counter, 0, 1)
    if tk.bid(1):
        return
    for i in range(tk.bid(0), x.shape[0], tk.num_blocks(0)):
        row = tk.load(x, (i, 0), (1, 1024), padding_mode=tk.PaddingMode.ZERO)
        tk.store(sums, (i, 0), tk.cumsum(row.astype(tk.int32), axis=1))
        tk.store(peaks, (i,), tk.max(row, axis=1))
        backwards = tk.gather(sums, (i, 1023 - tk.arange(1024, dtype=tk.int32)))
        top = tk.max(row.astype(tk.float16)).astype(tk.int64)
        tk.store(wide, (i,), tk.sum(backwards.astype(tk.int64) << 30) + top)


def test_a_cluster_works_as_one_block():
    x = np.random.default_rng(0).integers(-100, 100, (5, 1000), np.int8)
    sums, peaks, wide = np.zeros(x.shape, np.int32), np.zeros(5, np.int8), np.zeros(5, np.int64)
    counter, ids = np.zeros(1, np.int32), np.zeros((3, 2), np.int32)
    arguments = x, sums, peaks, wide, counter, ids
    statistics[2, 2](*arguments)
    np.testing.assert_array_equal(sums, x.cumsum(1))
    np.testing.assert_array_equal(peaks, x.max(1))
    np.testing.assert_array_equal(wide, (x.cumsum(1).sum(1) << 30) + x.max(1))
    assert counter == 4 and ids.tolist() == [[22, 22], [22, 22], [0, 0]]
    assert "cluster=4" in statistics.compile(*arguments, arch="sm_90").lowered_ir


def test_a_huge_row_is_spread_and_prefetched_without_being_asked():
    x = np.zeros((2, 2**18), bfloat16)
    compiled = softmax.softmax.compile(x, x.copy(), 2**18, arch="sm_90")
    assert ".reqnctapercluster 16" in compiled.ptx and compiled.threads == 256
    assert "st.async" in compiled.ptx and "prefetch.global.L2" in compiled.ptx
    assert "0 bytes spill stores" in compiled.assembler_log


@pytest.mark.parametrize("arch, options", [("sm_80", {}), ("sm_90", {"num_ctas": 1})])
def test_a_row_stays_in_one_block_without_clusters_or_on_request(arch, options):
    x = np.zeros((2, 2**15), bfloat16)
    compiled = softmax.softmax.replace_hints(**options).compile(x, x.copy(), 2**15, arch=arch)
    assert "cluster" not in compiled.ptx and compiled.threads == 1024
