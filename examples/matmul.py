"""Launch the matmul kernel of `tilekit.ops` with tiles of your own choice.

`ops.matmul(a, b)` chooses them for you. The kernel is in tilekit/ops/products.py.
"""

import numpy as np
from ml_dtypes import bfloat16

import tilekit as tk
from tilekit.ops.products import multiply


def assert_close(out, expected):
    """Allow for the rounding of a 16-bit result."""
    np.testing.assert_allclose(out.astype(np.float64), expected, rtol=1e-2, atol=5e-2)


def main():
    rng = np.random.default_rng(0)
    cases = [
        (256, 256, 384, bfloat16, "C"),
        (200, 264, 136, np.float16, "F"),
        (130, 77, 99, bfloat16, "C"),
    ]
    for m, n, k, dtype, order in cases:
        a = rng.standard_normal((m, k)).astype(dtype, order=order)
        b = rng.standard_normal((k, n)).astype(dtype, order=order)
        out = np.full((m, n), np.nan, dtype)
        multiply[tk.cdiv(m, 128) * tk.cdiv(n, 256)](a, b, out, BM=128, BN=256, BK=64)
        assert_close(out, a.astype(np.float64) @ b.astype(np.float64))
        print(f"matmul of {m} x {k} by {k} x {n} in {out.dtype} matches NumPy")


if __name__ == "__main__":
    main()
