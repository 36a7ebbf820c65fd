import re

import numpy as np
import pytest

import tilekit as tk
from support.ir_text import parse
from tilekit.passes.products.block_size import block_threads, consumer_threads, has_brief_products


@pytest.mark.parametrize("size, threads", [(16, 32), (1024, 128), (4096, 256), (65536, 1024)])
def test_larger_tiles_get_more_threads(size, threads):
    text = f"""
        tile kernel(%x: float32[{size}]):
          %y = binary %x, %x function=add
    """
    assert block_threads(parse(text)) == threads


@pytest.mark.parametrize("rows, occupancy, threads", [(64, 1, 128), (128, 1, 256), (128, 2, 128)])
def test_two_warpgroups_need_rows_for_both_and_no_second_block(rows, occupancy, threads):
    text = f"""
        tile kernel(
          %a: float16[{rows},16], %b: float16[16,64], %c: float32[{rows},64]
        ) options=Options(occupancy={occupancy}):
          %d = mma %a, %b, %c
    """
    assert consumer_threads(parse(text)) == threads


@pytest.mark.parametrize("trips, threads", [(4, 32), (5, 64)])
def test_small_products_in_a_brief_loop_get_one_warp(trips, threads):
    text = f"""
        tile kernel(%a: float16[16,32], %b: float16[32,16], %c: float32[16,16]):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %trips: int32 = constant value={trips}
          %total = for %0, %trips, %1, [%c]
            body(%i: int32, %sum: float32[16,16]):
              %next = mma %a, %b, %sum
              yield [%next]
    """
    assert block_threads(parse(text)) == threads


@pytest.mark.parametrize("late, threads", [("%first, %second", 256), ("%partial, %c", 128)])
def test_sums_that_are_live_together_get_a_second_warpgroup(late, threads):
    text = f"""
        tile kernel(%a: float16[64,16], %b: float16[16,128], %c: float32[64,128]):
          %first = mma %a, %b, %c
          %second = mma %a, %b, %c
          %partial = binary %first, %second function=add
          %third = mma %a, %b, %c
          %rest = binary {late} function=add
          %total = binary %rest, %third function=add
    """
    assert consumer_threads(parse(text)) == threads


def test_a_sum_may_be_carried_by_a_loop_that_has_no_results():
    text = """
        tile kernel(%a: float16[64,16], %b: float16[16,64], %c: float32[64,64]):
          loop [%c]
            body(%sum: float32[64,64]):
              %next = mma %a, %b, %sum
              yield [%next]
    """
    assert consumer_threads(parse(text)) == 128


@pytest.mark.parametrize("depth, is_brief", [(32, True), (128, False)])
def test_a_small_product_of_a_large_operand_is_not_brief(depth, is_brief):
    text = f"""
        tile kernel(%a: float16[128,{depth}], %b: float16[{depth},8], %c: float32[128,8]):
          %d = mma %a, %b, %c
    """
    assert has_brief_products(parse(text)) == is_brief


@pytest.mark.parametrize("rows, threads", [(4, 256), (1, 128)])
def test_a_load_that_is_repeated_along_the_rows_still_moves_whole_vectors(rows, threads):
    text = f"""
        tile kernel(%x: global_pointer, %n: int32):
          %array = view %x, [%n, %n], [%n, %n] dtype=float16
          %loaded = load %array, [%n, %n] shape=({rows},1024)
          %tile = broadcast %loaded shape=(4,1024)
    """
    assert block_threads(parse(text)) == threads


@pytest.mark.parametrize("dtype, threads", [(np.float16, 32), (np.float32, 128)])
def test_a_row_of_two_kilobytes_is_reduced_by_one_warp(dtype, threads):
    @tk.kernel
    def centring(x):
        row = tk.load(x, (tk.bid(0), 0), (1, 1000))
        tk.store(x, (tk.bid(0), 0), row - tk.max(row))

    assert centring.compile(np.zeros((8, 1000), dtype), arch="sm_90").threads == threads


def test_two_passes_over_a_row_give_each_thread_one_vector():
    @tk.kernel
    def centre(x, out):
        total = tk.zeros((2048,), tk.float32)
        for j in range(x.shape[0] // 2048):
            total += tk.load(x, j, 2048)
        for j in range(x.shape[0] // 2048):
            tk.store(out, j, (tk.load(x, j, 2048) - total.mean()).astype(out.dtype))

    assert centre.compile(*np.zeros((2, 8192), np.float16), arch="sm_90").threads == 256


@pytest.mark.parametrize("depth, blocks", [(256, "2"), (32, None)])
def test_the_assembler_hears_when_shared_memory_admits_few_blocks(depth, blocks):
    @tk.kernel
    def skinny(a, b, out):
        total = tk.zeros((16, 32), tk.float32)
        for k in range(a.shape[1] // depth):
            x, y = tk.load(a, (0, k), (16, depth)), tk.load(b, (0, k), (32, depth))
            total = tk.mma(x, y.T, total)
        tk.store(out, (0, 0), total)

    a = np.zeros((32, 1024), np.float16)
    ptx = skinny.compile(a, a, np.zeros((16, 32), np.float32), arch="sm_90").ptx
    assert re.findall(r"\.minnctapersm (\d+)", ptx) == [blocks] * bool(blocks)
