"""One step of heat diffusion: a five-point stencil, with a thread for each cell."""

import numpy as np

from tilekit import simt


@simt.jit
def diffuse(old, new):
    j, i = simt.grid(2)
    rows, columns = old.shape
    if 0 < i < rows - 1 and 0 < j < columns - 1:
        neighbours = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
        # A plain 0.5 is a float64, and would make the sum one.
        new[i, j] = np.float32(0.5) * old[i, j] + np.float32(0.125) * neighbours
    elif i < rows and j < columns:
        new[i, j] = old[i, j]


def main():
    old = np.random.default_rng(0).random((50, 70), dtype=np.float32)
    new = np.full_like(old, np.nan)
    diffuse[(3, 7), (32, 8)](old, new)

    expected = old.copy()
    neighbours = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    expected[1:-1, 1:-1] = 0.5 * old[1:-1, 1:-1] + 0.125 * neighbours
    np.testing.assert_allclose(new, expected, rtol=1e-6)
    print("the stencil on 50 x 70 cells matches NumPy")


if __name__ == "__main__":
    main()
