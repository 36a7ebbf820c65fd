"""One step of an n-body simulation: each thread adds up the pull of every body on its own."""

import math

import numpy as np

from tilekit import simt

BLOCK = 256
SOFTENING = np.float32(0.01)


@simt.jit
def kick(bodies, velocities, new_velocities, dt):
    """A row of `bodies` is a position and a mass. Their number is a multiple of `BLOCK`."""
    near = simt.shared.array((BLOCK, 4), np.float32)
    i, own = simt.grid(1), simt.threadIdx.x
    x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
    ax = ay = az = np.float32(0)
    for start in range(0, bodies.shape[0], BLOCK):
        for k in range(4):
            near[own, k] = bodies[start + own, k]
        simt.syncthreads()
        for j in range(BLOCK):
            dx, dy, dz = near[j, 0] - x, near[j, 1] - y, near[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + SOFTENING
            pull = near[j, 3] / (square * math.sqrt(square))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        simt.syncthreads()
    new_velocities[i, 0] = velocities[i, 0] + dt * ax
    new_velocities[i, 1] = velocities[i, 1] + dt * ay
    new_velocities[i, 2] = velocities[i, 2] + dt * az


def main():
    rng = np.random.default_rng(0)
    bodies, velocities = (rng.random((BLOCK, n), dtype=np.float32) for n in (4, 3))
    new_velocities = np.empty_like(velocities)
    kick[1, BLOCK](bodies, velocities, new_velocities, np.float32(0.01))

    apart = bodies[None, :, :3] - bodies[:, None, :3]
    pulls = bodies[:, 3] / ((apart**2).sum(-1) + SOFTENING) ** 1.5
    expected = velocities + 0.01 * (pulls[..., None] * apart).sum(1)
    np.testing.assert_allclose(new_velocities, expected, atol=1e-4)
    print(f"the velocities of {BLOCK} bodies match NumPy")


if __name__ == "__main__":
    main()
