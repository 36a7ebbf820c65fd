"""Move particles that are the records of a structured array."""

import numpy as np

from tilekit import simt

PARTICLE = np.dtype(
    [("position", "f4", 3), ("mass", "f4"), ("velocity", "f4", 3), ("energy", "f4")], align=True
)


@simt.jit
def drift(particles, moved, dt):
    i = simt.grid(1)
    if i < particles.size:
        old, new = particles[i], moved[i]
        square = np.float32(0)
        for k in range(3):
            new.position[k] = old.position[k] + dt * old.velocity[k]
            new.velocity[k] = old.velocity[k]
            square += old.velocity[k] * old.velocity[k]
        new.mass = old.mass
        new.energy = np.float32(0.5) * old.mass * square


def main():
    particles = np.random.default_rng(0).random(8 * 100, dtype=np.float32).view(PARTICLE)
    moved = np.empty_like(particles)
    drift[1, 128](particles, moved, np.float32(0.5))

    expected = particles.copy()
    expected["position"] += 0.5 * particles["velocity"]
    expected["energy"] = 0.5 * particles["mass"] * (particles["velocity"] ** 2).sum(1)
    np.testing.assert_allclose(moved.view(np.float32), expected.view(np.float32), rtol=1e-5)
    print(f"{particles.size} particles match NumPy")


if __name__ == "__main__":
    main()
