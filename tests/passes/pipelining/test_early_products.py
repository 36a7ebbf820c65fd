from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import WGMMA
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
