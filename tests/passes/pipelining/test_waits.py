from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import MMA_SYNC, WGMMA
from tilekit.passes.pipelining.waits import place_waits

START = """
        tile kernel(%memory: shared_pointer, %n: int32):
          %ring = ring %memory, %memory slot_bytes=8192 stages=2"""


def one_product(unit):
    return f"""{START}
          %slot = acquire %ring
          %square: float32[64,64] = product %slot, %slot, _ {unit}
          release %ring
          %unrelated = binary %n, %n function=add
          %result = unary %square function=exp
    """


def test_the_wait_comes_just_before_the_first_use_and_the_release_after_it():
    after = f"""{START}
          %slot = acquire %ring
          %square: float32[64,64] = product %slot, %slot, _ {WGMMA}
          %unrelated = binary %n, %n function=add
          %finished = await_products [%square], [%slot, %slot]
          release %ring
          %result = unary %finished function=exp
    """
    assert_rewrites(place_waits, before=one_product(WGMMA), after=after)


def test_a_sum_that_only_wgmma_touches_stays_in_flight_across_iterations():
    before = f"""{START}
          %zeros: float32[64,64] = constant value=0.0
          %total = for %n, %n, %n, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              %slot = acquire %ring
              %next: float32[64,64] = product %slot, %slot, %sum {WGMMA}
              release %ring
              yield [%next]
    """
    after = f"""{START}
          %zeros: float32[64,64] = constant value=0.0
          %total = for %n, %n, %n, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              %slot = acquire %ring
              %next: float32[64,64] = product %slot, %slot, %sum {WGMMA} chained=True
              await_products [], [] pending=1
              release %ring keep=1
              yield [%next]
          %finished = await_products [%total], []
          release %ring keep=0
    """
    assert_rewrites(place_waits, before=before, after=after)


def test_mma_sync_needs_no_wait():
    assert_leaves(place_waits, one_product(MMA_SYNC))
