"""Apply functions of numbers to whole arrays, without writing a kernel."""

import math

import numpy as np

from tilekit import simt


@simt.vectorize(["float32(float32, float32)"], target="cuda")
def length(x, y):
    return math.sqrt(x * x + y * y)


@simt.reduce
def total(a, b):
    return a + b


def main():
    x, y = np.random.default_rng(0).random((2, 1000), dtype=np.float32)
    lengths = length(simt.to_device(x), y)  # The result stays on the device.
    np.testing.assert_allclose(total(lengths), np.hypot(x, y).sum(), rtol=1e-5)
    print(f"the total length of {x.size} vectors matches NumPy")


if __name__ == "__main__":
    main()
