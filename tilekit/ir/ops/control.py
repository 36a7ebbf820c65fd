"""Structured control flow, and the ops that tell a block where it is in the grid.

`Exit` is the only jump. `break` leaves a `Block` around the loop, `continue` one around the loop's
body, and `return` one around the function.
"""

from __future__ import annotations

from tilekit.ir.core import Op, Region, Value, op
from tilekit.ir.types import TileType, bool_, int32


@op("yield", terminator=True)
class Yield(Op):
    """End a region: give its op's results, or the values that a loop carries onwards."""

    values: tuple[Value, ...] = ()


@op("exit", terminator=True)
class Exit(Op):
    """Leave the innermost enclosing `Block` that has this label, giving its results."""

    jumps = True

    label: int
    values: tuple[Value, ...] = ()


@op("unreachable", terminator=True)
class Unreachable(Op):
    """End a region whose last op never finishes, such as an `If` that exits from both arms."""


class ControlFlow(Op):
    """An op that decides whether, or how often, its regions run."""

    @property
    def merged(self) -> list[Value]:
        """The values that take what its terminators give."""
        return list(self.results)


class AnyLoop(ControlFlow):
    """Repeats `body`. The carried values start as `initial`, and are then what `body` yields."""

    jumps = True

    initial: tuple[Value, ...]
    body: Region

    @property
    def carried(self) -> list[Value]:
        return self.body.arguments

    @property
    def merged(self) -> list[Value]:
        return self.carried


@op("block", removable=True)
class Block(ControlFlow):
    """Run `body` once, until it yields or something in it exits to `label`."""

    label: int
    body: Region
    types: tuple[TileType, ...] = ()

    def result_types(self) -> tuple[TileType, ...]:
        return self.types


@op("if", removable=True)
class If(ControlFlow):
    """Run one of two regions."""

    condition: Value
    then: Region
    otherwise: Region
    types: tuple[TileType, ...] = ()

    def result_types(self) -> tuple[TileType, ...]:
        self.require(self.condition.type == TileType(bool_), "a scalar bool condition")
        return self.types


@op("for", removable=True)
class For(AnyLoop):
    """Loop over `range(start, stop, step)`. `body` takes the index, then the carried values."""

    start: Value
    stop: Value
    step: Value
    initial: tuple[Value, ...]
    body: Region

    def result_types(self) -> list[TileType]:
        self.require(self.start.type == self.stop.type == self.step.type, "bounds of one type")
        return [value.type for value in self.initial]

    @property
    def index(self) -> Value:
        return self.body.arguments[0]

    @property
    def carried(self) -> list[Value]:
        return self.body.arguments[1:]


@op("loop", removable=True)
class Loop(AnyLoop):
    """Repeat `body`, which takes the carried values, until it exits to an enclosing `Block`."""

    initial: tuple[Value, ...]
    body: Region


@op("block_id", pure=True)
class BlockId(Op):
    """This block's index along an axis of the grid."""

    axis: int

    def result_types(self) -> list[TileType]:
        return [TileType(int32)]


@op("block_count", pure=True)
class BlockCount(Op):
    """The grid's extent along an axis."""

    axis: int

    def result_types(self) -> list[TileType]:
        return [TileType(int32)]


@op("await_prior_grid")
class AwaitPriorGrid(Op):
    """Wait until the grid that this launch depends on has finished and its writes are visible."""


@op("launch_dependents")
class LaunchDependents(Op):
    """Let a dependent launch begin."""
