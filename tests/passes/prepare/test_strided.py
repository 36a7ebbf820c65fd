import pytest

from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.strided import recognize_tiles


def scattering(start, function, predicate):
    return f"""
        tile kernel(%p: global_pointer, %i: int32 divisor=8, %j: int32, %n: int32, %x: int8[8]):
          %iota = iota size=8
          %start = broadcast {start} shape=(8)
          %index = binary %start, %iota function={function}
          %limit = broadcast %n shape=(8)
          %mask = compare %index, %limit predicate={predicate}
          %offsets = cast %index dtype=int64
          scatter %p, %offsets, %mask, %x
    """


def test_a_masked_range_becomes_a_view_of_the_selected_elements():
    assert_rewrites(
        recognize_tiles,
        before=scattering("%i", "add", "lt"),
        after="""
        tile kernel(%p: global_pointer, %i: int32 divisor=8, %j: int32, %n: int32, %x: int8[8]):
          %zero: int32 = constant value=0
          %starts_within = compare %i, %n predicate=lt
          %first = cast %i dtype=int64
          %one: int64 = constant value=1
          %left = binary %n, %i function=sub
          %unsigned = cast %left dtype=uint32
          %size: uint32 = constant value=8
          %most = binary %unsigned, %size function=min
          %count = cast %most dtype=int32
          %extent = select %starts_within, %count, %zero
          %base = advance %p, %first
          %view = view %base, [%extent], [%one] dtype=int8
          store %view, [%zero], %x
        """,
    )


@pytest.mark.parametrize(
    "spelling, reason",
    [
        (("%i", "xor", "lt"), "not a base plus strides times ranges"),
        (("%j", "add", "lt"), "offsets may overflow"),
        (("%i", "add", "ne"), "its mask is not made of bounds"),
    ],
)
def test_what_is_no_tile_stays_a_scatter_and_says_why(spelling, reason):
    (remark,) = assert_leaves(recognize_tiles, scattering(*spelling)).remarks
    assert reason in str(remark)
