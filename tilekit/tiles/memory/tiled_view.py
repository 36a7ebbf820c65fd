"""An array together with the shape of the tiles in which it is read and written."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged, builtin
from tilekit.ir.core import Value
from tilekit.ir.modes import AtomicFunction
from tilekit.ir.types import DType, Shape, float32
from tilekit.language.arguments import constant_enum, constant_ints
from tilekit.language.broadcasting import broadcast
from tilekit.language.methods import method_of
from tilekit.language.modes import MemoryOrder, MemoryScope, PaddingMode
from tilekit.language.operands import assigned
from tilekit.language.promotion import fits
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.atomics import update_atomically
from tilekit.tiles.memory.elements import elements_at
from tilekit.tiles.memory.tile_access import AccessOptions, Index, Tiling


def _atomic_store(function: AtomicFunction) -> Callable[..., None]:
    def method(self: TiledView, index: Index, update: TileLike, /) -> None:
        if function in ("min", "max") and self.dtype.is_float:  # cuTile's programs expect this.
            problem = f"atomic_store_{function} works on integers, not on {self.dtype}"
            raise TileTypeError(problem, hint=f"atomic_{function} takes floats")
        tiling = self.tiling
        elements = elements_at(tiling.array, tiling.indices(tiling.origin(index)))
        if function == "add" and self.dtype is float32:  # As a tile, which TMA can add.
            tiling.add(index, elements.one_each(update, "the update"))
            return
        update_atomically(function, elements, update, MemoryOrder.RELAXED, MemoryScope.DEVICE)

    method.__name__ = method.__qualname__ = f"atomic_store_{function}"
    method.__doc__ = f"A relaxed `atomic_{function}` on the tile at `index`, with no result."
    return method


class TiledView(Staged):
    """An array as a grid of equal tiles, which may overlap or leave gaps."""

    def __init__(self, tiling: Tiling, padding_mode: PaddingMode):
        self.tiling, self.padding_mode = tiling, padding_mode

    def flatten(self) -> Sequence[Value]:
        return self.tiling.array.flatten()

    def rebuild(self, values: Sequence[Value]) -> Self:
        tiling = self.tiling._replace(array=self.tiling.array.rebuild(values))
        return type(self)(tiling, self.padding_mode)

    def structure(self) -> Hashable:
        return self.dtype, self.tile_shape, self.traversal_steps, self.padding_mode

    def __repr__(self) -> str:
        return f"<tiled view[{self.dtype}, {self.tile_shape}] of {self.tiling.array.name}>"

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self.tiling.array.dtype

    @property
    def tile_shape(self) -> Shape:
        """The shape of each tile."""
        return self.tiling.shape

    @property
    def traversal_steps(self) -> tuple[int, ...]:
        """How many elements apart neighbouring tiles start, along each axis."""
        return self.tiling.steps

    def num_tiles(self, axis: int) -> Tile:
        """How many tiles start inside the array along `axis`, as an int32."""
        return self.tiling.tiles_along(axis)

    def load(
        self,
        index: Index,
        *,
        check_bounds: bool = True,
        latency: int | None = None,
        allow_tma: bool | None = None,
    ) -> Tile:
        """Read the tile at `index`, with the options of `load`."""
        options = AccessOptions(check_bounds, latency, allow_tma)
        return self.tiling.load(index, self.padding_mode, options)

    def store(
        self,
        index: Index,
        tile: TileLike,
        *,
        check_bounds: bool = True,
        latency: int | None = None,
        allow_tma: bool | None = None,
    ) -> None:
        """Write `tile`, broadcast to the tile shape, at `index`, with the options of `store`."""
        value = broadcast(assigned(tile, self.dtype, "the stored tile"), self.tile_shape)
        self.tiling.store(index, value, AccessOptions(check_bounds, latency, allow_tma))

    atomic_store_add = _atomic_store("add")
    atomic_store_min = _atomic_store("min")
    atomic_store_max = _atomic_store("max")
    atomic_store_and = _atomic_store("and")
    atomic_store_or = _atomic_store("or")
    atomic_store_xor = _atomic_store("xor")


@method_of(Array)
@builtin
def tiled_view(
    array: Array,
    tile_shape: int | Shape,
    *,
    padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
    traversal_steps: int | tuple[int, ...] | None = None,
) -> TiledView:
    """The array as a grid of tiles that start `traversal_steps` apart, by default edge to edge."""
    tiling = Tiling.of(array, tile_shape, name="`tile_shape`")
    if traversal_steps is not None:
        steps = constant_ints(traversal_steps, "`traversal_steps`")
        usable = all(step > 0 and fits(step, array.index_dtype) for step in steps)
        if len(steps) != array.ndim or not usable:
            raise TileTypeError(
                f"`traversal_steps` is {steps}, but it needs a positive {array.index_dtype} "
                f"for each of {array.ndim} axes"
            )
        tiling = tiling._replace(steps=steps)
    return TiledView(tiling, constant_enum(padding_mode, PaddingMode, "`padding_mode`"))
