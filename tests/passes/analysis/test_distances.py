import pytest

from support.ir_text import parse
from tilekit.ir.ops.memory import Store
from tilekit.passes.analysis.distances import are_disjoint


@pytest.mark.parametrize(
    "distance, expected",
    [
        (0, False),
        (7, False),
        (8, True),
        (24, True),
        (25, False),
        (103, False),
        (104, True),
        (-8, True),
    ],
)
def test_tiles_are_disjoint_if_no_rows_meet(distance, expected):
    text = f"""
        tile kernel(%p: global_pointer, %shift: int64, %x: int8[4,8]):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %32: int32 = constant value=32
          %distance: int64 = constant value={distance}
          %further = binary %shift, %distance function=add
          %first = advance %p, %shift
          %second = advance %p, %further
          %left = view %first, [%32, %32], [%32, %1] dtype=int8
          %right = view %second, [%32, %32], [%32, %1] dtype=int8
          store %left, [%0, %0], %x
          store %right, [%0, %0], %x
    """
    assert are_disjoint(*parse(text).body.find(Store)) == expected
