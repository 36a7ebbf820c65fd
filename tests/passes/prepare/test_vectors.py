from support.ir_text import assert_leaves, assert_rewrites
from tilekit.arch import Arch
from tilekit.passes.prepare.vectors import vectorize


def loading(alignment, vector=()):
    return f"""
        tile kernel(%p: global_pointer divisor={alignment}, %n: int32 divisor=16 minimum=1):
          %zero: int32 = constant value=0
          %one: int32 = constant value=1
          %view = view %p, [%n], [%one] dtype=float32
          %tile = load %view, [%zero] shape=(512) vector={vector}
    """


def test_an_aligned_load_covers_four_floats_at_a_time():
    assert_rewrites(vectorize, Arch(90), before=loading(16), after=loading(16, vector=(1, 2)))


def test_a_load_that_is_aligned_only_to_its_elements_stays_scalar():
    assert_leaves(vectorize, loading(4), Arch(90))
