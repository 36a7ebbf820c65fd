"""Ops on the memory behind pointers.

`order` and `scope` are those of PTX's memory model. The scope of a weak access does not matter.

`vector` is set by a pass: the index bits, lowest address first, that one instruction may cover.
So is `evict_first`, which tells the caches that the tile will not be needed again.
A `raw` access addresses an allocation, which may be longer than the array in it.
"""

from __future__ import annotations

from tilekit.ir.core import Access, Op, Value, op
from tilekit.ir.modes import AtomicFunction, Order, Scope
from tilekit.ir.ops.arithmetic import Number, constant_of
from tilekit.ir.types import DType, Shape, TileType, global_pointer, int64

# In an allocation of at most this many bytes, 32 bits hold the distance between any two elements.
SMALL_ALLOCATION = 2**31 - 1


@op("advance", pure=True)
class Advance(Op):
    """The address `distance` bytes, an int64, past `pointer`."""

    pointer: Value
    distance: Value

    def result_types(self) -> list[TileType]:
        self.require(self.distance.type == TileType(int64), "an int64 distance")
        return [self.pointer.type]


@op("from_address", pure=True)
class FromAddress(Op):
    """The global pointer to an int64 address, which may lie in any array or in none."""

    address: Value

    def result_types(self) -> list[TileType]:
        self.require(self.address.type == TileType(int64), "an int64 address")
        return [TileType(global_pointer)]


@op("view", pure=True)
class View(Op):
    """A strided array in global memory. Extents and strides are integers that count elements.

    Only loads and stores use the result. Branches and loops pass on the base, extents and strides,
    so an access can always find the `View` op behind its operand.
    """

    base: Value
    extents: tuple[Value, ...]
    strides: tuple[Value, ...]
    dtype: DType

    def result_types(self) -> list[TileType]:
        self.require(len(self.extents) == len(self.strides), "a stride for each extent")
        return [self.base.type]


class TileRead(Op):
    """An op that only reads a tile from memory, and so can be started early."""

    order: Order
    vector: tuple[int, ...]

    @property
    def pads_with_zero_bits(self) -> bool:
        """Whether skipped elements may be all zero bits, as TMA and `cp.async` leave them."""
        raise NotImplementedError


def is_zero_bits(number: Number | None) -> bool:
    return number is not None and repr(float(number)) == "0.0"  # -0.0 has its sign bit set.


class TileAccess(Op):
    """An op on the tile of `view` whose first element has the int32 or int64 coordinates `origin`.

    When `checked`, elements outside the view are skipped. If the tile is padded, `unpadded` is its
    true shape. A store skips the padding, and a load may give anything for it.
    """

    view: Value
    origin: tuple[Value, ...]
    checked: bool
    allow_tma: bool
    vector: tuple[int, ...]
    unpadded: Shape

    @property
    def tile_type(self) -> TileType:
        return (self.results or self.operands)[-1].type

    @property
    def true_shape(self) -> Shape:
        return self.unpadded or self.tile_type.shape

    @property
    def array(self) -> View:
        assert isinstance(self.view.producer, View)
        return self.view.producer


@op("load", removable=True)
class Load(TileAccess, TileRead):
    """Read a tile. Skipped elements are `padding`, or anything if that is None."""

    view: Value
    origin: tuple[Value, ...]
    shape: Shape
    padding: Number | None = None
    checked: bool = True
    allow_tma: bool = True
    order: Order = "weak"
    scope: Scope = "device"
    vector: tuple[int, ...] = ()
    unpadded: Shape = ()
    raw: bool = False
    evict_first: bool = False

    def result_types(self) -> list[TileType]:
        self.require(len(self.origin) == len(self.shape) == len(self.array.extents), "one rank")
        return [TileType(self.array.dtype, self.shape)]

    def accesses(self) -> list[Access]:
        return [Access(self.view, reads=True, order=self.order)]

    @property
    def pads_with_zero_bits(self) -> bool:
        return not self.checked or self.padding is None or is_zero_bits(self.padding)


@op("store")
class Store(TileAccess):
    """Write a tile. One that `adds` is a relaxed atomic add of float32, which gives nothing."""

    view: Value
    origin: tuple[Value, ...]
    tile: Value
    checked: bool = True
    allow_tma: bool = True
    order: Order = "weak"
    scope: Scope = "device"
    vector: tuple[int, ...] = ()
    unpadded: Shape = ()
    raw: bool = False
    evict_first: bool = False
    adds: bool = False

    def result_types(self) -> list[TileType]:
        self.require(len(self.origin) == self.tile.type.rank == len(self.array.extents), "one rank")
        self.require(self.tile.dtype == self.array.dtype, "a tile of the view's dtype")
        return []

    def accesses(self) -> list[Access]:
        return [Access(self.view, reads=self.adds, writes=True, order=self.order)]


class IndexedAccess(Op):
    """An op on the elements at `base[offsets]` where `mask` holds, or everywhere if it is None.

    Offsets are int64 and count elements. All operands but `base` have one shape.
    """

    base: Value
    offsets: Value
    mask: Value | None
    vector: tuple[int, ...]
    raw: bool

    def require_one_shape(self) -> None:
        self.require(self.offsets.dtype == int64, "int64 offsets")
        self.require(len({x.shape for x in self.operands[1:]}) == 1, "operands of one shape")


@op("gather", removable=True)
class Gather(IndexedAccess, TileRead):
    """Read elements. Masked ones come from `fill`, which also gives the dtype.

    Elements whose indices differ only in the bits `repeats` are known to be one and the same.
    """

    base: Value
    offsets: Value
    mask: Value | None
    fill: Value
    order: Order = "weak"
    scope: Scope = "device"
    vector: tuple[int, ...] = ()
    raw: bool = False
    repeats: tuple[int, ...] = ()

    def result_types(self) -> list[TileType]:
        self.require_one_shape()
        return [self.fill.type]

    def accesses(self) -> list[Access]:
        return [Access(self.base, reads=True, order=self.order)]

    @property
    def pads_with_zero_bits(self) -> bool:
        return self.mask is None or is_zero_bits(constant_of(self.fill))


@op("prefetch_tile")
class PrefetchTile(Load):
    """Start to bring into L2 what this load would read. The result only lends it a layout."""

    def accesses(self) -> list[Access]:
        return []


@op("prefetch_elements")
class PrefetchElements(Gather):
    """The same for a gather."""

    def accesses(self) -> list[Access]:
        return []


def prefetch_for(load: Load | Gather, covered: tuple[int, ...]) -> Op:
    """A prefetch of the same elements, in which one instruction covers these index bits."""
    kind = PrefetchTile if isinstance(load, Load) else PrefetchElements
    fields = {name: getattr(load, name) for name in load.operand_fields + load.attribute_fields}
    fields["vector"] = covered
    return kind(**fields)


@op("scatter")
class Scatter(IndexedAccess):
    """Write elements."""

    base: Value
    offsets: Value
    mask: Value | None
    values: Value
    order: Order = "weak"
    scope: Scope = "device"
    vector: tuple[int, ...] = ()
    raw: bool = False

    def result_types(self) -> list[TileType]:
        self.require_one_shape()
        return []

    def accesses(self) -> list[Access]:
        return [Access(self.base, writes=True, order=self.order)]


@op("atomic")
class Atomic(IndexedAccess):
    """Update elements atomically, and give their old values (zero where masked).

    Only the function `cas` has `expected`.
    """

    function: AtomicFunction
    base: Value
    offsets: Value
    mask: Value | None
    values: Value
    expected: Value | None = None
    order: Order = "acq_rel"
    scope: Scope = "device"
    vector: tuple[int, ...] = ()
    raw: bool = False

    def result_types(self) -> list[TileType]:
        self.require_one_shape()
        return [self.values.type]

    def accesses(self) -> list[Access]:
        return [Access(self.base, reads=True, writes=True, order=self.order)]
