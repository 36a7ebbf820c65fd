import pytest

from support.ir_text import assert_leaves, assert_rewrites, parse
from support.loop_text import ARRAY, IN_VECTORS, MMA_SYNC, squaring_loop
from tilekit.ir.ops.rings import Ring
from tilekit.passes.pipelining.prefetch import prefetch

TWO_SLOTS = 16384
COPYING = f"""
        tile kernel(%x: global_pointer):
          {ARRAY}
          %slots = allocate size=8192
          %ring = ring %slots, _ slot_bytes=8192 stages=1
          %total = for %0, %640, %64, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              copy_tile %ring, %array, [%k, %0], _ {IN_VECTORS}
              %slot = acquire %ring
              %next: float32[64,64] = product %slot, %slot, %sum {MMA_SYNC}
              yield [%next]
          %done = await_products [%total], []
"""


def test_with_two_slots_each_iteration_copies_for_the_next():
    after = f"""
        tile kernel(%x: global_pointer):
          {ARRAY}
          %slots = allocate size=16384
          %ring = ring %slots, _ slot_bytes=8192 stages=2
          %runs: bool_ = constant value=True
          %start: int32 = constant value=0
          copy_tile %ring, %array, [%start, %0], %runs {IN_VECTORS}
          commit_copies
          %total = for %0, %640, %64, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              await_copies [] pending=0
              barrier
              %stop: int64 = constant value=640
              %wide = cast %k dtype=int64
              %step: int64 = constant value=64
              %ahead = binary %wide, %step function=add
              %exists = compare %ahead, %stop predicate=lt
              %row = cast %ahead dtype=int32
              copy_tile %ring, %array, [%row, %0], %exists {IN_VECTORS}
              commit_copies
              %slot = acquire %ring
              %next: float32[64,64] = product %slot, %slot, %sum {MMA_SYNC}
              yield [%next]
          await_copies [%slots] pending=0
          %done = await_products [%total], []
    """
    assert_rewrites(prefetch, TWO_SLOTS, before=COPYING, after=after)


def test_an_ordinary_load_stays_in_its_iteration():
    assert_leaves(prefetch, squaring_loop(), TWO_SLOTS)


@pytest.mark.parametrize("is_alone, stages", [(False, 3), (True, 5)])
def test_a_lone_block_leaves_no_room_for_another(is_alone, stages):
    prefetch(kernel := parse(COPYING), 3 * TWO_SLOTS, is_alone=is_alone)
    assert [ring.stages for ring in kernel.body.find(Ring)] == [stages]


def test_the_first_copies_start_before_an_operand_is_staged():
    staging = """%own = allocate size=16384
          write_shared %own, %zeros placement=(4,8,16,32,64,128,256,512,1024,2048,4096,8192)
          %total = for"""
    prefetch(kernel := parse(COPYING.replace("%total = for", staging)), 3 * TWO_SLOTS)
    names = [op.name for op in kernel.body.ops]
    assert names.index("copy_tile") < names.index("write_shared") < names.index("for")
