"""The only calls that are not inlined: those of a function that calls itself at run time."""

from __future__ import annotations

from tilekit.ir.core import Op, Region, Value, op
from tilekit.ir.types import TileType


class RecursiveCall(Op):
    """Runs the body of the `Recursive` op that has this label, on `arguments`."""

    label: int
    arguments: tuple[Value, ...]
    types: tuple[TileType, ...]

    def result_types(self) -> tuple[TileType, ...]:
        return self.types


@op("recursive")
class Recursive(RecursiveCall):
    """The outermost call. `body` takes the arguments and yields the results.

    It may use values from outside. An `Exit` to a block outside must end the kernel.
    """

    label: int
    arguments: tuple[Value, ...]
    body: Region
    types: tuple[TileType, ...] = ()


@op("recurse")
class Recurse(RecursiveCall):
    """A call from inside the body."""

    label: int
    arguments: tuple[Value, ...]
    types: tuple[TileType, ...] = ()
