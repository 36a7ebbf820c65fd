"""Rewrites a write of a tile so that it writes, and computes, only one half of the tile.

A *half* is picked by the highest index bit of one axis. It is traced backwards from the write, and
each op on the way gets a twin that computes only the half that its user needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tilekit.ir.builder import Builder
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Constant, Iota
from tilekit.ir.ops.control import AnyLoop, Block, ControlFlow, Exit, If, Loop, Yield
from tilekit.ir.ops.memory import IndexedAccess, Load, Store, TileAccess
from tilekit.ir.ops.tiles import Broadcast, Mma, Rearrangement, Reduce, Reshape, Scan
from tilekit.ir.types import TileType
from tilekit.layout.linear import LinearMap, axis_bits
from tilekit.passes.analysis.coalescing import moved_tile
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.refusal import Refusal


class Halver:
    """Adds the twins to a kernel's `body`. `which` is the int32 that says which half, 0 or 1."""

    def __init__(self, body: Region, which: Value):
        self.flow, self.which = Flow(body), which
        self.twins: dict[tuple[Op, int], Op] = {}
        self.merged: dict[tuple[Value, int], tuple[Value, Value]] = {}
        # Operands are filled in later, since a loop's values depend on themselves.
        self.unfinished: list[Callable[[], None]] = []

    def halve_write(self, write: Store | IndexedAccess, axis: int) -> Op:
        """Replace `write` with its twin, and give that. The whole tiles are left as dead code."""
        twin = self._twin(write, axis)
        self.flow.region[write].ops.remove(write)
        while self.unfinished:
            self.unfinished.pop()()
        return twin

    def _half(self, value: Value, axis: int | None) -> Value:
        if axis is None:
            return value
        op = value.producer or self.flow.owner[value]
        if isinstance(op, ControlFlow):
            is_result = value in op.results
            merged = op.merged[op.results.index(value)] if is_result else value
            return self._merged_half(op, merged, axis)[is_result]
        return self._twin(op, axis).results[op.results.index(value)]

    def _twin(self, op: Op, axis: int) -> Op:
        if (op, axis) in self.twins:
            return self.twins[op, axis]
        builder, twin = Builder(location=op.location), op.clone({})
        for result in twin.results:
            result.type = _halved(result.type, axis)
        if isinstance(twin, Load | Reshape | Broadcast):
            twin.shape = twin.result.shape
        elif isinstance(twin, Constant):
            twin.type = twin.result.type
        if isinstance(twin, TileAccess) and isinstance(op, TileAccess):
            origin = list(twin.origin)
            distance = self._distance(moved_tile(op).shape[axis], origin[axis], builder)
            origin[axis] = builder.binary("add", origin[axis], distance)
            twin.origin = tuple(origin)
        elif isinstance(twin, Iota):
            counted = builder.emit(Iota(twin.size // 2))
            distance = self._distance(twin.size, counted, builder)
            twin = Binary("add", counted, builder.emit(Broadcast(distance, counted.shape)))
        if not isinstance(op, Iota):
            self.unfinished.append(partial(self._halve_operands, twin, _operand_axes(op, axis)))
        self.twins[op, axis] = builder.add(twin)
        ops = self.flow.region[op].ops
        ops[ops.index(op) : ops.index(op)] = builder.ops
        return twin

    def _distance(self, extent: int, like: Value, builder: Builder) -> Value:
        return builder.binary("mul", builder.cast(self.which, like.dtype), extent // 2)

    def _halve_operands(self, twin: Op, axes: Sequence[int | None]) -> None:
        remaining = iter(axes)
        twin.map_operands(lambda operand: self._half(operand, next(remaining)))

    def _merged_half(self, op: ControlFlow, whole: Value, axis: int) -> tuple[Value, Value]:
        """Let `op` pass on a half too. Gives it as the op's body sees it, and as its result."""
        if (whole, axis) not in self.merged:
            type, position = _halved(whole.type, axis), op.merged.index(whole)
            inside = result = Value(type, op)
            if isinstance(op, AnyLoop):
                op.body.arguments.append(inside := Value(type))
                op.initial += (op.initial[position],)
            else:
                assert isinstance(op, If | Block)
                op.types += (type,)
            op.results += () if isinstance(op, Loop) else (result,)
            for end in self._ends(op):
                end.values += (end.values[position],)
            self.unfinished.append(partial(self._halve_sources, op, len(op.merged) - 1, axis))
            self.merged[whole, axis] = inside, result
        return self.merged[whole, axis]

    def _ends(self, op: ControlFlow) -> list[Yield | Exit]:
        lasts = (region.ops[-1] for region in op.regions)
        return [*self.flow.exits[op], *(last for last in lasts if isinstance(last, Yield))]

    def _halve_sources(self, op: ControlFlow, position: int, axis: int) -> None:
        holders: list[tuple[Op, str]] = [(end, "values") for end in self._ends(op)]
        for holder, field in holders + [(op, "initial")] * isinstance(op, AnyLoop):
            half = self._half(getattr(holder, field)[position], axis)  # It may lengthen the field.
            values = getattr(holder, field)
            setattr(holder, field, (*values[:position], half, *values[position + 1 :]))


def _halved(type: TileType, axis: int) -> TileType:
    return type.with_shape(tuple(n // 2 if a == axis else n for a, n in enumerate(type.shape)))


def _operand_axes(op: Op, axis: int) -> list[int | None]:
    """For each operand, the axis to halve if the op's tile is halved along `axis`, or None."""
    if isinstance(op, Mma):
        rank = op.result.type.rank
        return [None if axis == rank - 1 else axis, None if axis == rank - 2 else axis, axis]
    if isinstance(op, Rearrangement):
        return [_source_axis(op.x, op.source_index, axis_bits(op.result.shape, axis)[-1])]
    is_across = isinstance(op, Reduce | Scan) and op.axis != axis
    if (
        is_across
        or op.elementwise
        and op.pure
        or isinstance(op, Constant | Load | Store | IndexedAccess)
    ):
        return [axis if operand.shape else None for operand in op.operands]
    raise Refusal(f"a {op.name} needs the whole tile")


def _source_axis(source: Value, indices: LinearMap, bit: int) -> int | None:
    if not (image := indices(bit)):
        return None
    for axis in range(source.type.rank):
        if axis_bits(source.shape, axis)[-1:] == [image]:
            return axis
    raise Refusal("a reshape mixes the halves")
