"""Estimate pi from random points, with a generator for each thread."""

import numpy as np

from tilekit import simt
from tilekit.simt.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32


@simt.jit
def estimate_pi(states, points, estimates):
    thread = simt.grid(1)
    inside = 0
    for _ in range(points):
        x = xoroshiro128p_uniform_float32(states, thread)
        y = xoroshiro128p_uniform_float32(states, thread)
        if x * x + y * y <= 1:
            inside += 1
    estimates[thread] = 4 * inside / points


def main():
    states, estimates = create_xoroshiro128p_states(256, seed=1), np.empty(256, np.float32)
    estimate_pi[2, 128](states, 1000, estimates)
    np.testing.assert_allclose(estimates.mean(), np.pi, rtol=0.01)
    print(f"the estimate {estimates.mean():.3f} matches pi")


if __name__ == "__main__":
    main()
