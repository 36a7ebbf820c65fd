"""Which of the kernel's arguments each pointer can reach."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from itertools import takewhile

from tilekit.ir.core import Access, Kernel, Op, Parameter, Value
from tilekit.ir.ops.arithmetic import Bitcast, Select
from tilekit.ir.ops.foreign import Call
from tilekit.ir.ops.memory import Advance, FromAddress, View
from tilekit.ir.ops.recursion import Recursive, RecursiveCall
from tilekit.ir.ops.variables import VariableAddress
from tilekit.ir.types import generic_pointer, global_pointer, int64, uint64
from tilekit.passes.analysis.liveness import Flow


class Aliasing:
    """Traces pointers back to the parameters that they derive from, their *roots*."""

    def __init__(self, kernel: Kernel, flow: Flow | None = None):
        self.flow = flow or Flow(kernel.body)
        self.parameters = {parameter.value: parameter for parameter in kernel.parameters}
        if kernel.variables:
            self._add_variables(list(kernel.variables))
        for op in self.flow.parent:
            if isinstance(op, FromAddress):  # A root with no name and no group overlaps all others.
                self.parameters[op.result] = Parameter("", op.result)
        self._by_number = _through_numbers(self.flow)
        self.accesses = self._accesses_of(self.flow.parent)
        self._roots: dict[Value, list[Parameter]] = {}
        self._passed = _passed_in_calls(self.flow)

    def _add_variables(self, names: list[str]) -> None:
        """Count each device variable as a parameter with no name."""
        for op in self.flow.parent:
            if isinstance(op, VariableAddress):
                group = None if op.space == "borrowed" else -1 - names.index(op.variable)
                self.parameters[op.result] = Parameter("", op.result, alias_group=group)

    def within(self, outer: Op) -> Aliasing:
        """This analysis, if only the accesses inside `outer` counted."""
        return self._of(outer.walk())

    def up_to(self, outer: Op) -> Aliasing:
        """This analysis, if only the accesses before `outer` and inside it counted."""
        earlier = takewhile(lambda op: op is not outer, self.flow.parent)
        return self._of([*earlier, *outer.walk()])

    def _of(self, ops: Iterable[Op]) -> Aliasing:
        part = copy.copy(self)
        part.accesses = self._accesses_of(ops)
        return part

    def _accesses_of(self, ops: Iterable[Op]) -> list[Access]:
        return [access for op in ops for access in op.accesses()] + self._by_number

    def roots(self, pointer: Value) -> list[Parameter]:
        """The pointer parameters that `pointer` derives from.

        A pointer that was loaded from a list's table of arrays has the table as its root.
        """
        if pointer not in self._roots:
            seen, pending = set(), [pointer]
            while pending:
                if (value := pending.pop()) not in seen:
                    seen.add(value)
                    pending += self._origins(value)
            self._roots[pointer] = [
                parameter
                for value, parameter in self.parameters.items()
                if value in seen and value.dtype.kind == "pointer"
            ]
        return self._roots[pointer]

    def _origins(self, value: Value) -> list[Value]:
        producer = value.producer
        if value in self._passed:
            return self._passed[value]
        if value in self.flow.sources or producer is None:
            return self.flow.sources.get(value, [])
        if isinstance(producer, FromAddress):
            return []
        if isinstance(producer, Advance | View):
            return producer.operands[:1]
        if isinstance(producer, Select) and value.dtype.kind == "pointer":
            return [producer.x, producer.y]
        return [access.memory for access in producer.accesses()] or producer.operands

    def may_overlap(self, first: Value, second: Value) -> bool:
        """Whether two global pointers can reach the same bytes."""
        groups = [{root.alias_group for root in self.roots(p)} or {None} for p in (first, second)]
        return None in groups[0] | groups[1] or not groups[0].isdisjoint(groups[1])

    def overlapping(self, pointer: Value) -> list[Access]:
        """Every access of the kernel to global memory that `pointer` can reach."""
        return [
            access
            for access in self.accesses
            if is_global(access) and self.may_overlap(pointer, access.memory)
        ]

    def is_constant(self, pointer: Value) -> bool:
        """Whether the kernel never writes to the memory that `pointer` can reach."""
        writes = [access.memory for access in self.overlapping(pointer) if access.writes]
        return all(self._is_listed_in(written, pointer) for written in writes)

    def _is_listed_in(self, array: Value, table: Value) -> bool:
        """Whether `array` was loaded from `table`. The two then share a root, but no bytes."""
        was_read = self._is_direct(table) and not self._is_direct(array)
        return was_read and self.roots(array) == self.roots(table)

    def _is_direct(self, pointer: Value) -> bool:
        """Whether on some path `pointer` derives from a parameter, and is not read from memory."""
        seen, pending = set(), [pointer]
        while pending:
            if (value := pending.pop()) not in seen and value.dtype.kind == "pointer":
                seen.add(value)
                pending += self._origins(value)
        return not seen.isdisjoint(self.parameters)


def _through_numbers(flow: Flow) -> list[Access]:
    """A linked function may write wherever the kernel has taken an address to pass as a number."""
    calls = [op for op in flow.parent if isinstance(op, Call) and not op.pure]
    if not any(x.dtype in (int64, uint64) for call in calls for x in call.arguments):
        return []
    taken = [op.x for op in flow.parent if isinstance(op, Bitcast) and op.dtype is int64]
    return [Access(x, reads=True, writes=True) for x in taken if x.dtype is global_pointer]


def _passed_in_calls(flow: Flow) -> dict[Value, list[Value]]:
    """The values that each parameter and each result of a recursive function may take."""
    passed: dict[Value, list[Value]] = {}
    bodies = {op.label: op.body for op in flow.parent if isinstance(op, Recursive)}
    for call in flow.parent if bodies else ():
        if isinstance(call, RecursiveCall):
            body = bodies[call.label]
            targets, sources = (
                [*body.arguments, *call.results],
                call.operands + body.ops[-1].operands,
            )
            for target, source in zip(targets, sources):
                passed.setdefault(target, []).append(source)
    return passed


def is_global(access: Access) -> bool:
    return access.memory.dtype in (global_pointer, generic_pointer)


def written_parameters(kernel: Kernel) -> set[str]:
    """The names of the pointer parameters that the kernel may write through."""
    aliasing = Aliasing(kernel)
    written = [access.memory for access in aliasing.accesses if access.writes]
    if written and kernel.body.find(FromAddress):  # It may write where it has taken an address.
        written += [op.x for op in kernel.body.find(Bitcast) if op.x.dtype is global_pointer]
    return {root.name for pointer in written for root in aliasing.roots(pointer) if root.name}
