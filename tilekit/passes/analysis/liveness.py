"""Finds what some ops depend on, through data and control flow, and drops everything else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import AnyLoop, Block, ControlFlow, Exit, For, If, Loop, Yield
from tilekit.passes.analysis.rewriting import Structure


class Flow(Structure):
    """A `Structure` that also knows which values each loop, branch and block passes on."""

    def __init__(self, body: Region):
        super().__init__(body)
        self.exits: defaultdict[Op, list[Exit]] = defaultdict(list)
        # For each result or carried value of control flow, the values that it may take.
        self.sources: defaultdict[Value, list[Value]] = defaultdict(list)
        self.target: dict[Op, ControlFlow] = {}  # The op that a terminator gives values to.
        for op, parent in self.parent.items():
            if isinstance(op, Exit):
                blocks = (outer for outer in self.ancestors(op) if isinstance(outer, Block))
                self.target[op] = next(block for block in blocks if block.label == op.label)
                self.exits[self.target[op]].append(op)
            elif isinstance(op, Yield) and isinstance(parent, ControlFlow):
                self.target[op] = parent
            elif isinstance(op, AnyLoop):
                self._connect(op.carried, op.initial)
                self._connect(op.results, op.carried)
        for terminator, target in self.target.items():
            self._connect(target.merged, terminator.operands)

    def _connect(self, targets: Iterable[Value], sources: Iterable[Value]) -> None:
        for target, source in zip(targets, sources):
            self.sources[target].append(source)


class Slice:
    """A backward program slice: `roots`, and every op and value that they depend on.

    It does not go on to the operands of an op for which `is_given` holds.
    """

    def __init__(
        self,
        flow: Flow,
        roots: Iterable[Op | Value],
        is_given: Callable[[Op], bool] = lambda op: False,
    ):
        self.flow = flow
        self.ops: set[Op] = set()
        self.values: set[Value] = set()
        pending = list(roots)
        while pending:
            item = pending.pop()
            if isinstance(item, Value) and item not in self.values:
                self.values.add(item)
                pending += flow.sources.get(item, ())
                pending += filter(None, [item.producer or flow.owner.get(item)])
            elif isinstance(item, Op) and item in flow.parent and item not in self.ops:
                self.ops.add(item)
                pending += filter(None, [flow.parent[item]])
                pending += () if is_given(item) else self._needs(item)

    def _needs(self, op: Op) -> Iterable[Op | Value]:
        if isinstance(op, For):
            return op.start, op.stop, op.step
        if isinstance(op, Block):
            return self.flow.exits[op]
        if isinstance(op, Loop) or op in self.flow.target:
            return ()
        if isinstance(op, If):
            return [op.condition]
        return [*op.operands, *(region.ops[-1] for region in op.regions)]

    def prune(self, region: Region) -> None:
        """Remove from `region` the ops, results and carried values that are not in the slice."""
        *ops, terminator = region.ops
        region.ops = [op for op in ops if op in self.ops] + [terminator]
        for op in region.ops[:-1]:
            for inner in op.regions:
                self.prune(inner)
            if isinstance(op, ControlFlow):
                self._prune_merged(op)

    def _prune_merged(self, op: ControlFlow) -> None:
        kept = [n for n, value in enumerate(op.merged) if value in self.values]
        if len(kept) == len(op.merged):
            return

        def keep(values: Iterable[Value]) -> tuple[Value, ...]:
            return tuple(value for n, value in enumerate(values) if n in kept)

        yields = [region.ops[-1] for region in op.regions if isinstance(region.ops[-1], Yield)]
        for terminator in [*self.flow.exits[op], *yields]:
            assert isinstance(terminator, Yield | Exit)
            terminator.values = keep(terminator.values)
        op.results = keep(op.results)
        if isinstance(op, AnyLoop):
            index = [op.index] if isinstance(op, For) else []
            op.initial, op.body.arguments = keep(op.initial), [*index, *keep(op.carried)]
        else:
            assert isinstance(op, If | Block)
            op.types = tuple(result.type for result in op.results)


def remove_dead_code(kernel: Kernel) -> None:
    keep_effects(kernel.body)


def keep_effects(region: Region) -> None:
    """Remove every op that has no effect, and that no op with an effect depends on."""
    flow = Flow(region)
    Slice(flow, [op for op in flow.parent if has_effect(op)]).prune(region)


def has_effect(op: Op) -> bool:
    return op.is_ordered if op.removable else not op.terminator
