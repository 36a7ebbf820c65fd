"""Which reads the passes may treat as unchanging."""

import numpy as np
import pytest

from tilekit import simt


@pytest.mark.parametrize("same_array", [True, False])
def test_a_write_through_a_merged_pointer_counts(same_array):
    @simt.jit
    def bump(x, other, first):
        target = x if same_array else other
        row = target[1:] if first else target[2:]
        before = x[1]
        row[0] = 5
        other[0] = x[1] - before

    x, other = np.ones((2, 4), np.float32)
    bump[1, 1](x, other, 1)
    assert other[0] == (4 if same_array else 0)
    assert ("ld.global.nc" in bump.compile(x, other, 1).ptx) != same_array
