"""Turns jumps into the simplest structure that will hold them.

Tracing ends every path with an `Exit` to a label, and remembers the variables there. Closing the
label then looks at where its exits lie. One alone at the end just disappears. Exits that end the
arms of an `If` become its yields. Only the others need a `Block`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.frontend.interpreter.merging import Join
from tilekit.frontend.values.context import Context
from tilekit.frontend.values.objects import Key, State
from tilekit.frontend.values.progress import Progress, merged
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.ops.control import Block, Exit, If, Unreachable, Yield


class Label:
    """A place that the ops traced from now on may exit to."""

    def __init__(self, trace: Context):
        self.trace = trace
        self.number = next(trace.label_numbers)
        self.start = len(trace.ops)
        self.states: dict[Op, State] = {}
        self._first_progress = trace.progress
        self._progress: dict[Op, Progress] = {}
        self._holders: set[Op] = set()  # This label's exits, and the ops that contain them.

    def exit(self, state: State) -> None:
        exit = self.trace.add(Exit(self.number))
        self.states[exit], self._progress[exit] = state, self.trace.progress

    def close(self, name_of: Callable[[Key], str], operand: str = "... if ...") -> State | None:
        """Go on from the label with the merged state, or give None if nothing reaches it."""
        ops = self.trace.ops
        if not self.states:
            return None
        if len(self.states) == 1 and ops[-1] in self.states:
            return self._resume(ops.pop())
        if not self._find_holders(ops[self.start :]):
            return None
        self._flatten_tail(ops)
        first = next(index for index in range(self.start, len(ops)) if ops[index] in self._holders)
        if ops[first] in self.states:
            return self._resume(ops.pop())

        construct = ops[first:]
        del ops[first:]
        sites = self._sites(construct)
        ends = [self._progress[site[-1]] for site in sites]
        self.trace.progress = merged(self._first_progress, ends)
        join = Join(self.trace, len(sites), _defined_in(construct))
        state = join.merge([self.states[site[-1]] for site in sites], name_of, operand)
        as_yields = _final_if(construct) is construct[0] and self._only_at_ends(construct)
        for path, site in enumerate(sites):
            values = join.operands(path)
            at_end = as_yields or site is construct
            ending = Yield(values) if at_end else Exit(self.number, values)
            ending.location = site[-1].location
            site[-1:] = [*join.conversions[path], ending]

        results = tuple(join.results.values())
        if as_yields:
            _give_results(construct, results)
        else:
            block = Block(self.number, Region([], construct))
            block.location = construct[0].location
            construct = [_with_results(block, results)]
        for op in [construct[0], *join.constants]:
            self.trace.add(op)
        return state

    def _resume(self, exit: Op) -> State:
        self.trace.progress = self._progress[exit]
        return self.states[exit]

    def _find_holders(self, ops: Sequence[Op]) -> bool:
        found = False
        for op in ops:
            inside = [self._find_holders(region.ops) for region in op.regions]
            if op in self.states or any(inside):
                self._holders.add(op)
                found = True
        return found

    def _flatten_tail(self, ops: list[Op]) -> None:
        """Where just one arm of the final `If` comes to this label, move its ops after the `If`."""
        while (branch := _final_if(ops)) in self._holders and branch:
            arms = [arm for arm in branch.regions if not self._holders.isdisjoint(arm.ops)]
            if len(arms) == 2:
                for arm in arms:
                    self._flatten_tail(arm.ops)
                return
            self._holders.remove(branch)
            ops[-1:], arms[0].ops = arms[0].ops, [Yield()]

    def _sites(self, ops: list[Op]) -> list[list[Op]]:
        """The lists of ops that end with an exit to this label."""
        regions = [region for op in ops if op in self._holders for region in op.regions]
        sites = [site for region in regions for site in self._sites(region.ops)]
        return [*sites, ops] if ops[-1] in self.states else sites

    def _only_at_ends(self, ops: list[Op]) -> bool:
        last = _final_if(ops) or ops[-1]
        if [op for op in ops if op in self._holders] != [last]:
            return False
        return all(self._only_at_ends(arm.ops) for arm in last.regions)


def _final_if(ops: Sequence[Op]) -> If | None:
    """The `If` that ends `ops`, provided that control never reaches the op after it."""
    if isinstance(ops[-1], Unreachable) and isinstance(branch := ops[-2], If):
        return branch
    return None


def _give_results(ops: list[Op], results: tuple[Value, ...]) -> None:
    """Make the final `If`, whose innermost arms now yield, pass `results` on."""
    if branch := _final_if(ops):
        for arm in branch.regions:
            _give_results(arm.ops, tuple(Value(result.type) for result in results))
        _with_results(branch, results)
        ops[-1] = Yield(results)


def _with_results(op: If | Block, results: tuple[Value, ...]) -> Op:
    op.results, op.types = results, tuple(result.type for result in results)
    for result in results:
        result.producer = op
    return op


def _defined_in(ops: list[Op]) -> set[Value]:
    values: set[Value] = set()
    for op in Region([], ops).walk():
        values.update(op.results, *(region.arguments for region in op.regions))
    return values
