"""Inputs and right answers for the thread-language examples."""

import math

import torch
from torch import Tensor

from benchmarks.device import DEVICE
from benchmarks.problems import Problem

_BINS = 256
_TOLERANCE = 1e-4
_SOFTENING = 0.01
_OPERATIONS_PER_PAIR, _OPERATIONS_PER_STEP = 20, 10


def histogram(length: int) -> Problem:
    values = torch.randint(_BINS, (length,), dtype=torch.uint8, device=DEVICE)
    counts = torch.empty(_BINS, dtype=torch.int32, device=DEVICE)
    return Problem((values,), counts, lambda: values.bincount(minlength=_BINS).float(), length, 0)


def total(length: int) -> Problem:
    x, out = torch.rand(length, device=DEVICE), torch.empty(1, device=DEVICE)
    return Problem((x,), out, lambda: x.sum(0, keepdim=True), x.nbytes, _TOLERANCE)


def stencil(rows: int, columns: int) -> Problem:
    old = torch.rand(rows, columns, device=DEVICE)

    def reference() -> Tensor:
        new = old.clone()
        neighbours = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        new[1:-1, 1:-1] = 0.5 * old[1:-1, 1:-1] + 0.125 * neighbours
        return new

    return Problem((old,), torch.empty_like(old), reference, 2 * old.nbytes, _TOLERANCE)


def matmul(extent: int) -> Problem:
    a, b, out = (torch.randn(extent, extent, device=DEVICE) for _ in range(3))
    return Problem((a, b), out, lambda: a @ b, 2 * extent**3, _TOLERANCE)


def nbody(count: int) -> Problem:
    bodies, velocities = (torch.rand(count, n, device=DEVICE) for n in (4, 3))
    dt = 1 / count

    def pull_on(some: Tensor) -> Tensor:
        apart = bodies[None, :, :3] - some[:, None, :3]
        pulls = bodies[:, 3] / ((apart**2).sum(-1) + _SOFTENING) ** 1.5
        return (pulls[..., None] * apart).sum(1)

    def reference() -> Tensor:
        return velocities + dt * torch.cat([pull_on(some) for some in bodies.split(256)])

    work = _OPERATIONS_PER_PAIR * count**2
    return Problem((bodies, velocities, dt), torch.empty_like(velocities), reference, work, 1e-3)


def mandelbrot(extent: int, limit: int) -> Problem:
    corner, pitch = -2 - 1.5j, 3 / extent
    steps = pitch * torch.arange(extent, dtype=torch.float64, device=DEVICE)
    c = corner + torch.complex(steps[None, :], steps[:, None])
    z, times = torch.zeros_like(c), torch.zeros(c.shape, dtype=torch.int32, device=DEVICE)
    is_inside = torch.ones_like(times, dtype=torch.bool)
    for _ in range(limit):
        z = z * z + c
        is_inside &= z.abs() <= 2
        times += is_inside
    work = _OPERATIONS_PER_STEP * (times + 1).clamp(max=limit).sum().item()
    # Near the boundary, a different rounding gives a different escape time.
    return Problem(((corner, pitch, limit),), torch.empty_like(times), times.float, work, 0.05)


def monte_carlo(threads: int, points: int) -> Problem:
    out = torch.empty(threads, device=DEVICE)
    tolerance = 0.6 / math.sqrt(points)  # An estimate's standard deviation is 0.52 of this root.
    work = 2 * threads * points
    return Problem((points,), out, lambda: torch.full_like(out, math.pi), work, tolerance)


def records(count: int) -> Problem:
    particles, dt = torch.rand(count, 8, device=DEVICE), 0.5

    def reference() -> Tensor:
        position, mass, velocity, _ = particles.split([3, 1, 3, 1], dim=1)
        energy = 0.5 * mass * (velocity**2).sum(1, keepdim=True)
        return torch.cat([position + dt * velocity, mass, velocity, energy], dim=1)

    moved = torch.empty_like(particles)
    return Problem((particles, dt), moved, reference, 2 * particles.nbytes, _TOLERANCE)


def lengths(count: int) -> Problem:
    x, y, out = (torch.randn(count, device=DEVICE) for _ in range(3))
    return Problem((x, y), out, lambda: torch.hypot(x, y), 3 * x.nbytes, _TOLERANCE)
