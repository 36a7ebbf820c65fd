"""Appends ops to regions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilekit.errors import Location
from tilekit.ir.core import Op, OpT, Region, Value
from tilekit.ir.folding import fold
from tilekit.ir.modes import BinaryFunction, Predicate
from tilekit.ir.ops.arithmetic import Binary, Cast, Compare, Constant, Number
from tilekit.ir.types import DType, Shape, TileType


class Builder:
    """Adds ops to the end of a list, stamped with the current source location."""

    def __init__(self, ops: list[Op] | None = None, location: Location | None = None):
        self.ops: list[Op] = [] if ops is None else ops
        self.location = location

    def add(self, op: OpT) -> OpT:
        op.location = op.location or self.location
        self.ops.append(op)
        return op

    def emit(self, op: Op) -> Value:
        """Add an op that has one result, or what it folds to, and give that result."""
        folded = fold(op)
        return folded if isinstance(folded, Value) else self.add(folded).result

    @contextmanager
    def region(self, *types: TileType) -> Iterator[Region]:
        """Build a new region, with arguments of the given types."""
        region, outer = Region([Value(type) for type in types]), self.ops
        self.ops = region.ops
        try:
            yield region
        finally:
            self.ops = outer

    def constant(self, value: Number, dtype: DType, shape: Shape = ()) -> Value:
        return self.emit(Constant(value, TileType(dtype, shape)))

    def cast(self, x: Value, dtype: DType) -> Value:
        return self.emit(Cast(x, dtype))

    def binary(self, function: BinaryFunction, x: Value, y: Value | Number) -> Value:
        return self.emit(Binary(function, x, self._like(x, y)))

    def compare(self, predicate: Predicate, x: Value, y: Value | Number) -> Value:
        return self.emit(Compare(predicate, x, self._like(x, y)))

    def _like(self, model: Value, x: Value | Number) -> Value:
        return x if isinstance(x, Value) else self.constant(x, model.dtype, model.shape)
