"""The stack machine. It moves values about, and leaves every operation on them to `perform`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import CellType, CodeType
from typing import Any

from tilekit.errors import Location, TileSyntaxError, TileValueError
from tilekit.frontend.bytecode.decoding import slot_names
from tilekit.frontend.bytecode.instructions import (
    NULL,
    UNBOUND,
    Application,
    CallShape,
    Formatting,
    Instruction,
    Unpacking,
)
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.context import Context
from tilekit.frontend.values.objects import Cell, Closure, Conflict, Key, State
from tilekit.frontend.values.optionals import unwrapped

# The flags of MAKE_FUNCTION, in the order in which their values leave the stack.
_CELLS, _LAZY_ANNOTATIONS, _ANNOTATIONS, _KEYWORD_DEFAULTS, _DEFAULTS = 8, 16, 4, 2, 1


class Machine(ABC):
    """Runs one function's instructions. Each opcode has a method of its name."""

    def __init__(self, trace: Context, function: Closure, state: State, caller: Location | None):
        self.trace, self.function, self.state, self.caller = trace, function, state, caller
        self.names = slot_names(function.code)
        # The source text of stack entries, such as "x.shape", for error messages.
        self.spellings: dict[int, tuple[str, object]] = {}
        # Variables with no value yet, which an earlier iteration of an open loop may assign. A path
        # that reads one ends there, until the loop has learned its type from the other paths.
        self.assigned_in_loops: frozenset[int] = frozenset()
        self.early_reads: list[tuple[int, Location | None]] = []
        self.ever_assigned: set[int] = set()  # The variables that any path so far has assigned.

    @abstractmethod
    def perform(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def format(self, how: Formatting) -> None: ...

    @abstractmethod
    def define(self, function: Closure) -> object:
        """The value of a `def` or `lambda`."""

    def step(self, instruction: Instruction) -> None:
        self.locate(instruction)
        getattr(self, instruction.opcode)(instruction.argument)

    def locate(self, instruction: Instruction) -> None:
        line, end_line, column, end_column = instruction.span
        if line is not None:
            file, name = self.function.code.co_filename, self.function.code.co_name
            self.trace.location = Location(
                file, name, line, end_line, column, end_column, self.caller
            )

    def name_of(self, key: Key) -> str:
        return key.name if isinstance(key, Cell) else self.names[key]

    def refuse(self, construct: str) -> TileSyntaxError:
        return TileSyntaxError(f"kernels cannot use {construct}")

    # The stack

    def push(self, value: object) -> None:
        self.state.stack.append(value)

    def pop(self, _: None = None) -> Any:
        return self.state.stack.pop()

    def pop_many(self, count: int) -> list[Any]:
        start = len(self.state.stack) - count
        values = self.state.stack[start:]
        del self.state.stack[start:]
        return values

    def nothing(self, _: None) -> None:  # noqa: B027
        """Do nothing. This is the body of an empty endless loop, such as `while True: pass`."""

    def constant(self, value: object) -> None:
        self.push(value)

    def copy(self, depth: int) -> None:
        self.push(self.state.stack[-depth])

    def swap(self, depth: int) -> None:
        stack = self.state.stack
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    # Variables

    def push_variable(self, name: str, value: object) -> None:
        if value is UNBOUND:
            raise TileSyntaxError(f"undefined variable `{name}`")
        if isinstance(value, Conflict):
            raise value.error()
        self.spellings[len(self.state.stack)] = name, value
        self.push(value)

    def spelling(self, position: int, value: object) -> str | None:
        name, spelled = self.spellings.get(position, (None, UNBOUND))
        return name if spelled is value else None

    def load(self, slot: int) -> None:
        self.push_variable(self.names[slot], self.state.variables.get(slot, UNBOUND))

    def store(self, slot: int) -> None:
        self.state.variables[slot] = self._pop_for(slot)

    def _pop_for(self, slot: int) -> object:
        if isinstance(value := self.pop(), Staged):
            value.assigned_to(self.names[slot])
        line = self.trace.location.line if self.trace.location else 0
        return self.trace.language.assigned(value, self.names[slot], self.function.code, line)

    def delete(self, slot: int) -> None:
        self.state.variables.pop(slot, None)

    def set_aside(self, slot: int) -> None:
        """Keep a variable on the stack while a comprehension uses its slot."""
        self.push(self.state.variables.pop(slot, UNBOUND))

    def make_cell(self, slot: int) -> None:
        cell, variables = Cell(self.names[slot]), self.state.variables
        variables[cell] = variables.get(slot, UNBOUND)
        variables[slot] = cell

    def cell_contents(self, cell: Cell | CellType) -> object:
        if isinstance(cell, Cell):
            return self.state.variables.get(cell, cell.contents)
        return self.trace.dependencies.read_cell(cell)

    def load_cell(self, slot: int) -> None:
        self.push_variable(self.names[slot], self.cell_contents(self.state.variables[slot]))

    def store_cell(self, slot: int) -> None:
        if slot >= len(self.names) - len(self.function.cells):
            raise TileSyntaxError(
                f"a nested function or generator cannot assign to the outer `{self.names[slot]}`",
                hint="return the new value instead",
            )
        self.state.variables[self.state.variables[slot]] = self._pop_for(slot)

    def load_global(self, name: str) -> None:
        self.push_variable(name, self.trace.dependencies.read_global(self.function.origin, name))

    # Operations

    def attribute(self, name: str) -> None:
        owner = self.pop()
        value = self.perform(getattr, (owner, name), {})
        if spelling := self.spelling(position := len(self.state.stack), owner):
            self.spellings[position] = f"{spelling}.{name}", value
        self.push(value)

    def apply(self, what: Application) -> None:
        value = self.perform(what.function, self.pop_many(what.operands), {})
        self.spellings.pop(len(self.state.stack), None)
        self.push(value)

    def collect(self, what: Application) -> None:
        operands = self.pop_many(what.operands)
        self.perform(what.function, (self.state.stack[-what.depth], *operands), {})

    def unpack(self, targets: Unpacking) -> None:
        source, needed = unwrapped(self.pop()), targets.before + (targets.after or 0)
        if isinstance(source, Staged) and targets.after is None:
            source = source.unpack(needed)
        items = list(self.perform(tuple, [source], {}))
        if len(items) < needed or len(items) > needed and targets.after is None:
            raise TileValueError(f"cannot unpack {len(items)} values into {needed} variables")
        if targets.after is not None:
            starred = slice(targets.before, len(items) - targets.after)
            items[starred] = [items[starred]]
        self.state.stack += reversed(items)

    def make_function(self, flags: int) -> None:
        code: CodeType = self.pop()
        order = _CELLS, _LAZY_ANNOTATIONS, _ANNOTATIONS, _KEYWORD_DEFAULTS, _DEFAULTS
        given = {flag: self.pop() for flag in order if flags & flag}
        cells, defaults = given.get(_CELLS, ()), given.get(_DEFAULTS, ())
        keyword_defaults = given.get(_KEYWORD_DEFAULTS, {})
        function = Closure(code, self.function.origin, cells, defaults, keyword_defaults)
        self.push(self.define(function))

    def pop_call(self, shape: CallShape) -> tuple[Any, list[Any], dict[str, Any]]:
        keywords = dict(zip(shape.keywords, self.pop_many(len(shape.keywords))))
        entries = self.pop_many(shape.arguments - len(keywords) + 2)
        function, *args = (entry for entry in entries if entry is not NULL)
        return function, args, keywords

    def call(self, shape: CallShape) -> None:
        function, args, keywords = self.pop_call(shape)
        self.push(self.perform(function, args, keywords))

    def call_unpacked(self, _: None) -> None:
        args, keywords = self.pop_many(2)
        function = self.pop_call(CallShape(0))[0]
        args = self.perform(tuple, [args], {})
        self.push(self.perform(function, args, {} if keywords is NULL else keywords))
