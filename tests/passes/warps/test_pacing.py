import numpy as np
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers


@tk.kernel
def matmul(a, b, out, steps, GROWS: tk.Constant[int]):
    for i in range(tk.bid(0), out.shape[0] // 128, tk.num_blocks(0)):
        total = tk.zeros((128, 128), tk.float32)
        for k in range(steps + GROWS * i):
            x = tk.load(a, (i, k % 2), (128, 64))
            total = tk.mma(x, tk.load(b, (k % 2, 0), (64, 128)), total)
        tk.store(out, (i, 0), total)


def operands():
    a, b = integers((3 * 128, 128), np.float16), integers((128, 128), np.float16, seed=1)
    return a, b, np.zeros((3 * 128, 128), np.float32)


def test_blocks_with_unequally_many_long_sums_all_finish():
    a, b, out = operands()
    for blocks in (2, 1):  # The second launch finds the table as the first left it.
        out[:] = 0
        matmul[blocks](a, b, out, 128, 0)
        assert_array_equal(out, 64 * exact(a, b))


def test_only_tiles_of_equal_work_keep_pace():
    equal, unequal = (matmul.compile(*operands(), 2, n, arch="sm_90").lowered_ir for n in (0, 1))
    assert "keep_pace" in equal and "keep_pace" not in unequal
