"""Cooperative groups, of which the whole grid is the only one."""

from __future__ import annotations

from tilekit.frontend.staging import current
from tilekit.ir.ops.threads import JoinGrid, SyncGrid
from tilekit.simt.numbers.scalars import thread_builtin


class GridGroup:
    """All the threads of a launch."""

    def __repr__(self) -> str:
        return "<the grid group>"

    @thread_builtin
    def sync(self) -> None:
        """Wait for every block of the grid, and see what it wrote."""
        current().add(SyncGrid())


_GRID = GridGroup()


@thread_builtin
def this_grid() -> GridGroup:
    """The grid as a group. All of its blocks then run at once, so there cannot be too many."""
    current().add(JoinGrid())
    return _GRID
