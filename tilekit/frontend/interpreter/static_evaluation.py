"""Evaluates the arguments of `static_eval` and its kin as plain Python.

The arguments are part of the kernel's bytecode. As soon as such a function is loaded, a
`StaticMachine` takes the frame's instructions over, until the one that calls it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any

from tilekit.errors import StaticException, TileError, TileStaticEvalError, TileSyntaxError
from tilekit.frontend.bytecode import syntax
from tilekit.frontend.bytecode.blocks import BasicBlock
from tilekit.frontend.bytecode.instructions import UNBOUND, Formatting, Instruction, Opcode
from tilekit.frontend.interpreter.machine import Machine
from tilekit.frontend.staging import Staged, builtin_functions, static_functions
from tilekit.frontend.values.aggregates import reveal
from tilekit.frontend.values.host_values import contents_of
from tilekit.frontend.values.objects import (
    Cell,
    Closure,
    Conflict,
    State,
    StaticKeyword,
    static_keywords,
)
from tilekit.ir.core import Op

Position = tuple[BasicBlock, int]

# These build a tuple or list without reading its items.
_DISPLAYS = (syntax.make_tuple, syntax.make_list)

_FRONT_END = "tilekit.frontend."


def called_indirectly(keyword: StaticKeyword) -> TileSyntaxError:
    return TileSyntaxError(
        f"{keyword.name}() must be called directly, as in `tk.{keyword.name}(...)`",
        hint="it acts as a keyword, so a kernel cannot keep it in a variable or pass it on",
    )


def evaluate_static_call(frame: Machine, position: Position) -> Position:
    """Finish the call of the keyword atop the stack, and give the position that follows it."""
    trace, stack = frame.trace, frame.state.stack
    keyword = static_keywords[stack[-1]]
    machine = StaticMachine(frame, State(dict(frame.state.variables), list(stack)), position)
    first_op, start = len(trace.ops), trace.location
    try:
        call = machine.run_to_call()
        if call is None:
            trace.location = start
            raise called_indirectly(keyword)
        _, args, keywords = machine.pop_call(call.argument)
        machine.locate(call)
        if keywords:
            raise TileSyntaxError(f"{keyword.name}() takes no keyword arguments")
        result = keyword.finish(*args)
    except TileError:
        raise
    except Exception as error:
        message = f"{keyword.name}() raised {type(error).__name__}: {error}"
        raise StaticException(message) from _without_our_frames(error)
    _require_no_effects(trace.ops[first_op:], keyword)
    frame.state.stack = [*stack[: len(machine.state.stack)], result]
    return machine.block, machine.index


def _without_our_frames(error: Exception) -> Exception:
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith(_FRONT_END):
        traceback = traceback.tb_next
    return error.with_traceback(traceback)


def _require_no_effects(ops: Sequence[Op], keyword: StaticKeyword) -> None:
    for op in ops:
        if not op.pure:
            raise TileStaticEvalError(f"{keyword.name}() cannot perform a run-time `{op.name}`")


class StaticMachine(Machine):
    """Runs instructions with Python's own meaning. Run-time values take part as proxies."""

    def __init__(self, frame: Machine, state: State, position: Position):
        super().__init__(frame.trace, frame.function, state, frame.caller)
        self.block, self.index = position
        self.callee = len(frame.state.stack) - 1  # Where the keyword lies on the stack.
        self.own_slots: set[int] = set()  # The variables of comprehensions.
        self.own_cells: list[CellType] = []
        self.frame = frame

    @property
    def keyword(self) -> StaticKeyword:
        return static_keywords[self.frame.state.stack[self.callee]]

    def run_to_call(self) -> Instruction | None:
        """Run up to the keyword's call. Give None if the keyword is used without a call."""
        stack, function = self.state.stack, self.state.stack[self.callee]
        while len(stack) > self.callee and stack[self.callee] is function:
            if self.index == len(self.block.instructions):
                if not self.leave_block():
                    break
                continue
            instruction = self.block.instructions[self.index]
            self.index += 1
            if instruction.opcode is Opcode.CALL:
                first_argument = len(stack) - instruction.argument.arguments
                if first_argument - 2 <= self.callee:
                    return instruction if self.callee < first_argument else None
            elif instruction.opcode is Opcode.CALL_UNPACKED and len(stack) - 4 <= self.callee:
                break
            self.step(instruction)
            if call := self.skip_arguments():
                return call
        return None

    def skip_arguments(self) -> Instruction | None:
        """If a first argument of True is complete and settles the call, pass over the others."""
        stack = self.state.stack
        if not self.keyword.stops_if_true or not self.callee < len(stack) - 1 <= self.callee + 2:
            return None
        if reveal(stack[-1]) is not True:
            return None
        first = object()
        rehearsal = _Rehearsal(
            self.frame, State({}, [*stack[:-1], first]), (self.block, self.index)
        )
        call = rehearsal.run_to_call()
        if call is None or not call.argument.arguments:
            return None
        if rehearsal.state.stack[-call.argument.arguments] is not first:
            return None
        self.block, self.index = rehearsal.block, rehearsal.index
        stack += [None] * (call.argument.arguments - 1)
        return call

    def leave_block(self) -> bool:
        last, choice = self.block.last, 0
        if last is not None:
            self.locate(last)
            if last.opcode is Opcode.BRANCH:
                choice = self.choose_branch()
            elif last.opcode is Opcode.FOR:
                choice = self.advance_iterator()
            elif last.opcode is Opcode.REFUSE:
                raise self.refuse(last.argument)
            else:
                return False
        self.block, self.index = self.block.successors[choice], 0
        return True

    def choose_branch(self) -> int:
        return 0 if self.perform(bool, [self.pop()], {}) else 1

    def advance_iterator(self) -> int:
        item = self.perform(next, (self.state.stack[-1], UNBOUND), {})
        if item is UNBOUND:
            self.pop()
            return 1
        self.push(item)
        return 0

    def perform(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if function is getattr and len(args) == 2:
            return self.trace.host.attribute(*args)
        self.require_static(function)
        try:
            if any(function is display for display in _DISPLAYS):
                return function(*args)
            return self.trace.host.call(function, args, kwargs)
        except TileStaticEvalError:
            raise
        except TileError as error:
            raise StaticException(error.message, hint=error.hint) from None

    def require_static(self, function: object) -> None:
        kind = StaticException if isinstance(function, MethodType) else TileStaticEvalError
        if isinstance(function, MethodType):
            is_builtin, function = isinstance(function.__self__, Staged), function.__func__
        elif isinstance(function, FunctionType):
            is_builtin = function in builtin_functions
        else:
            return
        if is_builtin and function not in static_functions:
            raise kind(  # The classes are those that cuTile raises.
                f"{function.__name__}() cannot be called inside {self.keyword.name}()",
                hint="call it beforehand, and use the result here",
            )

    def format(self, how: Formatting) -> None:
        spec = self.pop() if how.has_spec else ""
        value = self.pop()
        if how.conversion:
            value = self.trace.host.call(how.conversion, [value], {})
        self.push(self.trace.host.call(format, [value, spec], {}))

    def define(self, function: Closure) -> object:
        cells = tuple(map(self.host_cell, function.cells))
        namespace = function.origin.__globals__
        defined = FunctionType(function.code, namespace, None, function.defaults, cells)
        defined.__kwdefaults__ = function.keyword_defaults
        self.trace.host.temporary.add(defined)
        return defined

    def host_cell(self, cell: Cell | CellType) -> CellType:
        contents = self.cell_contents(cell)
        if isinstance(cell, CellType):
            return cell
        unusable = contents is UNBOUND or isinstance(contents, Conflict)
        return CellType() if unusable else CellType(contents)

    def set_aside(self, slot: int) -> None:
        self.own_slots.add(slot)
        super().set_aside(slot)

    def make_cell(self, slot: int) -> None:
        self.state.variables[slot] = cell = CellType()
        self.own_cells.append(cell)

    def cell_contents(self, cell: Cell | CellType) -> object:
        if isinstance(cell, CellType) and any(cell is own for own in self.own_cells):
            return contents_of(cell)
        return super().cell_contents(cell)

    def store(self, slot: int) -> None:
        if len(self.state.stack) > self.callee + 1:
            self.require_own(slot)
        super().store(slot)

    def store_cell(self, slot: int) -> None:
        if len(self.state.stack) == self.callee + 1:
            self.pop()
        else:
            self.require_own(slot)
            self.state.variables[slot].cell_contents = self.pop()

    def require_own(self, slot: int) -> None:
        if slot not in self.own_slots:
            raise TileSyntaxError(
                f"{self.keyword.name}() cannot assign to the variable `{self.names[slot]}`"
            )


class _Rehearsal(StaticMachine):
    """Moves the stack as the instructions would, and evaluates nothing."""

    def step(self, instruction: Instruction) -> None:
        if instruction.opcode in (Opcode.LOAD, Opcode.LOAD_CELL, Opcode.LOAD_GLOBAL):
            self.push(None)
        elif instruction.opcode in (Opcode.STORE, Opcode.STORE_CELL):
            self.pop()
        else:
            super().step(instruction)

    def perform(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return None

    def skip_arguments(self) -> Instruction | None:
        return None

    def choose_branch(self) -> int:
        """Go on to the next operand of an `and` or `or`, which replaces the one before."""
        self.pop()
        first, second = self.block.successors
        return int(second.offset < first.offset)

    def advance_iterator(self) -> int:
        self.pop()
        return 1

    def format(self, how: Formatting) -> None:
        self.pop_many(1 + how.has_spec)
        self.push(None)

    def define(self, function: Closure) -> object:
        return None

    def call_unpacked(self, _: None) -> None:
        self.pop_many(4)
        self.push(None)
