"""Gives a variable one type, and one value, where several paths meet."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum

from tilekit.errors import TileError, TileTypeError
from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.python.iteration import counted
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.aggregates import (
    describe,
    ir_values,
    is_number,
    leaves,
    same,
    take_apart,
    with_ir_values,
)
from tilekit.frontend.values.context import Context
from tilekit.frontend.values.objects import Conflict, Key, State
from tilekit.frontend.values.optionals import Maybe
from tilekit.frontend.values.progress import Identity
from tilekit.ir.core import Op, Value
from tilekit.ir.ops.arithmetic import Constant, constant_of

CALL_SUFFIX = "(...)"  # Messages call the result of `f` "f(...)".


def align(
    trace: Context, name: str, values: Sequence[object], paths: Sequence[list[Op]]
) -> list[object]:
    """Convert each path's value, by ops in that path, so that only their IR values differ."""
    first = values[0]
    if all(same(first, value) for value in values):
        return list(values)
    if conflicts := [value for value in values if isinstance(value, Conflict)]:
        return [conflicts[0]] * len(values)
    if isinstance(first, Identity):
        raise TileTypeError(
            f"which iterator `{name}` holds depends on the path taken",
            hint="keep the items with `tuple(...)`, or make the iterator where it is used",
        )
    if trace.language.merges_none and any(x is None or isinstance(x, Maybe) for x in values):
        return _align_optionals(trace, name, values, paths)
    varying = (Staged, Enum) if trace.language.merges_enums else Staged
    if all(isinstance(value, varying) or is_number(value) for value in values):
        return _align_leaves(trace, name, values, paths)

    split = [take_apart(counted(value) if isinstance(value, range) else value) for value in values]
    for value, parts in zip(values[1:], split[1:]):
        forms_match = parts and split[0] and parts.form == split[0].form
        if not forms_match and not same(first, value):
            raise _mismatch(name, first, value)
    aggregates = [parts for parts in split if parts]
    children = zip(*(parts.children for parts in aggregates))
    columns = [align(trace, name, column, paths) for column in children]
    return [
        parts.rebuild([column[path] for column in columns]) for path, parts in enumerate(aggregates)
    ]


def _align_optionals(
    trace: Context, name: str, values: Sequence[object], paths: Sequence[list[Op]]
) -> list[object]:
    optionals = [x if isinstance(x, Maybe) else Maybe(x is not None, x) for x in values]
    model = next(each.value for each in optionals if each.value is not None)
    contents = []
    for each, path in zip(optionals, paths):
        with trace.appending_to(path):
            contents.append(zeros_like(trace, model) if each.value is None else each.value)
    flags = align(trace, name, [each.is_present for each in optionals], paths)
    return list(map(Maybe, flags, align(trace, name, contents, paths)))


def _align_leaves(
    trace: Context, name: str, values: Sequence[object], paths: Sequence[list[Op]]
) -> list[object]:
    if _have_one_type(values):
        return list(values)
    convert = trace.language.common(name, values)
    converted: list[object] = []
    for value, path in zip(values, paths):
        with trace.appending_to(path):
            converted.append(convert(value))
    for original, value in zip(values, converted):
        if not _have_one_type([converted[0], value]):
            raise _mismatch(name, values[0], original)
    return converted


def _have_one_type(values: Sequence[object]) -> bool:
    types = [_staged_type(value) for value in values]
    return types[0] is not None and all(each == types[0] for each in types)


def have_one_form(first: object, second: object) -> bool:
    """Whether two values differ in nothing but their IR values."""
    if isinstance(first, Staged):
        return _have_one_type([first, second])
    if first is second or not (left := take_apart(first)) or not (right := take_apart(second)):
        return same(first, second)
    return left.form == right.form and all(map(have_one_form, left.children, right.children))


def staged_types(value: object) -> list[Hashable]:
    """The type of each run-time value inside `value`."""
    return [_staged_type(leaf) for leaf in leaves(value) if isinstance(leaf, Staged)]


def _staged_type(value: object) -> Hashable:
    if not isinstance(value, Staged):
        return None
    return type(value), value.structure(), tuple(part.type for part in value.flatten())


def _mismatch(name: str, first: object, second: object) -> TileTypeError:
    return TileTypeError(
        f"the type of `{name}` depends on the path taken: "
        f"{describe(first)} on one, and {describe(second)} on another",
        hint="only numbers, tiles and arrays may vary at run time, alone or inside containers",
    )


def unassigned(name: str) -> Conflict:
    return Conflict(
        f"undefined variable `{name}`: it is assigned on only some of the paths that lead here",
        hint="give it a value before the branch or loop",
    )


def zeros_like(trace: Context, model: object) -> object:
    zeros = [trace.constant(0, part.dtype, part.shape) for part in ir_values(model)]
    return with_ir_values(model, zeros)


class Join:
    """Works out the results of a construct, such as an `If`, that several paths leave."""

    def __init__(self, trace: Context, path_count: int, inner: set[Value]):
        self.trace = trace
        self.inner = inner  # The values that go out of scope with the construct.
        self.conversions: list[list[Op]] = [[] for _ in range(path_count)]
        self.constants: list[Op] = []  # Ops to emit after the construct.
        # Each result of the construct, keyed by the values that the paths yield for it.
        self.results: dict[tuple[Value, ...], Value] = {}

    def merge(self, states: Sequence[State], name_of: Callable[[Key], str], operand: str) -> State:
        """One state for the paths' `states`. Messages call a value on the stack `operand`."""
        if sum(state.ends_logic for state in states) > 1:
            operand = "... and/or ..."
            if convert := self.trace.language.common_operand([s.stack[-1] for s in states]):
                for state, conversions in zip(states, self.conversions):
                    with self.trace.appending_to(conversions):
                        state.stack[-1] = convert(state.stack[-1])
        stack = [self._operand(operand, column) for column in zip(*(s.stack for s in states))]
        variables = {}
        for key in dict.fromkeys(key for state in states for key in state.variables):
            values = [state.variables.get(key, UNBOUND) for state in states]
            try:
                variables[key] = self._variable(name_of(key), values)
            except TileError as error:
                variables[key] = Conflict(error.message, error.hint)
        return State(variables, stack)

    def operands(self, path: int) -> tuple[Value, ...]:
        return tuple(column[path] for column in self.results)

    def _operand(self, name: str, values: Sequence[object]) -> object:
        is_result = name.endswith(CALL_SUFFIX) and self.trace.language.allows_missing_results
        return self._value(name, self._filled(values, None) if is_result else values)

    def _variable(self, name: str, values: list[object]) -> object:
        is_partial = 0 < sum(value is UNBOUND for value in values) < len(values)
        if is_partial and not self.trace.language.allows_unassigned:
            return unassigned(name)
        return self._value(name, self._filled(values, UNBOUND))

    def _filled(self, values: Sequence[object], missing: object) -> list[object]:
        """`values`, with zeros like another path's value in the place of each that is `missing`."""
        filled = list(values)
        model = next((value for value in values if value is not missing), missing)
        for path, conversions in enumerate(self.conversions):
            if values[path] is missing:
                with self.trace.appending_to(conversions):
                    filled[path] = zeros_like(self.trace, model)
        return filled

    def _value(self, name: str, values: Sequence[object]) -> object:
        if all(value is values[0] for value in values):
            if self.inner.isdisjoint(map(self.trace.resolve, ir_values(values[0]))):
                return values[0]
        aligned = align(self.trace, name, values, self.conversions)
        columns = zip(*(map(self.trace.resolve, ir_values(value)) for value in aligned))
        return with_ir_values(aligned[0], [self._result(column) for column in columns])

    def _result(self, column: tuple[Value, ...]) -> Value:
        first, number = column[0], constant_of(column[0])
        if number is not None and all(same(number, constant_of(value)) for value in column):
            self.constants.append(Constant(number, first.type))
            return self.constants[-1].result
        converted = any(first.producer in ops for ops in self.conversions)
        if all(value is first for value in column) and first not in self.inner and not converted:
            return first
        return self.results.setdefault(column, Value(first.type))
