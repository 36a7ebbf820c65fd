from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.warps.promotion import promote_in_parts


def summing(columns, body):
    """A loop of float8 products of 64 rows, in one warpgroup."""
    threads = (2, 4, *(columns << n for n in (0, 1, 2, 4, 5)))
    lanes, warps = (",".join(map(str, bits)) for bits in (threads[:5], threads[5:]))
    tile = f"float32[64,{columns}] <lanes {lanes} warps {warps}>"
    product = (
        f"%new: {tile} = product %slot, %slot, _ unit=wgmma a_type=float8_e4m3fn[64,32]"
        f" b_type=float8_e4m3fn[32,{columns}]"
        " a_in_shared=Swizzled(shape=(64,32),itemsize=1,inner=1)"
        f" b_in_shared=Swizzled(shape=(32,{columns}),itemsize=1,inner=0)"
        f" layout=Layout(size={64 * columns},threads={threads})"
    )
    return f"""
        tile kernel(%n: int32):
          %slots = allocate size=8192
          %mbarriers = allocate size=192
          %ring = ring %slots, %mbarriers slot_bytes=8192 stages=1
          %zeros: {tile} = constant value=0.0
          %result: {tile} = for %n, %n, %n, [%zeros]
            body(%k: int32, %total: {tile}):
              %slot = acquire %ring{body.format(product=product, tile=tile)}
    """


WHOLE = """
              {product}
              %done: {tile} = await_products [%new], [%slot]
              release %ring
              %sum: {tile} = binary %total, %done function=add
              yield [%sum]"""
IN_PARTS = """
              %whole: {tile} = in_parts bits=(128,)
                body:
                  {product}
                  %done: {tile} = await_products [%new], [%slot]
                  release %ring
                  %sum: {tile} = binary %total, %done function=add
                  %pinned: {tile} = pin %sum, %ring
                  yield [%pinned]
              yield [%whole]"""


def test_a_wide_product_is_added_to_its_total_in_parts():
    assert_rewrites(promote_in_parts, before=summing(256, WHOLE), after=summing(256, IN_PARTS))


def test_a_product_that_fits_beside_its_total_stays_whole():
    assert_leaves(promote_in_parts, summing(128, WHOLE))
