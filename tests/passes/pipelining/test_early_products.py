from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import WGMMA, WGMMA_FROM_REGISTERS
from tilekit.passes.pipelining.early_products import start_products_early

LOOP = """
        tile kernel(%q: shared_pointer, %v: shared_pointer, %n: int32):
          for %n, %n, %n, []
            body(%j: int32):"""


def test_products_whose_results_are_multiplied_start_together():
    before = f"""{LOOP}
              %scores: float32[64,64] = product %q, %q, _ {WGMMA}
              %p = unary %scores function=exp
              %dp: float32[64,64] = product %v, %v, _ {WGMMA}
              %ds = binary %p, %dp function=mul
    """
    after = f"""{LOOP}
              %scores: float32[64,64] = product %q, %q, _ {WGMMA}
              %dp: float32[64,64] = product %v, %v, _ {WGMMA}
              %p = unary %scores function=exp
              %ds = binary %p, %dp function=mul
    """
    assert_rewrites(start_products_early, before=before, after=after)


def test_products_whose_results_never_meet_stay_apart():
    text = f"""{LOOP}
              %scores: float32[64,64] = product %q, %q, _ {WGMMA}
              %p = unary %scores function=exp
              %dp: float32[64,64] = product %v, %v, _ {WGMMA}
              %ds = binary %dp, %dp function=mul
    """
    assert_leaves(start_products_early, text)


SUMMING = f"%next: float32[64,64] = product %ds, %q, %sum {WGMMA_FROM_REGISTERS}"
STAGED = f"""%buffer = allocate size=8192 alignment=1024
              write_shared %buffer, %ds placement=(2,4,8,16,32,64,144,288,576,1024,2048,4096)
              %dq: float32[64,64] = product %buffer, %q, _ {WGMMA}"""


def gradient_loop(first, second, last=""):
    return f"""
        tile kernel(%q: shared_pointer, %n: int32):
          %zeros: float32[64,64] = constant value=0.0
          %total = for %n, %n, %n, [%zeros]
            body(%j: int32, %sum: float32[64,64]):
              %ds: float16[64,64] = constant value=1.0
              {first}
              {second}
              {last}
              yield [%next]
    """


def test_a_running_sum_waits_until_the_next_product_is_staged():
    before, after = gradient_loop(SUMMING, STAGED), gradient_loop(STAGED, SUMMING)
    assert_rewrites(start_products_early, before=before, after=after)


def test_a_sum_that_the_loop_reads_keeps_its_place():
    reader = "%twice = binary %next, %next function=add"
    assert_leaves(start_products_early, gradient_loop(SUMMING, STAGED, reader))
