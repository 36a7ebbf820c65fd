"""Traces a run-time loop, and works out what it carries from one iteration to the next."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.errors import TileError, TileInternalError, TileSyntaxError
from tilekit.frontend.bytecode.instructions import UNBOUND, Opcode
from tilekit.frontend.bytecode.structure import SourceLoop
from tilekit.frontend.interpreter.machine import Machine
from tilekit.frontend.interpreter.merging import align, staged_types, unassigned, zeros_like
from tilekit.frontend.values.aggregates import (
    ir_values,
    is_number,
    map_leaves,
    same,
    with_ir_values,
)
from tilekit.frontend.values.objects import Cell, Conflict, Key, State
from tilekit.frontend.values.progress import Identity, forgetting, moved
from tilekit.ir.core import Region, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import For, Loop, Unreachable, Yield

# Traces one iteration from the frame's state, and gives the state for the next, if there is one.
Iteration = Callable[[Value | None], State | None]


class LoopTracer:
    """Traces a loop's body, again if need be, until the types of its variables are stable."""

    def __init__(self, frame: Machine, loop: SourceLoop):
        self.frame, self.trace, self.entry = frame, frame.trace, frame.state
        self.entry.keep_live(loop.header.live)
        self.location = self.trace.location
        self.initial: dict[Key, object] = {}  # The carried variables, as they enter the loop.
        self.following: dict[Key, object] = {}  # The same variables, as they leave an iteration.

        slots = (loop.slots(Opcode.STORE) - loop.slots(Opcode.SET_ASIDE)) & loop.header.live
        cells = [self.entry.variables.get(slot) for slot in sorted(loop.slots(Opcode.STORE_CELL))]
        assigned: list[Key] = [*sorted(slots), *(cell for cell in cells if isinstance(cell, Cell))]
        self.slots = slots if self.trace.language.allows_unassigned else set()
        for key in assigned:
            if self.entry.variables.get(key, UNBOUND) is UNBOUND:
                lenient = self.trace.language.allows_unassigned
                self.entry.variables[key] = UNBOUND if lenient else unassigned(frame.name_of(key))
            else:
                self._carry(key, self.entry.variables[key])

    def trace_for(self, bounds: tuple[Value, Value, Value], iteration: Iteration) -> State:
        """Emit a `For`, and give the state once its range is exhausted."""
        index = Value(bounds[0].type)
        body, initial, arguments = self._trace_body(lambda _: iteration(index), index)
        loop = For(*bounds, tuple(initial), body)
        loop.location = self.location
        results = dict(zip(body.arguments[1:], self.trace.add(loop).results))
        for key, value in self.initial.items():
            values = [results.get(each) or self.trace.resolve(each) for each in arguments[key]]
            self.entry.variables[key] = with_ir_values(value, values)
        return self.entry

    def trace_while(self, iteration: Iteration) -> None:
        body, initial, _ = self._trace_body(iteration, None)
        # Every path leaves the loop in its first iteration.
        if not isinstance(body.ops[-1], Yield):
            self.trace.ops += body.ops
            return
        loop = Loop(tuple(initial), body)
        loop.location = self.location
        self.trace.add(loop)
        self.trace.add(Unreachable())

    def _carry(self, key: Key, value: object) -> None:
        def stage(leaf: object) -> object:
            return self.trace.language.stage(leaf) if is_number(leaf) else leaf

        if not isinstance(value, Conflict):
            self.initial[key] = map_leaves(stage, value)

    def _trace_body(
        self, iteration: Iteration, index: Value | None
    ) -> tuple[Region, list[Value], dict[Key, list[Value]]]:
        frame, progress, now = self.frame, self.trace.progress, Identity()
        outer, earlier_reads = frame.assigned_in_loops, len(frame.early_reads)
        frame.assigned_in_loops = outer | self.slots
        while True:
            del frame.early_reads[earlier_reads:]
            self.frame.state = self.entry.copy()
            arguments = {}
            for key, value in self.initial.items():
                arguments[key] = [Value(part.type) for part in ir_values(value)]
                self.frame.state.variables[key] = with_ir_values(value, arguments[key])
            enclosing = self.trace.carried
            self.trace.carried = enclosing + [each for row in arguments.values() for each in row]
            with self.trace.nested() as body:
                end = iteration(index)
            self.trace.location, self.trace.carried = self.location, enclosing
            # An iterator that one iteration advances is at an unknown position in the next.
            used = moved(progress, self.trace.progress) if end else []
            used = [iterator for iterator in used if iterator.birth < now.birth]
            progress = self.trace.progress = forgetting(progress, used)
            if end is None or not used and self._is_stable(end, body):
                break
        frame.assigned_in_loops = outer
        for slot, location in frame.early_reads:
            if slot not in outer:
                raise TileSyntaxError(f"undefined variable `{frame.name_of(slot)}`", location)

        body.arguments = [index] if index else []
        initial, following = [], []
        for key, value in self.initial.items():
            outgoing = ir_values(self.following[key]) if end else arguments[key]
            for argument, first, later in zip(arguments[key], ir_values(value), outgoing):
                if self.trace.resolve(later) is argument or self._is_same(first, later):
                    self.trace.aliases[argument] = first
                else:
                    body.arguments.append(argument)
                    initial.append(first)
                    following.append(later)
        if end:
            body.ops.append(Yield(tuple(following)))
        return body, initial, arguments

    def _is_same(self, first: Value, second: Value) -> bool:
        first, second = self.trace.resolve(first), self.trace.resolve(second)
        number = constant_of(first)
        return first is second or number is not None and same(number, constant_of(second))

    def _is_stable(self, end: State, body: Region) -> bool:
        """Convert carried variables to common types. Return whether the traced body still fits."""
        if not all(map(same, self.entry.stack, end.stack)):
            raise TileInternalError("compiler bug: a loop starts in the middle of an expression")
        stable = True
        for key, before in list(self.entry.variables.items()):
            after = end.variables.get(key, UNBOUND)
            if key in self.initial:
                stable &= self._fit(key, after, body)
            elif not isinstance(before, Conflict) and not same(before, after):
                if before is UNBOUND:
                    before = self.entry.variables[key] = zeros_like(self.trace, after)
                self._carry(key, before)
                stable = False
        return stable

    def _fit(self, key: Key, after: object, body: Region) -> bool:
        name, before = self.frame.name_of(key), self.initial[key]
        try:
            if after is UNBOUND:
                raise unassigned(name).error()
            if isinstance(after, Conflict):
                raise after.error()
            widened, after = align(self.trace, name, [before, after], [self.trace.ops, body.ops])
        except TileError as error:
            del self.initial[key]
            self.entry.variables[key] = Conflict(error.message, error.hint)
            return False
        self.initial[key], self.following[key] = widened, after
        return staged_types(widened) == staged_types(before)
