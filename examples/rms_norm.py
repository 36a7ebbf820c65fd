"""RMS normalization of rows too long for a tile. `tilekit.ops.rms_norm` takes shorter ones."""

import numpy as np
from ml_dtypes import bfloat16

import tilekit as tk


def load_float32(x, index, shape):
    return tk.load(x, index, shape, padding_mode=tk.PaddingMode.ZERO).astype(tk.float32)


@tk.kernel
def rms_norm_long(x, weight, out, eps, ROWS: tk.Constant[int], COLUMNS: tk.Constant[int]):
    """Read `x` twice, the second time backward: its latest tiles are the likeliest to be cached."""
    i, steps = tk.bid(0), tk.cdiv(x.shape[1], COLUMNS)
    squares = tk.zeros((ROWS, COLUMNS), tk.float32)
    for j in range(steps):
        part = load_float32(x, (i, j), (ROWS, COLUMNS))
        squares += part * part
    scale = tk.rsqrt(tk.sum(squares, axis=1, keepdims=True) / x.shape[1] + eps)
    for step in range(steps):
        j = steps - 1 - step
        part = load_float32(x, (i, j), (ROWS, COLUMNS))
        result = part * scale * load_float32(weight, (j,), (COLUMNS,))
        tk.store(out, (i, j), result.astype(out.dtype))


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 3333)).astype(bfloat16)
    weight = rng.standard_normal(3333).astype(bfloat16)
    out = np.full_like(x, np.nan)
    rms_norm_long[tk.cdiv(3, 2)](x, weight, out, 1e-5, ROWS=2, COLUMNS=1024)

    x, weight, out = (array.astype(np.float64) for array in (x, weight, out))
    expected = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-5) * weight
    np.testing.assert_allclose(out, expected, rtol=1e-2)
    print("RMS norm of 3 x 3333 matches NumPy")


if __name__ == "__main__":
    main()
