"""A matmul in the Triton language, with plain pointers. It gets TMA and wgmma all the same."""

import numpy as np

import tilekit.triton as triton
import tilekit.triton.language as tl


@triton.jit
def matmul(
    a,
    b,
    out,
    m,
    n,
    depth,
    a_strides,
    b_strides,
    out_strides,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    # Programs walk down bands of 16 rows of tiles, so that they share operands in L2.
    per_band = 16 * tl.cdiv(n, BN)
    top = tl.program_id(0) // per_band * 16
    height, number = min(tl.cdiv(m, BM) - top, 16), tl.program_id(0) % per_band
    rows = (top + number % height) * BM + tl.arange(0, BM)
    columns = number // height * BN + tl.arange(0, BN)
    inner = tl.arange(0, BK)

    # Rows and columns past the end wrap round. The store leaves them out.
    left = a + (rows % m)[:, None] * a_strides[0] + inner[None, :] * a_strides[1]
    right = b + inner[:, None] * b_strides[0] + (columns % n)[None, :] * b_strides[1]
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, depth, BK):
        remains = inner < depth - done
        total = tl.dot(
            tl.load(left, remains[None, :], 0), tl.load(right, remains[:, None], 0), total
        )
        left += BK * a_strides[1]
        right += BK * b_strides[0]
    places = out + rows[:, None] * out_strides[0] + columns[None, :] * out_strides[1]
    tl.store(places, total, (rows < m)[:, None] & (columns < n)[None, :])


def main():
    rng = np.random.default_rng(0)
    m, n, depth = 200, 144, 80
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(m, depth), (depth, n)])
    out = np.full((m, n), np.nan, np.float32)
    grid = (-(-m // 128) * -(-n // 64),)
    matmul[grid](a, b, out, m, n, depth, (depth, 1), (n, 1), (n, 1), BM=128, BN=64, BK=32)
    np.testing.assert_allclose(out, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)
    print(f"matmul of {m} x {n} x {depth} matches NumPy")


if __name__ == "__main__":
    main()
