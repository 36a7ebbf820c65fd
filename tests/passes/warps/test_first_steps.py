import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers


@tk.kernel
def matmul(a, b, out, start, stop, step, FIRST: tk.Constant[float]):
    total = tk.full((128, 128), FIRST, tk.float32)
    for k in range(start, stop, step):
        x = tk.load(a, (tk.bid(0), k % 4), (128, 64))
        total = tk.mma(x, tk.load(b, (k % 4, 0), (64, 128)), total)
    tk.store(out, (tk.bid(0), 0), total.astype(out.dtype))


def operands():
    a, b = integers((5 * 128, 256), np.float16), integers((256, 128), np.float16, seed=1)
    return a, b, np.ones((5 * 128, 128), np.float16)


AT_LIMITS = [(2**31 - 3, 2**31 - 1, 5), (2**63 - 3, 2**63 - 1, 5), (2 - 2**63, -(2**63), -5)]


@pytest.mark.parametrize("steps", [(0, 4, 1), (2, 2, 1), (3, 4, 1), (3, -1, -2), *AT_LIMITS])
def test_any_number_of_steps(steps):
    a, b, out = operands()
    index = np.int64 if abs(steps[0]) > 2**31 else np.int32
    matmul[5](a, b, out, *map(index, steps), 0.0)
    columns = [k % 4 * 64 + n for k in range(*steps) for n in range(64)]
    assert_array_equal(out, exact(a[:, columns], b[columns]))


@pytest.mark.parametrize("first, products", [(0.0, 2), (-0.0, 1), (1.0, 1)])
def test_only_a_sum_from_zero_has_a_step_of_its_own(first, products):
    compiled = matmul.compile(*operands(), 0, 4, 1, first, arch="sm_90")
    assert compiled.lowered_ir.count("= product") == products
    assert "Potential Performance Loss" not in compiled.assembler_log
