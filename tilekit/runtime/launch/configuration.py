"""The shape of a launch: its grid and, in the thread language, its blocks."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from tilekit.arch import BLOCK_LIMITS, GRID_LIMITS, MOST_THREADS
from tilekit.programs.program import Program
from tilekit.usage_errors import UsageTypeError, UsageValueError

Dim3 = tuple[int, int, int]

_TILE_GRID_LIMITS = (2**24 - 1, 65535, 65535)  # The same limits as cuTile's.
MOST_BLOCKS = 2**31 - 1  # CUDA's limit on a grid's x axis.


class Configuration(NamedTuple):
    """A launch's geometry. Only the thread language chooses `threads` and `shared_bytes`."""

    grid: Dim3
    threads: Dim3 | None = None
    shared_bytes: int = 0  # Dynamic shared memory, which follows the kernel's own.
    dependent: bool = False  # Whether the launch may begin before the one before it has ended.
    fitted: bool = False  # Whether the grid counts threads, and the block is yet to be chosen.
    grid_limits: Dim3 = GRID_LIMITS

    @staticmethod
    def parse(
        grid: Any,
        dependent: Any = False,
        threads: Any = None,
        shared_bytes: Any = 0,
        fitted: bool = False,
        long_grid: bool = False,
    ) -> Configuration:
        if threads is None:
            limits = GRID_LIMITS if long_grid else _TILE_GRID_LIMITS
            grid = _dim3("grid", grid, limits)
            return Configuration(grid, dependent=bool(dependent), grid_limits=limits)
        block = _dim3("block", threads, BLOCK_LIMITS)
        if not 1 <= math.prod(block) <= MOST_THREADS:
            message = f"a block must have 1 to {MOST_THREADS} threads, not {math.prod(block)}"
            raise UsageValueError(message)
        if not hasattr(shared_bytes, "__index__") or shared_bytes < 0:
            raise UsageValueError(f"{shared_bytes!r} is not a number of bytes of shared memory")
        grid = (grid, 1, 1) if fitted else _dim3("grid", grid, GRID_LIMITS)
        return Configuration(grid, block, operator.index(shared_bytes), bool(dependent), fitted)

    def in_blocks_of(self, threads: int) -> Configuration:
        """Turn a `fitted` launch, whose grid counts threads, into blocks of `threads`."""
        blocks = -(-self.grid[0] // threads)
        return Configuration.parse(blocks, self.dependent, threads, self.shared_bytes)

    def block_for(self, program: Program) -> Dim3:
        if self.threads is None and not program.threads:
            message = f"{program.symbol} is a thread kernel, and needs the size of its blocks"
            raise UsageTypeError(message, hint="launch it as kernel[blocks, threads](...)")
        return self.threads or (program.threads, 1, 1)

    def shared_bytes_for(self, program: Program, limit: int) -> int:
        if (total := program.shared_bytes + self.shared_bytes) > limit:
            message = (
                f"the launch needs {total} bytes of shared memory, but a block may use {limit}"
            )
            raise UsageValueError(message)
        return total

    def check_resident(self, resident_blocks: int) -> None:
        """Refuse a cooperative launch whose blocks cannot all run at once."""
        if (blocks := math.prod(self.grid)) > resident_blocks:
            raise UsageValueError(
                f"the kernel uses its grid as a group, so all {blocks} blocks must run at once, "
                f"but the device holds only {resident_blocks} of them",
                hint="launch fewer blocks, and let each thread loop over its share of the work",
            )

    def spread_grid(self, cluster: int) -> Dim3:
        """The grid that has a cluster for each block of this one."""
        x, y, z = self.grid
        if x * cluster > MOST_BLOCKS:
            message = f"axis 0 of the grid is {x}, but each block is spread over {cluster}"
            raise UsageValueError(message, hint="split the work over several launches")
        return x * cluster, y, z

    def persistent_grid(self, cluster: int, resident_clusters: int, is_even: bool) -> Dim3:
        """The row of blocks over which a persistent kernel spreads this grid.

        If it `is_even`, it has the fewest clusters that need no more rounds than all would.
        """
        blocks = math.prod(self.grid)
        if blocks > MOST_BLOCKS:
            message = f"the grid {self.grid} has {blocks} blocks, and the limit is {MOST_BLOCKS}"
            raise UsageValueError(message, hint="split the work over several launches")
        shares, most = -(-blocks // cluster), max(resident_clusters, 1)
        rounds = -(-shares // most)
        return cluster * (-(-shares // rounds) if is_even else min(shares, most)), 1, 1


def _dim3(what: str, given: Any, limits: Dim3) -> Dim3:
    listed = given.tolist() if isinstance(given, np.ndarray) else given
    extents = listed if isinstance(listed, tuple | list) else (listed,)
    try:
        x, y, z, *rest = *map(operator.index, extents), 1, 1, 1
    except TypeError:
        message = f"the {what} must be an integer or a tuple of integers, not {given!r}"
        raise UsageTypeError(message, hint="cdiv(n, size) rounds a quotient up") from None
    if len(rest) > 3:
        raise UsageValueError(f"the {what} {given!r} has more than three axes")
    for axis, (extent, limit) in enumerate(zip((x, y, z), limits)):
        if not 0 <= extent <= limit:
            message = f"axis {axis} of the {what} is {extent}, but must be from 0 to {limit}"
            raise UsageValueError(message)
    return x, y, z
