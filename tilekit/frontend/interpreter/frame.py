"""Traces one call of a function: folds what is constant, and emits structured IR for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from tilekit.errors import Location, TileSyntaxError, TileTypeError, TileValueError
from tilekit.frontend.bytecode.blocks import BasicBlock
from tilekit.frontend.bytecode.instructions import UNBOUND, CallShape, Formatting, Opcode
from tilekit.frontend.bytecode.structure import SourceLoop, structure_from
from tilekit.frontend.interpreter.exits import Label
from tilekit.frontend.interpreter.loops import LoopTracer
from tilekit.frontend.interpreter.machine import Machine
from tilekit.frontend.interpreter.merging import CALL_SUFFIX
from tilekit.frontend.interpreter.static_evaluation import evaluate_static_call
from tilekit.frontend.limits import MAX_UNROLLED_ITEMS
from tilekit.frontend.python.iteration import Counted, counted, is_counted, items_of
from tilekit.frontend.python.iterators import Generated, Stepper
from tilekit.frontend.python.operators import truth
from tilekit.frontend.staging import Stageable, Staged
from tilekit.frontend.values.aggregates import describe
from tilekit.frontend.values.context import Context, PathEnded
from tilekit.frontend.values.objects import Closure, State, StaticItems, static_keywords
from tilekit.ir.core import Region, Value
from tilekit.ir.ops.control import If, Unreachable, Yield

_MAY_LOAD_KEYWORD = (Opcode.LOAD_GLOBAL, Opcode.LOAD_CELL, Opcode.ATTRIBUTE)


@dataclass(eq=False)
class _LeftOperand:
    value: Staged
    decisive: bool  # True for `or`, and False for `and`.
    join: BasicBlock


def _side_that_passes(block: BasicBlock) -> int | None:
    """If `block` ends with the test of an `assert`, which successor follows the statement."""
    for side, arm in enumerate(block.successors):
        loads_error = any(each.argument is AssertionError for each in arm.instructions)
        if loads_error and arm.ends_with(Opcode.RAISE):
            return 1 - side
    return None


def _begins_logic(block: BasicBlock) -> bool:
    """A chain such as `a < b < c` also keeps its condition, but then swaps it with `b`."""
    is_chain = any(arm.first.opcode is Opcode.SWAP for arm in block.successors)
    return block.keeps_condition and not is_chain


def _as_counted(iterable: object) -> Counted | None:
    if isinstance(iterable, Stepper):
        return iterable.as_counted()
    return counted(iterable) if is_counted(iterable) else None


def _check_unrolling(count: int) -> None:
    if count > MAX_UNROLLED_ITEMS:
        raise TileValueError(f"cannot unroll {count} iterations: the limit is {MAX_UNROLLED_ITEMS}")


class Frame(Machine):
    """One call of a function, whose control flow is traced into regions.

    A method that traces a basic block returns the block to trace next in the same region, or None
    if the path has ended or has jumped to a label.
    """

    def __init__(self, trace: Context, function: Closure, state: State, caller: Location | None):
        super().__init__(trace, function, state, caller)
        self.labels: dict[BasicBlock, Label] = {}
        self.argument_names: list[str | None] = []

    def push(self, value: object) -> None:
        stack = self.state.stack
        if isinstance(value, Stageable):
            spelling = self.spelling(len(stack), value)
            value = value.stage(spelling)
            if spelling:
                self.spellings[len(stack)] = spelling, value
        stack.append(value)

    def run(self, entry: BasicBlock) -> State | None:
        """Give the merged state of the returns, with the result atop its stack."""
        self.structure = structure_from(entry)
        self.end = Label(self.trace)
        self.trace_from(entry)
        return self.end.close(self.name_of, self.function.__name__ + CALL_SUFFIX)

    def trace_from(self, start: BasicBlock | None, is_body: bool = False) -> None:
        """Trace `start` and the blocks that it dominates.

        `is_body` says that `start` is the header of a loop whose region is already open.
        """
        joins: list[BasicBlock] = []
        block = start
        while block or joins:
            if block is None:
                join = joins.pop()
                block = join if self.close(join) else None
            elif block in self.structure.loops and not is_body:
                loop = self.structure.loops[block]
                self.open(loop.followers, joins)
                block = self.trace_loop(loop)
            else:
                is_body = False
                try:
                    block = self.run_instructions(block)
                except PathEnded:
                    if not self.trace.ops or not self.trace.ops[-1].terminator:
                        raise TileTypeError(
                            "a function passed to this call never returns"
                        ) from None
                    block = None
                else:
                    self.open(self.structure.joins.get(block, []), joins)
                    block = self.leave(block)

    def open(self, blocks: list[BasicBlock], joins: list[BasicBlock]) -> None:
        for block in reversed(blocks):
            self.labels[block] = Label(self.trace)
            joins.append(block)

    def close(self, join: BasicBlock) -> State | None:
        self.locate(join.first)
        if state := self.labels.pop(join).close(self.name_of):
            self.state = state
        return state

    def go_to(self, source: BasicBlock, side: int = 0) -> BasicBlock | None:
        block = source.successors[side]
        self.finish_logic(block)
        if block not in self.labels:
            return block
        # The next block only tests the top of the stack, so paths need to agree on a bool and not
        # on that value's type.
        if block.first.opcode is Opcode.BRANCH:
            self.push(self.perform(bool, [self.pop()], {}))
        self.state.ends_logic = block is source.logic_join
        self.state.keep_live(block.live)
        self.labels[block].exit(self.state)
        return None

    def run_instructions(self, block: BasicBlock) -> BasicBlock:
        """Give the block in which the instructions end: a static call may span several."""
        self.trace.count_steps(len(block.instructions) + 1)
        index = 0
        while index < len(block.instructions):
            instruction = block.instructions[index]
            index += 1
            self.step(instruction)
            if instruction.opcode in _MAY_LOAD_KEYWORD:
                loaded = self.state.stack[-1]
                if type(loaded) is FunctionType and loaded in static_keywords:
                    block, index = evaluate_static_call(self, (block, index))
                    self.push(self.pop())  # The result may be an object to stage.
        return block

    def leave(self, block: BasicBlock) -> BasicBlock | None:
        if block.last is None:
            return self.go_to(block)
        self.locate(block.last)
        match block.last.opcode:
            case Opcode.BRANCH:
                return self.trace_branch(block)
            case Opcode.YIELD:
                return self.trace_yield(block)
            case Opcode.RETURN:
                self.trace_return(self.pop())
            case Opcode.RAISE:
                self.trace_raise(self.pop())
            case _:
                raise self.refuse(block.last.argument)
        return None

    def trace_yield(self, block: BasicBlock) -> BasicBlock | None:
        raise self.refuse("`yield` here")

    def trace_return(self, value: object) -> None:
        self.end.exit(State(self.state.cells(), [value]))

    def trace_raise(self, exception: object) -> None:
        kind = exception if isinstance(exception, type) else type(exception)
        if not issubclass(kind, BaseException):
            raise TileSyntaxError(f"a kernel cannot raise {describe(exception)}")
        arguments = exception.args if isinstance(exception, BaseException) else ()
        if issubclass(kind, AssertionError):
            self.trace.language.overrides[AssertionError](*arguments[:1])
        else:
            self.trace.language.raise_unless(False, kind, *arguments)
        self.trace.add(Unreachable())

    # Branches

    def trace_branch(self, block: BasicBlock) -> BasicBlock | None:
        if self.trace.language.has_eager_logic:
            if (side := _side_that_passes(block)) is not None:
                return self.trace_assertion(block, side)
            if _begins_logic(block) and isinstance(self.state.stack[-1], Staged):
                return self.begin_logic(block)
        condition = self.branch_condition(block)
        if isinstance(condition, bool):
            return self.go_to(block, 0 if condition else 1)

        # What follows an assertion stays out of its `If`, so that many in a row do not nest.
        fails = [arm.ends_with(Opcode.RAISE) and arm not in self.labels for arm in block.successors]
        passing = fails.index(False) if sum(fails) == 1 else None
        state, location, progress = self.state, self.trace.location, self.trace.progress
        arms = [Region([], [Yield()]), Region([], [Yield()])]
        for side in range(2):
            if side != passing:
                arms[side] = self.trace_arm(block, side, state.copy())
                self.trace.progress = progress
        self.state, self.trace.location = state, location
        self.trace.add(If(condition, then=arms[0], otherwise=arms[1]))
        if passing is not None:
            return self.go_to(block, passing)
        self.trace.add(Unreachable())
        return None

    def branch_condition(self, block: BasicBlock) -> bool | Value:
        value, language = self.pop(), self.trace.language
        # Even a `return` that a known scalar rules out may be the one to give the result its type.
        if language.allows_missing_results and self.caller and isinstance(value, Staged):
            if any(arm.ends_with(Opcode.RETURN) for arm in block.successors):
                return language.condition(value)
        return truth(value)

    def trace_assertion(self, block: BasicBlock, passing: int) -> BasicBlock | None:
        def message() -> object:
            self.run_instructions(block.successors[1 - passing])
            error = self.pop()
            return error.args[0] if isinstance(error, AssertionError) else None

        self.trace.language.check(self.pop(), passing == 0, message)
        return self.go_to(block, passing)

    def begin_logic(self, block: BasicBlock) -> BasicBlock | None:
        """Go on to the right operand of an `and` or `or`, with the left one waiting beneath it."""
        left, _ = self.pop_many(2)
        # The right operand begins by dropping the left one.
        join = max(block.successors, key=lambda to: (to.first.opcode is not Opcode.POP, to.offset))
        decisive = join is block.successors[0]
        self.state.stack += [_LeftOperand(left, decisive, join), None]  # The next step pops one.
        return self.go_to(block, int(decisive))

    def finish_logic(self, block: BasicBlock) -> None:
        """Apply each waiting `and` and `or` that ends at `block`."""
        stack = self.state.stack
        while len(stack) > 1 and type(left := stack[-2]) is _LeftOperand and left.join is block:
            stack[-2:] = [self.trace.language.logical(left.value, stack[-1], left.decisive)]

    def trace_arm(self, block: BasicBlock, side: int, state: State) -> Region:
        self.state = state
        with self.trace.nested() as region:
            self.trace_from(self.go_to(block, side))
        return region

    # Loops

    def trace_loop(self, loop: SourceLoop) -> BasicBlock | None:
        header = loop.header
        self.locate(header.first)
        if not header.ends_with(Opcode.FOR):
            LoopTracer(self, loop).trace_while(lambda _: self.trace_iteration(header, header))
            return None

        iterable = self.pop()
        in_comprehension = any(type(entry) in (list, dict) for entry in self.state.stack)
        unrolled = in_comprehension or any(block.ends_with(Opcode.YIELD) for block in loop.cycle)
        if isinstance(iterable, Generated) and not unrolled:
            raise TileSyntaxError(
                "a `for` statement cannot run a generator step by step",
                hint="collect its items first, with `tuple(...)`",
            )
        self.push(None)  # `break` and `return` pop the iterator.
        sequence = None if unrolled else _as_counted(iterable)
        if sequence is None:
            if not self.unroll(header, iterable):
                return None
        else:

            def iteration(index: Value | None) -> State | None:
                assert index
                self.push(sequence.loop_variable(self.trace.language.wrap(index)))
                return self.trace_iteration(header, header.successors[0])

            bounds = sequence.bounds()
            if isinstance(iterable, Stepper):
                iterable.enter_loop()
            self.state = LoopTracer(self, loop).trace_for(bounds, iteration)
            if isinstance(iterable, Stepper):
                iterable.use_up()
        self.pop()
        return self.go_to(header, 1)

    def unroll(self, header: BasicBlock, iterable: object) -> bool:
        """Trace the loop's body once for each item. Return whether any path outlasts the items."""
        items = iterable if isinstance(iterable, Stepper) else items_of(iterable)
        if isinstance(items, tuple):
            _check_unrolling(len(items))
        try:
            for count, item in enumerate(items, 1):
                _check_unrolling(count)
                self.push(item)
                if self.trace_iteration(header, header.successors[0]) is None:
                    return False
        except PathEnded:  # In the function of a `map`, or in a generator.
            return False
        return True

    def trace_iteration(self, header: BasicBlock, body: BasicBlock) -> State | None:
        self.labels[header] = Label(self.trace)
        self.trace_from(body, is_body=body is header)
        return self.close(header)

    # Instructions

    def perform(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.trace.invoke(function, args, kwargs)

    def define(self, function: Closure) -> object:
        return function

    def call(self, shape: CallShape) -> None:
        stack = self.state.stack
        positions = range(len(stack) - shape.arguments, len(stack) - len(shape.keywords))
        self.argument_names = [self.spelling(position, stack[position]) for position in positions]
        super().call(shape)
        self.argument_names = []

    def load(self, slot: int) -> None:
        trace = self.trace
        if self.state.variables.get(slot, UNBOUND) is not UNBOUND:
            return super().load(slot)
        if slot in self.assigned_in_loops:
            self.early_reads.append((slot, trace.location))
        elif trace.language.allows_unassigned and trace.nesting and slot in self.ever_assigned:
            # Another branch assigns the variable, and the kernel may never take this one.
            trace.language.raise_unless(False, UnboundLocalError, self.names[slot])
        else:
            return super().load(slot)
        trace.add(Unreachable())
        raise PathEnded

    def store(self, slot: int) -> None:
        self.ever_assigned.add(slot)
        if isinstance(self.state.stack[-1], StaticItems):
            raise TileSyntaxError("static_iter() can be used only as the iterable of a `for`")
        super().store(slot)

    def format(self, how: Formatting) -> None:
        if not how.literal_spec:
            raise TileSyntaxError("a format spec must be a literal string in a kernel")
        spec = self.pop() if how.has_spec else ""
        value = self.pop()
        before = self.state.stack[-1] if self.state.stack else None
        is_labelled = isinstance(before, str) and before.rstrip().endswith("=")  # As in f"{x=}".
        if how.conversion and not (how.conversion is repr and is_labelled):
            raise TileSyntaxError(
                "f-strings in kernels cannot use the conversions !r, !s, !a",
                hint="call `repr(x)` or `str(x)`",
            )
        if how.conversion:
            value = self.perform(repr, [value], {})
        self.push(self.perform(format, (value, spec), {}))
