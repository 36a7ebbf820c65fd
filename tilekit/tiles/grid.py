"""A block's place in the grid, the order between grids, and promises to the compiler."""

from __future__ import annotations

from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.arithmetic import Assume, constant_of
from tilekit.ir.ops.control import AwaitPriorGrid, BlockCount, BlockId, LaunchDependents
from tilekit.language.arguments import constant_int, describe
from tilekit.language.operands import typed
from tilekit.language.tile import Scalar, Tile


def _grid_axis(axis: object) -> int:
    number = constant_int(axis, "`axis`")
    if number not in (0, 1, 2):
        raise TileTypeError(f"`axis` is {number}, but a grid's axes are 0, 1 and 2")
    return number


@builtin
def bid(axis: int) -> Tile:
    """This block's int32 index along axis 0, 1 or 2 of the grid."""
    return Tile(current().emit(BlockId(_grid_axis(axis))))


@builtin
def num_blocks(axis: int) -> Tile:
    """The number of blocks along axis 0, 1 or 2 of the grid, as an int32."""
    return Tile(current().emit(BlockCount(_grid_axis(axis))))


@builtin
def grid_dependency_control_wait() -> None:
    """In a dependent launch, wait until the kernel before has finished and its writes show."""
    current().add(AwaitPriorGrid())


@builtin
def grid_dependency_control_launch_dependents() -> None:
    """Let a dependent launch start early. It must still wait before it reads this one's writes."""
    current().add(LaunchDependents())


@builtin
def assume_divisible_by(x: Scalar, divisor: int) -> Any:
    """The integer scalar `x`, with a promise that lets accesses based on it be wider.

    If `x` is not a multiple of `divisor`, the kernel's behaviour is undefined.
    """
    value, factor = typed(x), constant_int(divisor, "`divisor`")
    if value.shape or not value.dtype.is_integer:
        raise TileTypeError(f"assume_divisible_by() takes an integer scalar, not {describe(x)}")
    if factor < 1:
        raise TileTypeError(f"`divisor` must be positive, not {factor}")
    known = constant_of(value)
    if known is None:
        power_of_two = factor & -factor  # Only this part of the divisor can widen an access.
        return Tile(current().emit(Assume(value, power_of_two)))
    if known % factor:
        raise TileTypeError(f"{known} is not divisible by {factor}")
    return x
