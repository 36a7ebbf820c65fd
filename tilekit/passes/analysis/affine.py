"""Finds the integer tiles that are a first element, plus a step along each axis.

Unlike the steps of `facts.py`, these may be known only at run time. Each is a scalar that this
analysis emits beside the tile's own op, so a pass that uses it ends by removing dead code.

The first element and the steps wrap round as the tile does, so they are exact within one dtype.
Widening is different: an int32 that overflowed between two elements jumps by 2**32 there.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Op, Value
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import (
    Assume,
    Binary,
    Cast,
    Compare,
    Constant,
    Iota,
    Select,
    Unary,
    constant_of,
)
from tilekit.ir.ops.tiles import Rearrangement, Reshape
from tilekit.ir.types import DType, Shape, int32, int64, uint64
from tilekit.layout.linear import LinearMap, axis_bits, log2
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.refusal import Refusal

_IRREGULAR = "its offsets are not a base plus strides times ranges"
_FROM_DATA = "its offsets come from memory, from a branch, or from the previous iteration"


class Wrap(NamedTuple):
    """`position % limit`, or `where(position < limit, position, ...)`."""

    position: Value
    limit: Value
    result: Value

    @property
    def is_remainder(self) -> bool:
        return not isinstance(self.result.producer, Select)


class Affine(NamedTuple):
    """The steps of a tile. They hold only until any of its `wraps`, each along an axis, sets in.

    A tile that `may_jump` is computed from an int32 that may have overflowed before it was widened.
    """

    steps: tuple[Value, ...]
    wraps: tuple[tuple[int, Wrap], ...] = ()
    may_jump: bool = False

    @property
    def moving_axes(self) -> list[int]:
        return [axis for axis, step in enumerate(self.steps) if constant_of(step) != 0]

    @property
    def counting_axis(self) -> int | None:
        """The axis along which the tile rises by 1, if it changes in no other way."""
        moving = self.moving_axes
        counts = [constant_of(self.steps[axis]) for axis in moving] == [1] and not self.wraps
        return moving[0] if counts else None


def source_axes(indices: LinearMap, shape: Shape, source: Shape) -> dict[int, int] | None:
    """The axis of a tile of `shape` that each axis of `source` becomes, if none is split or merged.

    `indices` leads from an index in `shape` to one in `source`. Axes of extent 1 are left out.
    """
    images = [list(map(indices, axis_bits(shape, axis))) for axis in range(len(shape))]
    wanted = {axis: bits for axis in range(len(source)) if (bits := axis_bits(source, axis))}
    if not all(bits in images for bits in wanted.values()):
        return None
    return {axis: images.index(bits) for axis, bits in wanted.items()}


def _step_dtype(tile: Value) -> DType:
    return int64 if tile.dtype.bitwidth == 64 else int32


class Affines:
    """What is known of the integer and bool tiles that `visit` has been shown, in program order."""

    def __init__(self, facts: Facts, ranges: Ranges):
        self.facts, self.ranges = facts, ranges
        self._firsts: dict[Value, Value] = {}
        self._affines: dict[Value, Affine] = {}
        self._obstacles: dict[Value, str] = {}

    def first(self, tile: Value) -> Value:
        """The element with index 0, as a scalar."""
        if tile.shape and tile not in self._firsts:
            raise Refusal(_FROM_DATA)
        return self._firsts.get(tile, tile)

    def __getitem__(self, tile: Value) -> Affine:
        if tile.shape and tile not in self._affines:
            raise Refusal(self._obstacles.get(tile, _FROM_DATA))
        return self._affines.get(tile, Affine(()))

    def is_uniform(self, tile: Value) -> bool:
        """Whether all the elements of `tile` equal the first."""
        affine = self._affines.get(tile)
        return not tile.shape or affine is not None and not affine.moving_axes and not affine.wraps

    def may_overflow(self, tile: Value) -> bool:
        """Whether `tile` may pass an end of its dtype's range between two of its elements."""
        if self[tile].may_jump:
            return True
        in_one_block = self.facts[tile].within_blocks(1 << tile.dtype.bitwidth - 1)
        is_bounded = self.ranges.of(tile) != tile.dtype.bounds
        return None in in_one_block.steps and not is_bounded and not self.is_uniform(tile)

    def visit(self, op: Op, builder: Builder) -> None:
        """Emit the scalars that describe the result of `op`."""
        if len(op.results) != 1 or not op.result.shape or op.result.dtype.is_float or not op.pure:
            return
        try:
            self._firsts[op.result] = self._first_of(op, builder)
            self._affines[op.result] = self._from_facts(op.result, builder) or self._of(op, builder)
        except Refusal as refusal:
            self._obstacles[op.result] = str(refusal)

    def _first_of(self, op: Op, builder: Builder) -> Value:
        match op:
            case Constant():
                return builder.constant(op.value, op.result.dtype)
            case Iota():
                return builder.constant(0, int32)
            case Rearrangement() if op.x.type.size == 1 and op.x not in self._firsts:
                return builder.emit(Reshape(op.x, ()))
            case Rearrangement():
                return self.first(op.x)
            case Binary() | Compare() | Select() | Cast() | Assume() | Unary():
                fields: dict[str, Any] = {n: self.first(getattr(op, n)) for n in op.operand_fields}
                return builder.emit(type(op)(**fields, **op.attributes))
        raise Refusal(_IRREGULAR)

    def _from_facts(self, tile: Value, builder: Builder) -> Affine | None:
        """The steps of `tile`, if they are constants."""
        known, steps, dtype = self.facts[tile].steps, [], _step_dtype(tile)
        for axis in range(tile.type.rank):
            along = [known[log2(bit)] for bit in axis_bits(tile.shape, axis)]
            step = (along or [0])[0] or 0
            if along != [step << n for n in range(len(along))]:
                return None
            steps.append(int(represent(step, dtype)))
        return Affine(tuple(builder.constant(step, dtype) for step in steps))

    def _of(self, op: Op, builder: Builder) -> Affine:
        if isinstance(op, Rearrangement):
            return self._rearranged(op, builder)
        if all(map(self.is_uniform, op.operands)):
            return Affine((builder.constant(0, _step_dtype(op.result)),) * op.result.type.rank)
        if not op.result.dtype.is_integer or op.result.dtype.bitwidth < 32:
            raise Refusal(_IRREGULAR)
        if (wrap := self._wrap_in(op)) and (axis := self[wrap.position].counting_axis) is not None:
            return self[wrap.position]._replace(wraps=((axis, wrap),))
        match op:
            case Cast() if op.x.dtype in (int32, int64, uint64):  # A uint32 often wraps at 0.
                x, widens = self[op.x], op.dtype.bitwidth > op.x.dtype.bitwidth
                steps = tuple(builder.cast(step, _step_dtype(op.result)) for step in x.steps)
                return Affine(steps, x.wraps, self.may_overflow(op.x) if widens else x.may_jump)
            case Assume():
                promised = (
                    builder.emit(Assume(step, op.divisor)) if constant_of(step) is None else step
                    for step in self[op.x].steps
                )
                return self[op.x]._replace(steps=tuple(promised))
            case Binary():
                return self._arithmetic(op, builder)
        raise Refusal(_IRREGULAR)

    def _rearranged(self, op: Rearrangement, builder: Builder) -> Affine:
        steps = [builder.constant(0, _step_dtype(op.x))] * op.result.type.rank
        if self.is_uniform(op.x):
            return Affine(tuple(steps))
        x = self[op.x]
        if (axes := source_axes(op.source_index, op.result.shape, op.x.shape)) is None:
            raise Refusal(_IRREGULAR)
        for old, new in axes.items():
            steps[new] = x.steps[old]
        return Affine(tuple(steps), tuple((axes[axis], wrap) for axis, wrap in x.wraps), x.may_jump)

    def _arithmetic(self, op: Binary, builder: Builder) -> Affine:
        x, y, dtype = self[op.x], self[op.y], _step_dtype(op.result)
        if op.function in ("add", "sub"):
            steps = (builder.binary(op.function, *pair) for pair in zip(x.steps, y.steps))
            wraps = tuple(dict.fromkeys(x.wraps + y.wraps))
            return Affine(tuple(steps), wraps, x.may_jump or y.may_jump)
        shift = constant_of(op.y)
        if op.function == "shl" and shift is not None and 0 <= shift < dtype.bitwidth - 1:
            factor = builder.constant(1 << int(shift), dtype)
        elif op.function == "mul" and self.is_uniform(op.y):
            factor = builder.cast(self.first(op.y), dtype)
        elif op.function == "mul" and self.is_uniform(op.x):
            x, factor = y, builder.cast(self.first(op.x), dtype)
        else:
            raise Refusal(_IRREGULAR)
        return x._replace(steps=tuple(builder.binary("mul", step, factor) for step in x.steps))

    def _wrap_in(self, op: Op) -> Wrap | None:
        match op:
            case Binary(function="mod" | "truncmod") if self.is_uniform(op.y):
                return Wrap(op.x, op.y, op.result)
            case Select(condition=Value(producer=Compare(predicate="lt", x=x, y=limit))):
                return Wrap(x, limit, op.result) if x is op.x and self.is_uniform(limit) else None
        return None
