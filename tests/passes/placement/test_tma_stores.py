from support.ir_text import assert_leaves, assert_rewrites
from support.product_text import BY_WGMMA, WGMMA_RESULT
from tilekit.passes.placement.tma_stores import store_by_tma

PARAMETERS = "%p: global_pointer divisor=16, %n: int32 divisor=16 minimum=1, %a: shared_pointer"
PRODUCT = f"""
          %zero: int32 = constant value=0
          %one: int32 = constant value=1
          %out = view %p, [%n, %n], [%n, %one] dtype=float32
          %started: {WGMMA_RESULT} = product %a, %a, _ {BY_WGMMA}
          %sums: {WGMMA_RESULT} = await_products [%started], []
"""


def test_each_warp_stores_its_16_rows_as_a_box():
    assert_rewrites(
        store_by_tma,
        128,
        before=f"""
        tile kernel({PARAMETERS}):
          {PRODUCT}
          store %out, [%zero, %zero], %sums vector=(1,2)
        """,
        after=f"""
        tile kernel({PARAMETERS}) tensor_maps=(
          TensorMap(
            base=p, extents=(n,n), strides=(n),
            format=BoxFormat(dtype=float32, box=(16,16), swizzle_bytes=64)
          )
        ):
          %staging = allocate size=4096 alignment=1024
          {PRODUCT}
          store_boxes %staging, %out, [%zero, %zero], %sums placement=(
            4,8,16,32,64,144,288,512,0,0
          ) boxes=Boxes(
            tensor_map=0, axes=(1,0), bits=(256,512),
            format=BoxFormat(dtype=float32, box=(16,16), swizzle_bytes=64)
          )
        """,
    )


def test_a_store_that_cannot_use_vectors_stays_and_says_why():
    text = f"""
        tile kernel({PARAMETERS}):
          {PRODUCT}
          store %out, [%zero, %zero], %sums
    """
    kernel = assert_leaves(store_by_tma, text, 128)
    assert [remark.obstacle for remark in kernel.remarks] == ["its rows are not aligned"]
