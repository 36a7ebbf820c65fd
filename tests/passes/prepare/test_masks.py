from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.masks import guard_masks


def masked_scores(predicate, masking):
    return f"""
        tile kernel(%p: global_pointer, %at: int64[16,16], %a: float32[16,16], %n: int32):
          %range = iota size=16
          %row = reshape %range shape=(1,16)
          %columns = broadcast %row shape=(16,16)
          for %n, %n, %n, []
            body(%i: int32):
              %limit = broadcast %i shape=(16,16)
              %mask = compare %columns, %limit predicate={predicate}
              %scores = mma %a, %a, %a{masking}
              scatter %p, %at, _, %masked
    """


ALWAYS = """
              %masked = select %mask, %scores, %a"""
UNLESS_THE_LAST_COLUMN_PASSES = """
              %wide_i = cast %i dtype=int64
              %last: int64 = constant value=15
              %everywhere = compare %last, %wide_i predicate=lt
              %masked: float32[16,16] = if %everywhere
                then:
                  yield [%scores]
                otherwise:
                  %selected = select %mask, %scores, %a
                  yield [%selected]"""


def test_a_mask_is_skipped_where_its_worst_corner_holds():
    assert_rewrites(
        guard_masks,
        before=masked_scores("lt", ALWAYS),
        after=masked_scores("lt", UNLESS_THE_LAST_COLUMN_PASSES),
    )


def test_no_corner_settles_an_inequality():
    assert_leaves(guard_masks, masked_scores("ne", ALWAYS))
