"""Loads and stores whole tiles of an array."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.memory import Load, Store, View
from tilekit.ir.types import Shape, int32
from tilekit.language.arguments import (
    checked_axis,
    checked_permutation,
    constant_bool,
    shape_of_rank,
)
from tilekit.language.broadcasting import reshaped
from tilekit.language.modes import MemoryOrder, MemoryScope, PaddingMode
from tilekit.language.operands import assigned, converted, literal, tile_index
from tilekit.language.tile import Scalar, Tile, TileLike
from tilekit.tiles.memory.access_options import (
    LOAD_ORDERS,
    STORE_ORDERS,
    check_latency,
    ordering,
    padding,
    tma_allowed,
)
from tilekit.tiles.memory.array import Array, checked_array, limit_magnitude
from tilekit.tiles.memory.elements import coordinate, run_from, watch_bounds

Index = Scalar | tuple[Scalar, ...]
Order = Literal["C", "F"] | tuple[int, ...]


class AccessOptions(NamedTuple):
    """The options of a load or store, as the user gave them."""

    check_bounds: object
    latency: object
    allow_tma: object
    memory_order: object = MemoryOrder.WEAK
    memory_scope: object = MemoryScope.NONE


class Tiling(NamedTuple):
    """An array seen as a grid of tiles, whose axis `i` runs along the array's axis `axes[i]`."""

    array: Array
    axes: tuple[int, ...]
    shape: Shape  # May be (), for tiles that are single elements.
    steps: tuple[int, ...]

    @staticmethod
    def of(array: object, shape: object, order: object = "C", name: str = "`shape`") -> Tiling:
        """The tiles that partition an array."""
        source = checked_array(array)
        extents = shape_of_rank(shape, source.ndim, name)
        return Tiling(source, _axes(order, source.ndim), extents, extents or (1,) * source.ndim)

    @property
    def block(self) -> Shape:
        """The shape that the IR moves, which has at least one axis."""
        return self.shape or (1,) * max(self.array.ndim, 1)

    def tiles_along(self, axis: object) -> Tile:
        along = checked_axis(axis, self.array.ndim)
        extent = self.array.extents[self.axes[along]]
        if (most := int32.bounds[1] * self.steps[along]) < extent.dtype.bounds[1]:
            limit_magnitude(extent, most, f"`{self.array.name}` has too many tiles for an int32")
        return Tile(converted(current().binary("ceildiv", extent, self.steps[along]), int32))

    def origin(self, index: object) -> tuple[Value, ...]:
        """The coordinates of the first element of the tile at `index`."""
        positions = tile_index(index, self.array.ndim)
        dtype = self.array.index_dtype
        return tuple(coordinate(at, step, dtype) for at, step in zip(positions, self.steps))

    def indices(self, origin: tuple[Value, ...]) -> list[Value]:
        """For each axis of the array, the index of every element of the tile at `origin`."""
        rank = len(origin)
        runs = [run_from(origin[axis], self.block[axis], axis, rank) for axis in range(rank)]
        return [runs[self.axes.index(axis)] for axis in range(rank)]

    def load(self, index: object, padding_mode: object, options: AccessOptions) -> Tile:
        view, origin, checked = self._locate(index, options)
        fill = padding(padding_mode, self.array.dtype)
        order, scope = ordering(options.memory_order, options.memory_scope, LOAD_ORDERS)
        tma = tma_allowed(options.allow_tma)
        tile = current().emit(Load(view, origin, self.block, fill, checked, tma, order, scope))
        return Tile(reshaped(tile, self.shape))

    def store(self, index: object, tile: Value, options: AccessOptions) -> None:
        view, origin, checked = self._locate(index, options)
        order, scope = ordering(options.memory_order, options.memory_scope, STORE_ORDERS)
        tma = tma_allowed(options.allow_tma)
        current().add(Store(view, origin, reshaped(tile, self.block), checked, tma, order, scope))

    def add(self, index: object, tile: Value) -> None:
        view, origin, _ = self._locate(index, AccessOptions(True, None, None))
        current().add(Store(view, origin, reshaped(tile, self.block), order="relaxed", adds=True))

    def _locate(
        self, index: object, options: AccessOptions
    ) -> tuple[Value, tuple[Value, ...], bool]:
        """The view and origin of an access, and whether it checks bounds."""
        check_latency(options.latency)
        array, origin = self.array, self.origin(index)
        checked = constant_bool(options.check_bounds, "`check_bounds`")
        if not checked and current().kernel.options.debug:
            watch_bounds(array, self.indices(origin))
        extents = tuple(array.extents[axis] for axis in self.axes)
        strides = tuple(array.element_strides[axis] for axis in self.axes)
        if array.ndim == 0:
            extents = strides = (literal(1, int32),)
            origin = (literal(0, int32),)
        return current().emit(View(array.base, extents, strides, array.dtype)), origin, checked


def _axes(order: object, rank: int) -> tuple[int, ...]:
    if not isinstance(order, str):
        return checked_permutation(order, rank, "`order`")
    if order not in ("C", "F"):
        raise TileTypeError(f"`order` must be 'C', 'F' or a tuple of axes, not {order!r}")
    return tuple(range(rank) if order == "C" else reversed(range(rank)))


@builtin
def num_tiles(array: Array, /, axis: int, shape: int | Shape, order: Order = "C") -> Tile:
    """How many tiles of `shape` cover an array along `axis`, as an int32. See `load`."""
    return Tiling.of(array, shape, order).tiles_along(axis)


@builtin
def load(
    array: Array,
    /,
    index: Index,
    shape: int | Shape,
    *,
    order: Order = "C",
    padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
    check_bounds: bool = True,
    latency: int | None = None,
    allow_tma: bool | None = None,
    memory_order: MemoryOrder = MemoryOrder.WEAK,
    memory_scope: MemoryScope = MemoryScope.NONE,
) -> Tile:
    """Cut an array into tiles of `shape`, and read the one at `index`.

    `load(a, (i, j), (m, n))` is NumPy's `a[i*m:(i+1)*m, j*n:(j+1)*n]`. The shape () reads the one
    element at `index`, as a scalar.

    Args:
        order: Permutes the array's axes before it is cut. "F" reverses them.
        padding_mode: What stands for elements outside the array.
        check_bounds: False promises that the whole tile lies inside the array.
        latency: A hint from 1 to 10, which is accepted and has no effect.
        allow_tma: False keeps this load off the tensor memory accelerator.
        memory_order: WEAK, or RELAXED or ACQUIRE together with a `memory_scope`.
    """
    options = AccessOptions(check_bounds, latency, allow_tma, memory_order, memory_scope)
    return Tiling.of(array, shape, order).load(index, padding_mode, options)


@builtin
def store(
    array: Array,
    /,
    index: Index,
    tile: TileLike,
    *,
    order: Order = "C",
    check_bounds: bool = True,
    latency: int | None = None,
    allow_tma: bool | None = None,
    memory_order: MemoryOrder = MemoryOrder.WEAK,
    memory_scope: MemoryScope = MemoryScope.NONE,
) -> None:
    """Write `tile` where `load` would read a tile of its shape, skipping what lies outside.

    The tile's dtype must promote to the array's. The options are those of `load`, but
    `memory_order` is WEAK, RELAXED or RELEASE.
    """
    value = assigned(tile, checked_array(array).dtype, "the stored tile")
    options = AccessOptions(check_bounds, latency, allow_tma, memory_order, memory_scope)
    Tiling.of(array, value.shape, order, "the shape of the tile").store(index, value, options)
