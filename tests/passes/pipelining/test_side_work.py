from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import ARRAY, WGMMA
from tilekit.passes.pipelining.side_work import defer_side_work

PRODUCT = f"%product: float32[64,64] = product %buffer, %buffer, _ {WGMMA}"


def scale(rows):
    return f"""%scale = load %array, [%0, %0] shape=({rows},64)
          %square = binary %scale, %scale function=mul"""


def in_order(first, second):
    return f"""
        tile kernel(%x: global_pointer):
          {ARRAY}
          %buffer = allocate size=8192 alignment=1024
          {first}
          {second}
    """


def test_a_small_load_waits_until_the_product_has_started():
    before, after = in_order(scale(1), PRODUCT), in_order(PRODUCT, scale(1))
    assert_rewrites(defer_side_work, before=before, after=after)


def test_a_large_load_stays():
    assert_leaves(defer_side_work, in_order(scale(64), PRODUCT))
