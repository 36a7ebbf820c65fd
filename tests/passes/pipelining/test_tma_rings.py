from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import ARRAY, WGMMA, squaring_loop
from support.product_text import ONE_BOX
from tilekit.passes.pipelining.tma_rings import fill_by_tma

ROOM = 65536


def test_the_product_reads_the_slot_that_tma_fills():
    after = f"""
        tile kernel(%x: global_pointer divisor=16) tensor_maps=(
          TensorMap(
            base=x, extents=(64,640), strides=(64),
            format=BoxFormat(dtype=float16, box=(64,64), swizzle_bytes=128)
          )
        ):
          %slots = allocate size=8192 alignment=1024
          %mbarriers = allocate size=192
          %ring = ring %slots, %mbarriers slot_bytes=8192 stages=1
          {ARRAY}
          %total = for %0, %640, %64, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              fill %ring, %array, [%k, %0], _ {ONE_BOX}
              %slot = acquire %ring
              %next: float32[64,64] = product %slot, %slot, %sum {WGMMA}
              release %ring
              yield [%next]
          %done = await_products [%total], []
    """
    assert_rewrites(fill_by_tma, ROOM, before=squaring_loop(), after=after)


def test_tma_cannot_pad_with_negative_zero():
    (remark,) = assert_leaves(fill_by_tma, squaring_loop(padding=-0.0), ROOM).remarks
    assert remark.is_loss and remark.obstacle == "it pads with something other than zero"
