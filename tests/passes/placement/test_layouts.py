from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.placement.layouts import assign_layouts

ARRAY = """
    tile kernel(%p: global_pointer, %n: int32, %i: int32):
      %one: int32 = constant value=1
      %array = view %p, [%n], [%one] dtype=int32
"""


def test_neighbouring_lanes_get_neighbouring_elements():
    assert_rewrites(
        assign_layouts,
        64,
        before=f"""{ARRAY}
      %x = load %array, [%i] shape=(64)
      %y = binary %x, %x function=add
      store %array, [%i], %y
        """,
        after=f"""{ARRAY}
      %x: int32[64] <lanes 1,2,4,8,16 warps 32> = load %array, [%i] shape=(64)
      %y: int32[64] <lanes 1,2,4,8,16 warps 32> = binary %x, %x function=add
      store %array, [%i], %y
        """,
    )


def test_a_cheap_tile_is_computed_again_in_each_layout():
    assert_rewrites(
        assign_layouts,
        32,
        before=f"""{ARRAY}
      %x = iota size=64
      store %array, [%i], %x
      store %array, [%i], %x vector=(1)
        """,
        after=f"""{ARRAY}
      %singles: int32[64] <lanes 1,2,4,8,16> = iota size=64
      store %array, [%i], %singles
      %pairs: int32[64] <lanes 2,4,8,16,32> = iota size=64
      store %array, [%i], %pairs vector=(1)
        """,
    )


def test_a_single_element_is_in_every_thread():
    text = f"""{ARRAY}
      %x = load %array, [%i] shape=(1)
      store %array, [%i], %x
    """
    assert_leaves(assign_layouts, text, 64)
