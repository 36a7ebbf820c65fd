"""What passes share: rewriting a region, and finding a value's users and an op's surroundings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.ops.control import AnyLoop, For, Yield

Rule = Callable[[Op, Builder], Sequence[Value] | None]


def rewrite(region: Region, rule: Rule, replacements: dict[Value, Value] | None = None) -> None:
    """Offer each op to `rule`, in program order and inner ops first.

    The rule may add ops. It gives the values that replace the op's results, or None to keep the op.
    """
    replacements = {} if replacements is None else replacements
    builder = Builder()
    for op in region.ops:
        if replacements:
            op.substitute(replacements)
        for inner in op.regions:
            rewrite(inner, rule, replacements)
        builder.location = op.location
        results = rule(op, builder)
        if results is None:
            builder.ops.append(op)
        else:
            replacements.update(zip(op.results, results, strict=True))
    region.ops = builder.ops


def replace_uses(region: Region, replacements: dict[Value, Value]) -> None:
    for op in region.walk():
        op.substitute(replacements)


def dependents(ops: Sequence[Op], value: Value) -> list[Op]:
    """Those of `ops` that depend on `value`, directly or not."""
    tainted, found = {value}, []
    for op in ops:
        if any(not tainted.isdisjoint(inner.operands) for inner in op.walk()):
            tainted.update(op.results)
            found.append(op)
    return found


def split_invariants(body: Region) -> tuple[list[Op], list[Op]]:
    """Split a loop's body into the loop-invariant pure ops, and all the others."""
    changing, invariant, varying = set(body.arguments), [], []
    for op in body.ops:
        if op.pure and not op.regions and changing.isdisjoint(op.operands):
            invariant.append(op)
        else:
            varying.append(op)
            changing.update(op.results)
    return invariant, varying


class Structure:
    """A snapshot of who uses each value, and of where each op and region argument stands."""

    def __init__(self, body: Region):
        self.users: defaultdict[Value, list[Op]] = defaultdict(list)
        self.region: dict[Op, Region] = {}
        self.parent: dict[Op, Op | None] = {}
        self.owner: dict[Value, Op] = {}  # The op whose region takes this argument.
        self._record(body, None)

    def _record(self, region: Region, parent: Op | None) -> None:
        for op in region.ops:
            self.region[op], self.parent[op] = region, parent
            for operand in op.operands:
                self.users[operand].append(op)
            for inner in op.regions:
                self.owner.update(dict.fromkeys(inner.arguments, op))
                self._record(inner, op)

    def ancestors(self, op: Op) -> Iterator[Op]:
        """The ops around `op`, innermost first."""
        while (parent := self.parent[op]) is not None:
            yield parent
            op = parent

    def loops(self, op: Op) -> list[Op]:
        return [outer for outer in self.ancestors(op) if isinstance(outer, AnyLoop)]

    def within(self, region: Region, op: Op) -> Op | None:
        """The op of `region` that is `op` or holds it."""
        return next((o for o in (op, *self.ancestors(op)) if self.region[o] is region), None)


def carry_too(loop: AnyLoop, initial: tuple[Value, ...]) -> tuple[tuple[Value, ...], ...]:
    """Let `loop` carry more values. Gives them as its body sees them, and as its results."""
    carried, results = (tuple(x.twin(owner) for x in initial) for owner in (None, loop))
    loop.initial += initial
    loop.body.arguments += carried
    loop.results += results if isinstance(loop, For) else ()
    return carried, results


def yield_too(loop: AnyLoop, values: tuple[Value, ...]) -> None:
    last = loop.body.ops[-1]
    assert isinstance(last, Yield)
    last.values += values


def all_regions(body: Region) -> list[Region]:
    """`body`, and every region within it."""
    return [body, *(region for op in body.walk() for region in op.regions)]
