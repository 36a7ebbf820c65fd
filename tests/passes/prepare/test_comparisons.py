from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.comparisons import settle_comparisons


def clamped_at_zero(promise):
    return f"""
        tile kernel(%p: global_pointer, %at: int64, %n: int32 {promise}):
          %zero: int32 = constant value=0
          %is_negative = compare %n, %zero predicate=lt
          %clamped = select %is_negative, %zero, %n
          scatter %p, %at, _, %clamped
    """


def test_a_comparison_that_never_holds_goes_with_its_select():
    assert_rewrites(
        settle_comparisons,
        before=clamped_at_zero("minimum=0"),
        after="""
            tile kernel(%p: global_pointer, %at: int64, %n: int32 minimum=0):
              scatter %p, %at, _, %n
        """,
    )


def test_a_comparison_that_may_hold_stays():
    assert_leaves(settle_comparisons, clamped_at_zero("minimum=-1"))
