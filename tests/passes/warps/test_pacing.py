import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers


@tk.kernel
def matmul(a, b, out, steps, GROWS: tk.Constant[int], COLUMNS: tk.Constant[int]):
    for i in range(tk.bid(0), out.shape[0] // 128, tk.num_blocks(0)):
        total = tk.zeros((128, COLUMNS), tk.float32)
        for k in range(steps + GROWS * i):
            x = tk.load(a, (i, k % 2), (128, 64))
            total = tk.mma(x, tk.load(b, (k % 2, 0), (64, COLUMNS)), total)
        tk.store(out, (i, 0), total + tk.load(a, (i, 0), (128, COLUMNS)))


def operands():
    a, b = integers((3 * 128, 128), np.float16), integers((128, 128), np.float16, seed=1)
    return a, b, np.zeros((3 * 128, 128), np.float32)


@pytest.mark.parametrize("steps", [126, 128])
def test_sums_on_either_side_of_the_limit(steps):
    a, b, out = operands()
    matmul[2](a, b, out, steps, 0, 128)
    assert_array_equal(out, steps // 2 * exact(a, b) + a)


@pytest.mark.parametrize("grows, columns, paced", [(0, 128, 2), (1, 128, 0), (0, 256, 0)])
def test_only_deep_rings_of_equal_work_are_paced(grows, columns, paced):
    text = matmul.compile(*operands(), 2, grows, columns, arch="sm_90").lowered_ir
    assert text.count("spare_slots=2") == paced
