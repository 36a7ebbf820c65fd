"""Whether anything sees the elements that a gather reads after its index has wrapped round.

    rows = first + arange(64)
    a = gather(A, (rows % M)[:, None] * stride + ...)
    scatter(C, ..., mma(a, b), mask=(rows < M)[:, None])

`% M` only keeps the load inside its array. The rows that it changes reach nothing but rows that
the store leaves out, so the load may as well skip them.
"""

from __future__ import annotations

from collections.abc import Iterator

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import Assume, Binary, Cast, Constant, Iota, Select
from tilekit.ir.ops.control import AnyLoop, BlockCount, BlockId, For
from tilekit.ir.ops.memory import Atomic, Scatter
from tilekit.ir.ops.tiles import Mma, Rearrangement, Reduce
from tilekit.passes.analysis.affine import Affines, Wrap, source_axes
from tilekit.passes.analysis.bounds import are_equal, as_bound, conjuncts, unshaped
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.refusal import Refusal

_SMALL = 4096
_SEEN = "its index wraps round, and no store's mask discards the elements that it then reads"


def check_unseen(tile: Value, axis: int, wrap: Wrap, flow: Flow, affines: Affines) -> None:
    """Refuse if an effect may depend on the elements of `tile` whose index along `axis` wraps."""
    index = unshaped(wrap.position).producer
    assert index is not None
    seen, pending = set(), [(tile, axis)]
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        value, axis = item
        if flow.owner.get(value) in flow.loops(index):  # The next iteration has another index.
            raise Refusal(_SEEN)
        pending += [(target, axis) for target, sources in flow.sources.items() if value in sources]
        for user in flow.users[value]:
            if isinstance(user, Scatter | Atomic):
                if not _discards(user, value, axis, wrap, flow, affines):
                    raise Refusal(_SEEN)
            elif user not in flow.target and not isinstance(user, AnyLoop):
                pending += _reached(user, value, axis)


def _reached(op: Op, x: Value, axis: int) -> Iterator[tuple[Value, int]]:
    """The results of `op`, each with the axis that `axis` of its operand `x` turns into."""
    rank = x.type.rank
    match op:
        case Rearrangement() if axes := source_axes(op.source_index, op.result.shape, x.shape):
            yield op.result, axes[axis]
        case Mma() if (x, axis) not in ((op.a, rank - 1), (op.b, rank - 2)):
            yield op.result, axis
        case Reduce() if op.axis != axis:
            yield from ((result, axis) for result in op.results)
        case _ if op.elementwise and op.pure:
            yield from ((result, axis) for result in op.results)
        case _:
            raise Refusal(_SEEN)


def _discards(
    op: Scatter | Atomic, tile: Value, axis: int, wrap: Wrap, flow: Flow, affines: Affines
) -> bool:
    """Whether `op` only writes `tile`, and only where the index is below its limit."""
    if tile in (op.offsets, op.mask) or any(flow.users[result] for result in op.results):
        return False
    return any(
        (bound.axis, unshaped(bound.position)) == (axis, unshaped(wrap.position))
        and not (bound.inclusive or bound.is_lower)
        and are_equal(bound.limit, wrap.limit)
        for term, indices in conjuncts(op.mask)
        if (bound := as_bound(term, indices, tile.shape, affines))
    )


def counts_up_from_zero(index: Value, kernel: Kernel, flow: Flow) -> bool:
    """Whether `index` only adds and scales block indices and loop counts, by small constants.

    It is then negative only in a grid that has more rows than its dtype can number. A divisor may
    be any difference of sizes, such as the number of rows left in a group of blocks.
    """
    sizes = {p.value for p in kernel.parameters if p.minimum is not None and p.minimum >= 0}
    seen, pending = set(), [(index, False)]
    while pending:
        if (item := pending.pop()) in seen or item[0] in sizes and item[1]:
            continue
        seen.add(item)
        value, is_divisor = item
        parts: list[Value] | None
        match value.producer or flow.owner.get(value):
            case Iota() | BlockId() | BlockCount():
                parts = []
            case Constant(value=number) if 0 <= number <= _SMALL or is_divisor:
                parts = []
            case Rearrangement(x=x) | Assume(x=x) | Binary(function="truncmod", x=x):
                parts = [x]
            case Cast(x=x) if x.dtype.is_signed and value.dtype.is_signed:
                parts = [x] if value.dtype.bitwidth >= 32 else None
            case Binary(function="truncdiv" | "floordiv" | "ceildiv" | "mod", x=x, y=y):
                parts = [x]
                pending.append((y, True))
            case Binary(function="add" | "mul" | "min" | "max", x=x, y=y) | Select(x=x, y=y):
                parts = [x, y]
            case Binary(function="sub", x=x, y=y) if is_divisor:
                parts = [x, y]
            case For() as loop if value is loop.index:
                parts = [x for x in (loop.start, loop.step) if x not in sizes]
            case _:
                parts = flow.sources.get(value)
        if parts is None:
            return False
        pending += [(part, is_divisor) for part in parts]
    return True
