from support.ir_text import assert_leaves, assert_rewrites
from support.product_text import BY_WGMMA, ONE_BOX
from tilekit.passes.warps.multicast import pair_blocks

SMALL_PRODUCT = f"%sums: float32[64,16] = product %slot, %slot, _ {BY_WGMMA}"
# The pass reads only the sizes, from which it estimates 1,024 cycles.
LARGE_PRODUCT = SMALL_PRODUCT.replace("[64,16]", "[128,128]").replace("[16,16]", "[128,128]")


def persistent_kernel(producer_body, product, attributes=""):
    return f"""
        tile kernel(
          %p: global_pointer, %slots: shared_pointer, %first: int32, %n: int32, %step: int32
        ) persistent=True {attributes}:
          %ring = ring %slots, %slots slot_bytes=8192 stages=4
          roles [] consumers=256
            producer:
              %array = view %p, [%n, %n], [%n, %step] dtype=float16
              for %first, %n, %step, []
                body(%tile: int32):
                  {producer_body}
            consumer:
              for %first, %n, %step, []
                body(%tile: int32):
                  %slot = acquire %ring
                  {product}
    """


UNPAIRED = f"""
                  %row = binary %tile, %n function=floordiv
                  fill %ring, %array, [%row, %n] {ONE_BOX}
"""


def test_a_fill_is_shared_where_the_neighbouring_block_wants_the_same_tile():
    paired = f"""
                  %one: int32 = constant value=1
                  %neighbour = binary %tile, %one function=xor
                  %exists = compare %neighbour, %n predicate=lt
                  %their_tile = select %exists, %neighbour, %tile
                  %their_row = binary %their_tile, %n function=floordiv
                  %row = binary %tile, %n function=floordiv
                  %same = compare %row, %their_row predicate=eq
                  %paired = binary %exists, %same function=and
                  fill %ring, %array, [%row, %n], %paired {ONE_BOX}
    """
    assert_rewrites(
        pair_blocks,
        before=persistent_kernel(UNPAIRED, LARGE_PRODUCT),
        after=persistent_kernel(paired, LARGE_PRODUCT, "cluster=2"),
    )


def test_a_small_product_cannot_hide_the_wait_for_the_other_block():
    assert_leaves(pair_blocks, persistent_kernel(UNPAIRED, SMALL_PRODUCT))


def test_float8_products_that_are_added_outside_stay_unpaired():
    product = LARGE_PRODUCT.replace("float16[128,128]", "float8_e4m3fn[256,256]")
    assert_leaves(pair_blocks, persistent_kernel(UNPAIRED, product))
