"""Flash attention from `tilekit.ops`: plain and causal, with grouped queries and any lengths.

The kernel is `attend`, in tilekit/ops/flash_kernels.py.
"""

import math

import numpy as np
from ml_dtypes import bfloat16

from tilekit import ops


def reference(q, k, v, scale, causal):
    q, k, v = (x.astype(np.float64).repeat(q.shape[1] // x.shape[1], axis=1) for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(2, 3) * scale)
    if causal:
        weights = np.tril(weights)
    return weights / weights.sum(axis=3, keepdims=True) @ v


def main():
    rng = np.random.default_rng(0)
    cases = [(1, 1, 384, 128, False), (1, 1, 300, 128, True), (4, 2, 150, 80, False)]
    for heads, key_heads, length, size, causal in cases:
        q = rng.standard_normal((1, heads, length, size)).astype(bfloat16)
        k, v = rng.standard_normal((2, 1, key_heads, length, size)).astype(bfloat16)
        out = ops.attention(q, k, v, causal=causal)

        expected = reference(q, k, v, 1 / math.sqrt(size), causal)
        np.testing.assert_allclose(out.astype(np.float64), expected, rtol=1e-2, atol=1e-2)
        print(f"{'causal' if causal else 'plain'} attention on {q.shape} matches NumPy")


if __name__ == "__main__":
    main()
