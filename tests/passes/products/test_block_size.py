import pytest

from support.ir_text import parse
from tilekit.passes.products.block_size import block_threads, consumer_threads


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
