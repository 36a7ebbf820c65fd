"""Inserts the barriers that make a block see its own memory accesses in program order.

The walk carries the accesses made since the last barrier. One that conflicts with any of them, in
shared or in global memory, gets a barrier in front of it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cache, cached_property
from typing import NamedTuple

from tilekit.ir.core import Access, Kernel, Op, Region
from tilekit.ir.ops.control import AnyLoop, Block, Exit, If
from tilekit.ir.ops.hardware import Allocate, Barrier
from tilekit.ir.ops.memory import IndexedAccess, TileAccess
from tilekit.ir.ops.rings import Copy, Roles
from tilekit.passes.analysis.aliasing import Aliasing, is_global
from tilekit.passes.analysis.coalescing import can_move, is_on_grid, moved_tile
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.contracts import Stage, kernel_pass


class _OpAccess(NamedTuple):
    op: Op
    access: Access


_Pending = frozenset[_OpAccess]
_MOST_PENDING = 64  # After this many accesses a barrier goes in anyway, to bound compile time.


@kernel_pass(needs={Stage.LAYOUTS, Stage.OFFSETS}, gives={Stage.BARRIERS})
def place_barriers(kernel: Kernel) -> None:
    _Walk(kernel).region(kernel.body, frozenset())


class _Walk:
    def __init__(self, kernel: Kernel):
        self.kernel, self.aliasing = kernel, Aliasing(kernel)
        self.flow = self.aliasing.flow
        self.exiting: defaultdict[Op, _Pending] = defaultdict(frozenset)
        # The accesses found pending in each loop so far. Finding them again on each visit would
        # double the work with each level of nesting.
        self.repeating: defaultdict[Op, _Pending] = defaultdict(frozenset)
        self._ownership = cache(self._find_ownership)

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.kernel, self.flow)

    def region(self, region: Region, pending: _Pending) -> _Pending:
        ops: list[Op] = []
        for op in region.ops:
            made = [_OpAccess(op, access) for access in op.accesses()]
            conflicts = (self._conflict(earlier, later) for later in made for earlier in pending)
            if (made and len(pending) >= _MOST_PENDING) or any(conflicts):
                ops.append(Barrier())
                ops[-1].location, pending = op.location, frozenset()
            ops.append(op)
            pending = self._after(op, pending.union(made))
        region.ops = ops
        return pending

    def _after(self, op: Op, pending: _Pending) -> _Pending:
        """Walk the op's regions, and give the accesses that are still pending after it."""
        if isinstance(op, Exit):
            self.exiting[self.flow.target[op]] |= pending
        if isinstance(op, Barrier | Exit):
            return frozenset()
        if isinstance(op, If):
            return self.region(op.then, pending) | self.region(op.otherwise, pending)
        if isinstance(op, Block):
            return self.region(op.body, pending) | self.exiting[op]
        if isinstance(op, Roles):
            return self.region(op.consumer, pending)
        if isinstance(op, AnyLoop):
            pending |= self.repeating[op]
            while not (at_end := self.region(op.body, pending)) <= pending:
                pending |= at_end
            self.repeating[op] = pending
        return pending

    def _conflict(self, earlier: _OpAccess, later: _OpAccess) -> bool:
        first, second = earlier.access, later.access
        if is_global(first) != is_global(second):
            return False
        if not is_global(first):
            return (first.writes or second.writes) and _overlap(first, second)
        # One thread acquires or releases for the whole block, so the others must be in step.
        if first.acquires or second.releases:
            return True
        if not (first.writes or second.writes):
            return False
        if not self.aliasing.may_overlap(first.memory, second.memory):
            return False
        ownership = self._ownership(earlier)
        return ownership is None or ownership != self._ownership(later)

    def _find_ownership(self, made: _OpAccess) -> Hashable:
        """A key for which thread touches which address, or None if that is not known.

        Accesses with equal keys need no barrier: one thread touches each address in both.
        """
        op = made.op
        if isinstance(op, Copy) or not isinstance(op, TileAccess | IndexedAccess):
            return None
        layout = moved_tile(op).layout
        if layout.replica_mask and not made.access.writes:
            return None
        if isinstance(op, TileAccess):
            is_fixed = is_on_grid(op, self.facts) and not can_move(op.array, self.kernel, self.flow)
            return (op.array, op.true_shape, layout) if is_fixed else None
        return None if self.flow.loops(op) else (op.base, op.offsets, moved_tile(op).dtype, layout)


def _overlap(first: Access, second: Access) -> bool:
    a, b = first.memory.producer, second.memory.producer
    if not (isinstance(a, Allocate) and isinstance(b, Allocate)):
        return False  # A ring orders the accesses to its own slots.
    assert a.offset is not None and b.offset is not None
    return a.offset < b.offset + b.size and b.offset < a.offset + a.size
