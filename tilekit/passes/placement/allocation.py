"""Gives each buffer its place in the block's one allocation of shared memory."""

from __future__ import annotations

from tilekit.ir.core import Kernel
from tilekit.ir.ops.hardware import Allocate
from tilekit.passes.analysis.rewriting import Structure
from tilekit.passes.contracts import Stage, kernel_pass

# Reusing memory costs a barrier, so the first few small buffers each keep their own.
_SMALL_BYTES = 256
_MOST_UNSHARED = 8


@kernel_pass(needs={Stage.EXCHANGES}, gives={Stage.OFFSETS})
def allocate_shared(kernel: Kernel) -> None:
    """Give each buffer its offset, and the kernel its size of shared memory."""
    kernel.shared_bytes = assign_offsets(kernel)


def assign_offsets(kernel: Kernel) -> int:
    """Place the largest buffers first, each as low as it fits. Gives the bytes needed."""
    lifetimes = _lifetimes(kernel)
    rivals = _alive_together(lifetimes)
    placed: dict[Allocate, tuple[int, int]] = {}
    for buffer in sorted(lifetimes, key=lambda each: (each.alignment, each.size), reverse=True):
        offset = 0
        for start, stop in sorted(placed[rival] for rival in rivals[buffer] if rival in placed):
            if offset < stop and start < offset + buffer.size:
                offset = stop + -stop % buffer.alignment
        buffer.offset = offset
        placed[buffer] = offset, offset + buffer.size
    return max((stop for _, stop in placed.values()), default=0)


def _lifetimes(kernel: Kernel) -> dict[Allocate, range]:
    """The positions, in program order, of the ops during which each buffer needs its bytes."""
    structure = Structure(kernel.body)
    position = {op: n for n, op in enumerate(structure.parent)}
    buffers = kernel.body.find(Allocate)
    unshared = [buffer for buffer in buffers if buffer.size <= _SMALL_BYTES][:_MOST_UNSHARED]

    def lifetime(buffer: Allocate) -> range:
        if buffer in unshared:
            return range(len(position))
        region = structure.region[buffer]
        # A use inside a loop may run again, so the buffer lives to the end of the outermost op
        # that contains the use.
        holders = (structure.within(region, user) for user in structure.users[buffer.result])
        last = max(filter(None, holders), key=position.__getitem__, default=buffer)
        while last.regions:
            last = last.regions[-1].ops[-1]
        return range(position[buffer], position[last] + 1)

    return {buffer: lifetime(buffer) for buffer in buffers}


def _alive_together(lifetimes: dict[Allocate, range]) -> dict[Allocate, list[Allocate]]:
    """For each buffer, those whose lifetimes overlap its own."""
    rivals: dict[Allocate, list[Allocate]] = {}
    alive: list[Allocate] = []
    for buffer, life in sorted(lifetimes.items(), key=lambda entry: entry[1].start):
        alive = [other for other in alive if life.start < lifetimes[other].stop]
        rivals[buffer] = list(alive)
        for other in alive:
            rivals[other].append(buffer)
        alive.append(buffer)
    return rivals
