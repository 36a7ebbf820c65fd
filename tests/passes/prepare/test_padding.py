from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.padding import pad_tiles

SUM = """
    tile kernel():
      %x = iota size={size}
      {fill}
      %sum = reduce [%{summed}] axis=0
        combine(%a: int32, %b: int32):
          %both = binary %a, %b function=add
          yield [%both]
"""
ZEROS_FROM_6_ON = """
      %zero: int32[8] = constant value=0
      %true: bool_[8] = constant value=True
      %positions = iota size=8
      %six: int32[8] = constant value=6
      %inside = compare %positions, %six predicate=lt
      %filled = select %inside, %x, %zero
"""


def test_a_sum_adds_zeros_for_its_padding():
    assert_rewrites(
        pad_tiles,
        before=SUM.format(size=6, fill="", summed="x"),
        after=SUM.format(size=8, fill=ZEROS_FROM_6_ON, summed="filled"),
    )


def test_powers_of_two_are_left():
    assert_leaves(pad_tiles, SUM.format(size=8, fill="", summed="x"))


PRODUCT = """
    tile kernel():
      %a: float16[{m},{k}] = constant value=1.0
      %b: float16[{k},{n}] = constant value=1.0
      %start: float32[{m},{n}] = constant value=0.0
      %product = mma %a, %b, %start {unpadded}
"""


def test_a_product_of_whole_steps_is_only_told_where_to_stop():
    assert_rewrites(
        pad_tiles,
        before=PRODUCT.format(m=48, n=80, k=96, unpadded=""),
        after=PRODUCT.format(m=64, n=128, k=128, unpadded="unpadded=(48,80,96)"),
    )
