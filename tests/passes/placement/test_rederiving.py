from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.placement.rederiving import rederive_conversions

STORE = """
          %buffer = allocate size=256
          write_shared %buffer, %converted placement=(4,8,16,32,64,128)
"""


def test_the_source_of_a_broadcast_is_converted_in_its_place():
    assert_rewrites(
        rederive_conversions,
        before=f"""
        tile kernel(%rows: int32[2,1] <lanes 0,0,0,0,0>):
          %wide: int32[2,32] <lanes 1,2,4,8,16> = broadcast %rows shape=(2,32)
          %converted: int32[2,32] <lanes 2,4,8,16,32> = convert %wide
          {STORE}
        """,
        after=f"""
        tile kernel(%rows: int32[2,1] <lanes 0,0,0,0,0>):
          %narrow: int32[2,1] <lanes 0,0,0,0,1> = convert %rows
          %converted: int32[2,32] <lanes 2,4,8,16,32> = broadcast %narrow shape=(2,32)
          {STORE}
        """,
    )


def test_a_tile_with_no_smaller_source_is_converted_whole():
    text = f"""
        tile kernel(%x: int32[2,32] <lanes 1,2,4,8,16>):
          %converted: int32[2,32] <lanes 2,4,8,16,32> = convert %x
          {STORE}
    """
    assert_leaves(rederive_conversions, text)
