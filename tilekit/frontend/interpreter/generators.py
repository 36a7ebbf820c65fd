"""Frames of generator functions: those that give items, and those that manage a `with`."""

from __future__ import annotations

from tilekit.errors import Location, TileTypeError
from tilekit.frontend.bytecode.blocks import BasicBlock
from tilekit.frontend.interpreter.frame import Frame
from tilekit.frontend.values.context import Context
from tilekit.frontend.values.objects import Cell, Closure, Conflict, State


class CollectingFrame(Frame):
    """Runs a generator to its end, and returns the tuple of what it yielded."""

    def __init__(self, trace: Context, function: Closure, state: State, caller: Location | None):
        super().__init__(trace, function, state, caller)
        # Kept in a cell, so that where paths meet the items merge as a variable does.
        self.yielded = Cell("the generator's items")
        state.variables[self.yielded] = ()

    def items(self) -> tuple[object, ...]:
        items: tuple[object, ...] | Conflict = self.state.variables[self.yielded]
        if isinstance(items, Conflict):
            raise TileTypeError(
                "the number and types of a generator's items must be known at compile time",
                hint="a comprehension's `if` needs a constant condition",
            )
        return items

    def trace_yield(self, block: BasicBlock) -> BasicBlock | None:
        self.state.variables[self.yielded] = (*self.items(), self.pop())
        self.push(None)
        return self.go_to(block)

    def trace_return(self, value: object) -> None:
        items = self.items()
        del self.state.variables[self.yielded]
        super().trace_return(items)


class EnteringFrame(Frame):
    """Runs a `@contextmanager` function up to its `yield`."""

    resume_at: BasicBlock | None = None

    def trace_yield(self, block: BasicBlock) -> BasicBlock | None:
        (following,) = block.successors
        if self.structure.enclosing[block] or self.resume_at not in (None, following):
            raise TileTypeError(
                "a context manager must reach one `yield`, outside loops and run-time branches"
            )
        self.resume_at = following
        self.state.keep_live(following.live)
        self.end.exit(self.state)
        return None

    def trace_return(self, value: object) -> None:
        raise TileTypeError(
            f"the context manager {self.function.__name__}() can end without reaching a `yield`"
        )


class ExitingFrame(Frame):
    """Runs the rest of a `@contextmanager` function."""

    def trace_yield(self, block: BasicBlock) -> BasicBlock | None:
        raise TileTypeError(f"the context manager {self.function.__name__}() yields twice")
