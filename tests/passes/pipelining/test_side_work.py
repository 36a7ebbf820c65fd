from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import ARRAY, WGMMA
from tilekit.passes.pipelining.side_work import defer_side_work

SQUARE = "%square = binary %scale, %scale function=mul"
PRODUCT = f"%product: float32[64,64] = product %buffer, %buffer, _ {WGMMA}"


def with_scale(first, second, rows=1):
    return f"""
        tile kernel(%x: global_pointer):
          {ARRAY}
          %buffer = allocate size=8192 alignment=1024
          %scale = load %array, [%0, %0] shape=({rows},64)
          {first}
          {second}
    """


def test_the_use_of_a_small_load_waits_until_the_product_has_started():
    before, after = with_scale(SQUARE, PRODUCT), with_scale(PRODUCT, SQUARE)
    assert_rewrites(defer_side_work, before=before, after=after)


def test_a_large_tile_is_not_kept_waiting_in_registers():
    assert_leaves(defer_side_work, with_scale(SQUARE, PRODUCT, rows=64))
