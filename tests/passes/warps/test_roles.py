from support.ir_text import assert_leaves, assert_rewrites
from support.product_text import ONE_BOX
from tilekit.passes.warps.roles import deepen_rings, limit_residency, split_roles

SLOT = 8192


def ring(stages=2, attributes=""):
    return f"""
        tile kernel(%p: global_pointer, %n: int32, %one: int32) {attributes}:
          %slots = allocate size={stages * SLOT}
          %mbarriers = allocate size=192
          %ring = ring %slots, %mbarriers slot_bytes={SLOT} stages={stages}
    """


LOOP = f"""
          %array = view %p, [%n, %n], [%n, %one] dtype=float16
          for %one, %n, %one, []
            body(%i: int32):
              fill %ring, %array, [%i, %i] {ONE_BOX}
              %slot = acquire %ring
              release %ring
"""


def test_the_producer_gets_the_fills_and_what_they_depend_on():
    assert_rewrites(
        split_roles,
        128,
        before=ring() + LOOP,
        after=f"""{ring(attributes="threads=160")}
          roles [%slots, %mbarriers] consumers=128
            producer:
              %array = view %p, [%n, %n], [%n, %one] dtype=float16
              for %one, %n, %one, []
                body(%i: int32):
                  fill %ring, %array, [%i, %i] {ONE_BOX}
            consumer:
              for %one, %n, %one, []
                body(%i: int32):
                  %slot = acquire %ring
                  release %ring
        """,
    )


def test_without_fills_the_consumers_keep_all_the_work():
    assert_rewrites(
        split_roles,
        128,
        before="""
            tile kernel():
              barrier
        """,
        after="""
            tile kernel() threads=160:
              roles [] consumers=128
                producer:
                  yield []
                consumer:
                  barrier
        """,
    )


def placed_ring(stages):
    return f"""
        tile kernel(%p: global_pointer, %n: int32, %one: int32):
          %slots = allocate size={stages * SLOT} offset=0
          %mbarriers = allocate size=192 offset={2 * SLOT}
          %ring = ring %slots, %mbarriers slot_bytes={SLOT} stages={stages}
          {LOOP}
    """


def test_spare_shared_memory_becomes_more_stages():
    # The offsets are those from which the pass measured. The schedule allocates again afterwards.
    assert_rewrites(deepen_rings, 256, 5 * SLOT + 192, before=placed_ring(2), after=placed_ring(5))


def test_a_ring_that_fills_shared_memory_keeps_its_stages():
    assert_leaves(deepen_rings, placed_ring(2), 256, 3 * SLOT)


def test_a_small_block_that_uses_tma_claims_a_fifth_of_shared_memory():
    before, after = (ring(attributes=f"shared_bytes={size}") + LOOP for size in (17000, 40000))
    assert_rewrites(limit_residency, 200_000, before=before, after=after)


def test_a_block_without_tma_claims_only_what_it_needs():
    assert_leaves(limit_residency, ring(attributes="shared_bytes=17000"), 200_000)
