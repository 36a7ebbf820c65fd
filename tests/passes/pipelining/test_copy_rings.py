from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import ARRAY, IN_VECTORS, WGMMA, squaring_loop
from tilekit.passes.pipelining.copy_rings import copy_by_threads

THREADS, ROOM = 128, 65536


def test_the_product_reads_the_slot_that_the_threads_copy_into():
    after = f"""
        tile kernel(%x: global_pointer divisor=16):
          {ARRAY}
          %slots = allocate size=8192 alignment=1024
          %ring = ring %slots, _ slot_bytes=8192 stages=1
          %total = for %0, %640, %64, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              copy_tile %ring, %array, [%k, %0], _ {IN_VECTORS}
              %slot = acquire %ring
              %next: float32[64,64] = product %slot, %slot, %sum {WGMMA}
              yield [%next]
          %done = await_products [%total], []
    """
    assert_rewrites(copy_by_threads, THREADS, ROOM, before=squaring_loop(), after=after)


def test_single_halves_are_too_narrow_to_copy():
    unaligned = squaring_loop().replace(" vector=(1,2,4)", "")
    (remark,) = assert_leaves(copy_by_threads, unaligned, THREADS, ROOM).remarks
    assert remark.obstacle == "its rows are not aligned"
