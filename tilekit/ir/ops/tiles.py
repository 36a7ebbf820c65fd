"""Ops that rearrange or combine the elements of tiles.

The language builds `cat`, `extract`, `insert`, `sort` and byte packing from these few.
"""

from __future__ import annotations

from tilekit.ir.core import Op, Region, Value, op
from tilekit.ir.shapes import padded_shape
from tilekit.ir.types import Shape, TileType, int32
from tilekit.layout.linear import LinearMap


class Rearrangement(Op):
    """An op that computes nothing: each element of its result is an element of `x`."""

    x: Value

    @property
    def source_index(self) -> LinearMap:
        """From an element's index in the result to its index in `x`."""
        raise NotImplementedError


@op("reshape", pure=True)
class Reshape(Rearrangement):
    """The same elements in row-major order, under another shape."""

    x: Value
    shape: Shape

    def result_types(self) -> list[TileType]:
        result = self.x.type.with_shape(self.shape)
        self.require(result.size == self.x.type.size, f"as many elements as {self.shape}")
        return [result]

    @property
    def source_index(self) -> LinearMap:
        return LinearMap.identity(self.x.type.size)


@op("permute", pure=True)
class Permute(Rearrangement):
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of `x`."""

    x: Value
    axes: tuple[int, ...]

    def result_types(self) -> list[TileType]:
        self.require(sorted(self.axes) == list(range(self.x.type.rank)), "each axis once")
        return [self.x.type.with_shape(tuple(self.x.shape[axis] for axis in self.axes))]

    @property
    def source_index(self) -> LinearMap:
        return LinearMap.permutation(self.x.shape, self.axes)


@op("broadcast", pure=True)
class Broadcast(Rearrangement):
    """Repeat `x` along its axes of extent 1. It is a scalar, or has the result's rank."""

    x: Value
    shape: Shape

    def result_types(self) -> list[TileType]:
        fits = all(old in (1, new) for old, new in zip(self.x.shape, self.shape))
        self.require(fits and self.x.type.rank in (0, len(self.shape)), f"to fit {self.shape}")
        return [self.x.type.with_shape(self.shape)]

    @property
    def source_index(self) -> LinearMap:
        return LinearMap.projection(self.shape, self.x.shape)


@op("refit", pure=True)
class Refit(Op):
    """`x`, trimmed or extended to a shape that pads to the same one. New elements are arbitrary."""

    x: Value
    shape: Shape

    def result_types(self) -> list[TileType]:
        self.require(padded_shape(self.shape) == padded_shape(self.x.shape), "one padded shape")
        return [self.x.type.with_shape(self.shape)]


@op("reduce", pure=True)
class Reduce(Op):
    """Combine the elements along `axis`, which is left with extent 1.

    `combine` is pure and associative. It takes a scalar from each input, then another from each
    input, and yields one for each.
    """

    inputs: tuple[Value, ...]
    axis: int
    combine: Region

    def result_types(self) -> list[TileType]:
        shape = self.inputs[0].shape
        self.require(all(x.shape == shape for x in self.inputs), "inputs of one shape")
        kept = (*shape[: self.axis], 1, *shape[self.axis + 1 :])
        return [x.type.with_shape(kept) for x in self.inputs]


@op("scan", pure=True)
class Scan(Op):
    """The inclusive running combination along `axis`. `combine` gets the earlier part first."""

    inputs: tuple[Value, ...]
    axis: int
    combine: Region
    reverse: bool = False

    def result_types(self) -> list[TileType]:
        self.require(len({x.shape for x in self.inputs}) == 1, "inputs of one shape")
        return [x.type for x in self.inputs]


@op("take", pure=True)
class Take(Op):
    """NumPy's `x[indices]`, with int32 coordinates for each axis. Any element, if out of range."""

    x: Value
    indices: tuple[Value, ...]

    def result_types(self) -> list[TileType]:
        shape = self.indices[0].shape
        wanted = [TileType(int32, shape)] * self.x.type.rank
        self.require([each.type for each in self.indices] == wanted, "int32 indices for each axis")
        return [self.x.type.with_shape(shape)]


@op("histogram", pure=True)
class Histogram(Op):
    """How many elements of `x` equal each of 0, 1, ..., `bins` - 1."""

    x: Value
    bins: int

    def result_types(self) -> list[TileType]:
        self.require(self.x.dtype is int32, "int32 elements")
        return [TileType(int32, (self.bins,))]


@op("mma", pure=True)
class Mma(Op):
    """`a @ b + accumulator`, on three matrices or on three batches of equally many.

    `a` and `b` have one dtype, though 8-bit operands may differ in sign or in float format.

    If the tiles are padded, `unpadded` has the rows and columns that matter, and the depth at which
    the sum must stop.
    """

    a: Value
    b: Value
    accumulator: Value
    fast_accumulate: bool = False  # Lets float8 products add up in reduced precision.
    unpadded: Shape = ()

    def result_types(self) -> list[TileType]:
        *batch, rows, columns = self.accumulator.shape
        depth = self.a.shape[-1]
        shapes = (*batch, rows, depth), (*batch, depth, columns)
        self.require(len(batch) <= 1 and (self.a.shape, self.b.shape) == shapes, "matching shapes")
        return [self.accumulator.type]
