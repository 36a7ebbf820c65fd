"""Issues a thread's loads together, so that it waits for memory once.

A kernel often loads a tile just where it is needed, after a reduction or a store, and ptxas moves a
load past neither. To save a few registers, ptxas will even put off loads that the kernel had
together until it has worked on the first.
"""

from __future__ import annotations

from tilekit.arch import REGISTER_FILE
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.control import If, Yield
from tilekit.ir.ops.hardware import LoadsIssued
from tilekit.ir.ops.memory import Scatter, Store, TileRead
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.rewriting import all_regions
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.load_ahead import registers_per_thread

# For all of a kernel's loads. With more in flight, fewer blocks would be resident.
_MOST_REGISTERS = 32
_SHARE_OF_REGISTERS = 5  # Two blocks must fit, and each needs more for its work than for its loads.


@kernel_pass(needs={Stage.VECTORS}, before={Stage.LAYOUTS})
def group_loads(kernel: Kernel, threads: int) -> None:
    """Outside loops, move each load up to the one before it, where that is safe."""
    aliasing = Aliasing(kernel)
    regions = [each for each in all_regions(kernel.body) if not aliasing.flow.loops(each.ops[-1])]
    loads = (
        op for each in regions for op in each.ops if isinstance(op, TileRead) and op.accesses()
    )
    room = min(_MOST_REGISTERS, REGISTER_FILE // kernel.threads // _SHARE_OF_REGISTERS)
    if sum(max(1, registers_per_thread(load.result, threads)) for load in loads) > room:
        return
    for region in regions:
        ops, group = list[Op](), _Group(aliasing, threads)
        for op in region.ops:
            if not group.take(op):
                ops += group.ops()
                group = _Group(aliasing, threads)
                ops += [] if group.take(op) else [op]
        region.ops = ops + group.ops()


class _Group:
    """A run of ops that starts with a load. The `early` ones will run before the `late` ones."""

    def __init__(self, aliasing: Aliasing, threads: int):
        self.aliasing, self.threads = aliasing, threads
        self.early, self.late = list[Op](), list[Op]()
        self.unavailable = set[Value]()  # What cannot be computed ahead of the `late` ops.
        self.written = list[Value]()
        self.instructions = 0  # That a thread needs for the loads.

    def take(self, op: Op) -> bool:
        """Add the next op, unless the run must end before it."""
        if op.terminator or not all(map(_can_be_passed, op.walk())):
            return False
        if isinstance(op, TileRead):
            return self._take_load(op)
        if not self.early:
            return False
        self.late.append(op)
        self.written += [a.memory for inner in op.walk() for a in inner.accesses() if a.writes]
        if not op.pure or op.regions or not self.unavailable.isdisjoint(op.operands):
            self.unavailable.update(op.results)
        return True

    def _take_load(self, load: TileRead) -> bool:
        if not self.unavailable.isdisjoint(load.operands):
            return False
        read = [access.memory for access in load.accesses()]
        if any(self.aliasing.may_overlap(x, y) for x in read for y in self.written):
            return False
        wanted = set(load.operands)
        for op in reversed(self.late):
            if not wanted.isdisjoint(op.results):
                wanted.update(op.operands)
        self.early += [*(op for op in self.late if not wanted.isdisjoint(op.results)), load]
        self.late = [op for op in self.late if wanted.isdisjoint(op.results)]
        self.unavailable.add(load.result)
        self.instructions += max(1, load.result.type.size // self.threads >> len(load.vector))
        return True

    def ops(self) -> list[Op]:
        return [*self.early, *[LoadsIssued()] * (self.instructions > 1), *self.late]


def _can_be_passed(op: Op) -> bool:
    """Whether a load may run before `op`, if that writes nothing which the load reads."""
    is_plain = isinstance(op, TileRead | Store | Scatter | If | Yield) and not op.is_ordered
    return op.pure and not op.foreign or is_plain
