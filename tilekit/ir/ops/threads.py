"""Ops of the thread language for a thread's indices, for barriers and for warp collectives.

`members` is a uint32 mask of the lanes of the warp that take part.
"""

from __future__ import annotations

from tilekit.ir.core import Op, Value, op
from tilekit.ir.modes import ExactFunction, Scope, ShuffleMode, ThreadRegister
from tilekit.ir.ops.control import For
from tilekit.ir.types import TileType, bool_, int32, uint32


@op("special_register", pure=True)
class SpecialRegister(Op):
    """PTX's `tid` or `ntid` along an axis, or `laneid`."""

    register: ThreadRegister
    axis: int = 0

    def result_types(self) -> list[TileType]:
        return [TileType(int32)]


@op("exact_binary", pure=True)
class ExactBinary(Op):
    """The `add`, `sub` or `mul` of signed integers, which a pass has shown not to overflow."""

    function: ExactFunction
    x: Value
    y: Value

    def result_types(self) -> list[TileType]:
        self.require(self.x.type == self.y.type and self.x.dtype.is_signed, "one signed type")
        return [self.x.type]


@op("rising_for", removable=True)
class RisingFor(For):
    """A `For` whose step is positive, and whose index does not overflow when it passes `stop`.

    `signed` says whether that holds for the index as a signed or as an unsigned integer.
    """

    signed: bool = True
    unrolled: bool = False


@op("sync_block")
class SyncBlock(Op):
    """Wait for every thread of the block that has not exited."""


@op("join_grid")
class JoinGrid(Op):
    """Do nothing, but make the launch cooperative: all blocks of its grid then run at once."""


@op("sync_grid")
class SyncGrid(JoinGrid):
    """Wait for every block of the grid. The first thread of each must not have exited."""


@op("count_in_block")
class CountInBlock(Op):
    """A `SyncBlock` that gives the number of threads in which `predicate` holds."""

    predicate: Value

    def result_types(self) -> list[TileType]:
        self.require(self.predicate.dtype is bool_, "a bool")
        return [TileType(int32)]


@op("sync_warp")
class SyncWarp(Op):
    """Wait until all the lanes in `members` have arrived."""

    members: Value


@op("fence")
class Fence(Op):
    """Order this thread's earlier accesses before its later ones, as all of `scope` sees them."""

    scope: Scope


@op("shuffle")
class Shuffle(Op):
    """`shfl.sync`: the `x` of another lane, which `mode` derives from the int32 `lane`."""

    mode: ShuffleMode
    members: Value
    x: Value
    lane: Value

    def result_types(self) -> list[TileType]:
        return [self.x.type]


@op("ballot")
class Ballot(Op):
    """The mask of the members in which `predicate` holds."""

    members: Value
    predicate: Value

    def result_types(self) -> list[TileType]:
        self.require(self.predicate.dtype is bool_, "a bool")
        return [TileType(uint32)]


@op("match")
class Match(Op):
    """The mask of the members whose `word` equals this lane's."""

    members: Value
    word: Value

    def result_types(self) -> list[TileType]:
        self.require(self.word.dtype is uint32, "a uint32")
        return [TileType(uint32)]


@op("active_lanes", removable=True)
class ActiveLanes(Op):
    """The mask of the lanes that happen to run this op together."""

    def result_types(self) -> list[TileType]:
        return [TileType(uint32)]


@op("sleep")
class Sleep(Op):
    """Suspend the thread for about `nanoseconds`, a uint32."""

    nanoseconds: Value
