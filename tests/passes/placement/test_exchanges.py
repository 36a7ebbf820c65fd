from support.ir_text import assert_leaves, assert_rewrites, parse
from tilekit.ir.ops.hardware import WarpReduce
from tilekit.passes.placement.exchanges import expand_exchanges

BUDGET = 1024


def test_a_conversion_goes_through_shared_memory():
    assert_rewrites(
        expand_exchanges,
        BUDGET,
        before="""
            tile kernel(%x: int32[32] <lanes 1,2,4,8,16>):
              %y: int32[32] <lanes 16,8,4,2,1> = convert %x
        """,
        after="""
            tile kernel(%x: int32[32] <lanes 1,2,4,8,16>):
              %buffer = allocate size=128
              write_shared %buffer, %x placement=(4,8,16,32,64)
              %y: int32[32] <lanes 16,8,4,2,1> = read_shared %buffer, _ placement=(4,8,16,32,64)
        """,
    )


def test_a_reduction_within_a_warp_needs_no_shared_memory():
    text = """
        tile kernel(%x: int32[32] <lanes 1,2,4,8,16>):
          %total = {}
            combine(%a: int32, %b: int32):
              %sum = binary %a, %b function=add
              yield [%sum]
    """
    before, after = "reduce [%x] axis=0", "warp_reduce [%x] axis=0 shape=(1)"
    assert_rewrites(expand_exchanges, BUDGET, before=text.format(before), after=text.format(after))


def test_an_elementwise_op_moves_nothing():
    text = """
        tile kernel(%x: int32[32] <lanes 1,2,4,8,16>):
          %y: int32[32] <lanes 1,2,4,8,16> = binary %x, %x function=add
    """
    assert_leaves(expand_exchanges, text, BUDGET)


def test_a_sum_of_products_takes_both_factors():
    text = """
        tile kernel(%x: float32[64] <lanes 1,2,4,8,16>, %y: float32[64] <lanes 1,2,4,8,16>):
          %product: float32[64] <lanes 1,2,4,8,16> = binary %x, %y function=mul
          %total = {}
            combine(%a: float32, %b: float32):
              %sum = binary %a, %b function=add
              yield [%sum]
    """
    before, after = "reduce [%product] axis=0", "warp_reduce [%x], %y axis=0 shape=(1)"
    assert_rewrites(expand_exchanges, BUDGET, before=text.format(before), after=text.format(after))


def test_lanes_swap_halves_of_the_partial_sums_that_go_to_other_warps():
    text = """
        tile kernel(%x: int32[16,32] <lanes 4,8,16,32,64 warps 256>):
          %total: int32[1,32] <lanes 4,8,16,0,0 warps 0> = reduce [%x] axis=0
            combine(%a: int32, %b: int32):
              %sum = binary %a, %b function=add
              yield [%sum]
    """
    expand_exchanges(kernel := parse(text), BUDGET)
    assert kernel.body.find(WarpReduce)[0].result.layout.lanes == (4, 8, 16, 2, 1)
