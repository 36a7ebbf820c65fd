"""Calls of a function that calls itself, directly or by way of others.

Such calls are inlined like any other, which settles a short recursion at compile time. Where that
gets out of hand, the outermost call is traced again, as a real function whose numbers are all
run-time values. There is one such function for each combination of argument types.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from tilekit.errors import TileRecursionError, TileTypeError
from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.interpreter.merging import align, have_one_form
from tilekit.frontend.values.aggregates import ir_values, is_number, map_leaves, with_ir_values
from tilekit.frontend.values.context import Context, PathEnded
from tilekit.frontend.values.objects import Closure
from tilekit.ir.core import Region, Value
from tilekit.ir.ops.control import Unreachable, Yield
from tilekit.ir.ops.recursion import Recurse, Recursive
from tilekit.ir.ops.thread_memory import LocalArray
from tilekit.ir.types import TileType, generic_pointer

Arguments = dict[int, object]
Inline = Callable[[Arguments], object]

# How much inlining a recursion may take. A call costs more inside a run-time branch or loop, where
# it is less likely to end at compile time, and its code stays in the kernel.
_BUDGET, _COST_IN_BRANCH = 1024, 16
_MOST_ATTEMPTS = 8  # To find the type of the result.


@dataclass
class _Definition:
    """A real function whose body is being traced."""

    label: int
    arguments: Arguments
    result: object = UNBOUND  # A value of the type that it returns, as far as that is known.


@dataclass
class _Activation:
    """The outermost call of a function that is being traced."""

    nesting: int
    spent: int = 0
    is_inlined: bool = True
    definitions: list[_Definition] = field(default_factory=list)


class Recursions:
    def __init__(self, trace: Context):
        self._trace = trace
        self._active: dict[Hashable, _Activation] = {}

    def call(self, function: Closure, arguments: Arguments, inline: Inline) -> object:
        """Call `function`, whose body `inline(arguments)` traces."""
        key = function.code, function.origin, *map(id, function.cells)
        if (activation := self._active.get(key)) is None:
            self._active[key] = activation = _Activation(self._trace.nesting)
            try:
                return self._call_outermost(function, activation, arguments, inline)
            finally:
                del self._active[key]
        if not activation.is_inlined:
            return self._call_for_real(function, activation, arguments, inline)
        activation.spent += _COST_IN_BRANCH if self._trace.nesting > activation.nesting else 1
        if activation.spent > _BUDGET:
            raise TileRecursionError(f"{function.__name__}() calls itself too often")
        return inline(arguments)

    def _call_outermost(
        self, function: Closure, activation: _Activation, arguments: Arguments, inline: Inline
    ) -> object:
        undo = self._trace.checkpoint()
        try:
            return inline(arguments)
        except TileRecursionError:
            if not activation.spent:
                raise
        undo()
        activation.is_inlined = False
        return self._call_for_real(function, activation, arguments, inline)

    def _call_for_real(
        self, function: Closure, activation: _Activation, arguments: Arguments, inline: Inline
    ) -> object:
        trace, arguments = self._trace, self._staged(dict(sorted(arguments.items())))
        values = tuple(ir_values(arguments))
        for known in activation.definitions:
            if have_one_form(known.arguments, arguments):
                if known.result is UNBOUND:  # The paths that do not recurse give the first guess.
                    raise self._end_path()
                call = trace.add(Recurse(known.label, values, _types(known.result)))
                return with_ir_values(known.result, call.results)
        new = _Definition(next(trace.label_numbers), arguments)
        activation.definitions.append(new)
        try:
            body = self._trace_body(function, new, inline)
        finally:
            activation.definitions.pop()
        first_call = trace.add(Recursive(new.label, values, body, _types(new.result)))
        return with_ir_values(new.result, first_call.results)

    def _trace_body(self, function: Closure, definition: _Definition, inline: Inline) -> Region:
        """Trace the body again for as long as that widens the type of its result."""
        trace, name = self._trace, f"{function.__name__}(...)"
        for _ in range(_MOST_ATTEMPTS):
            undo, assumed = trace.checkpoint(), definition.result
            result: object = UNBOUND
            with trace.nested() as body, contextlib.suppress(PathEnded):
                body.arguments = [Value(type) for type in _types(definition.arguments)]
                result = self._staged(inline(with_ir_values(definition.arguments, body.arguments)))
            undo()
            if result is UNBOUND:
                raise self._never_returns(function)
            if body.find(LocalArray) and TileType(generic_pointer) in _types(result):
                raise TileTypeError(
                    f"{function.__name__}() is recursive, so it cannot return a local array",
                    hint="have the caller pass in an array for the result",
                )
            if assumed is UNBOUND:
                definition.result = result
                continue
            widened, result = align(trace, name, [assumed, result], [[], body.ops])
            if have_one_form(widened, assumed):
                body.ops.append(Yield(tuple(ir_values(result))))
                return body
            definition.result = widened
        raise TileRecursionError(f"the type of `{name}` changes with every level of recursion")

    def _never_returns(self, function: Closure) -> Exception:
        enclosing = (each for active in self._active.values() for each in active.definitions)
        if sum(each.result is UNBOUND for each in enclosing) > 1:
            return self._end_path()  # It may only be waiting for the type of an outer function.
        return TileRecursionError(f"{function.__name__}() calls itself on every path")

    def _end_path(self) -> PathEnded:
        self._trace.add(Unreachable())
        return PathEnded()

    def _staged(self, value: object) -> Any:
        def stage(leaf: object) -> object:
            return self._trace.language.common("", [leaf])(leaf) if is_number(leaf) else leaf

        return map_leaves(stage, value)


def _types(value: object) -> tuple[TileType, ...]:
    return tuple(part.type for part in ir_values(value))
