"""Ops that overlap the loading of tiles with the work on them.

A `Ring` is a queue of shared-memory slots. A `Fill` or a `Copy` starts to load the next free slot,
`Acquire` gives the oldest slot not yet taken, and `Release` frees the oldest one taken. The ring
counts fills, acquires and releases, so passes can move these ops between iterations and warps
without carrying a slot number along.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from tilekit.ir.core import Access, Op, Region, Value, op
from tilekit.ir.ops.hardware import BUFFER
from tilekit.ir.ops.memory import TileAccess
from tilekit.ir.types import BoxFormat, Shape, TileType, bool_, int32
from tilekit.layout.linear import Layout, LinearMap

MBARRIER_BYTES = 8
MBARRIERS_PER_SLOT = 3


# A roaming map has two more axes than its view, each of `ROAMING_EXTENT` and with these strides in
# bytes. TMA's addresses wrap round at 64 bits, so the two reach every aligned address.
ROAMING_EXTENT = 1 << 30
ROAMING_STRIDES = (16, 16 * ROAMING_EXTENT)


class Boxes(NamedTuple):
    """How TMA moves a tile: as boxes of one format.

    A map that `roams` serves a view whose base or extents the kernel computes. Two more
    coordinates lead from the map's base to the view's. Along the `clipped` axes the map is just
    one tile long, and the tile starts so far into it that both end where the view does.
    """

    tensor_map: int | None  # Indexes `Kernel.tensor_maps`. If None, the kernel builds the map.
    format: BoxFormat
    axes: tuple[int, ...]  # The view's axes in the map's order.
    bits: tuple[int, ...]  # The tile's index bits that tell boxes apart.
    roams: bool = False
    clipped: tuple[int, ...] = ()

    @property
    def nbytes(self) -> int:
        """The size of one box."""
        return math.prod(self.format.box) * self.format.dtype.itemsize


@op("ring", removable=True)
class Ring(Op):
    """A queue of `stages` slots in shared memory.

    With `mbarriers`, a producer warp fills the slots by TMA. Each slot has three mbarriers: "full",
    "empty", and "free in the partner block" for multicast. Without `mbarriers`, the threads that
    read the slots also fill them, by `Copy`, and synchronize by `AwaitCopies` and barriers. A ring
    that `is_gathered` has mbarriers, but the producer's whole warpgroup fills it by `Copy`.
    """

    slots: Value
    mbarriers: Value | None
    slot_bytes: int
    stages: int
    is_gathered: bool = False

    def result_types(self) -> list[TileType]:
        return [BUFFER]

    def accesses(self) -> list[Access]:
        return [] if self.mbarriers else [Access(self.slots, writes=True)]


class RingOp(Op):
    ring: Value

    @property
    def queue(self) -> Ring:
        assert isinstance(self.ring.producer, Ring)
        return self.ring.producer


@op("fill")
class Fill(RingOp, TileAccess):
    """Start to load a tile by TMA, padded with zeros.

    Where `paired` holds, the other block of the cluster wants the same tile, and one load serves
    both.
    """

    ring: Value
    view: Value
    origin: tuple[Value, ...]
    shape: Shape
    boxes: Boxes
    paired: Value | None = None
    unpadded: Shape = ()

    @property
    def tile_type(self) -> TileType:
        return TileType(self.array.dtype, self.shape)


class Copy(RingOp):
    """Start to load a tile by `cp.async`, padded with zeros. Each thread loads its own elements.

    Where `wanted` does not hold, nothing is read.
    """

    type: TileType
    layout: Layout
    placement: LinearMap
    vector: tuple[int, ...]
    wanted: Value | None

    def accesses(self) -> list[Access]:
        return [Access(self.operands[1], reads=True)]  # The view or the base.


@op("copy_tile")
class CopyTile(Copy, TileAccess):
    """The `Copy` that stands for a `Load`."""

    ring: Value
    view: Value
    origin: tuple[Value, ...]
    checked: bool
    type: TileType
    layout: Layout
    placement: LinearMap
    vector: tuple[int, ...]
    wanted: Value | None = None
    unpadded: Shape = ()

    @property
    def tile_type(self) -> TileType:
        return self.type


@op("copy_gathered")
class CopyGathered(Copy):
    """The `Copy` that stands for a `Gather`."""

    ring: Value
    base: Value
    offsets: Value
    mask: Value | None
    type: TileType
    layout: Layout
    placement: LinearMap
    vector: tuple[int, ...]
    wanted: Value | None = None


@op("delegate")
class Delegate(RingOp):
    """A `CopyGathered` that the producer will run, with all that its loop does to find addresses.

    Until the roles are split, this keeps that work together, and apart from the consumers' own.
    """

    ring: Value
    body: Region


ProducersFill = Fill | Delegate


@op("acquire")
class Acquire(RingOp):
    """Wait for the next slot to be full, and give it as a buffer."""

    ring: Value
    is_full: bool = False  # A `Peek` has seen so, and there is nothing to wait for.

    def result_types(self) -> list[TileType]:
        return [BUFFER]


@op("peek")
class Peek(RingOp):
    """Whether the slot that the next `Acquire` will take is full. If it `waits`, until it is."""

    ring: Value
    waits: bool = False

    def result_types(self) -> list[TileType]:
        return [TileType(bool_)]


@op("release")
class Release(RingOp):
    """Free the oldest slot held. With `keep` (0 or 1), only if more than `keep` slots are held."""

    ring: Value
    keep: int | None = None
    fenced: bool = False  # Start with `fence.proxy.async`, so that TMA waits for threads' loads.


@op("read_slots")
class ReadSlots(RingOp):
    """Take, read and free a slot for each part of a tile. The index `bits` tell the parts apart.

    `body` does elementwise work on the tile, which runs part by part, and yields the result.
    """

    ring: Value
    body: Region
    type: TileType
    placement: LinearMap  # Within one slot.
    bits: tuple[int, ...]

    def result_types(self) -> list[TileType]:
        return [self.type]


@op("send")
class Send(RingOp):
    """Put a scalar in the next slot, for the other warp role. One thread writes it."""

    ring: Value
    x: Value


@op("receive")
class Receive(RingOp):
    """Wait for the scalar that the other warp role sends next, and free its slot."""

    ring: Value
    type: TileType
    fenced: bool = False  # Follow with `fence.proxy.async`, so that later TMA loads come after it.

    def result_types(self) -> list[TileType]:
        return [self.type]


@op("commit_copies")
class CommitCopies(Op):
    """`cp.async.commit_group`: make a group of the copies started since the last commit."""


@op("await_copies")
class AwaitCopies(Op):
    """`cp.async.wait_group`: wait for all but the `pending` latest groups of copies.

    Until then the copies may still write `buffers`.
    """

    buffers: tuple[Value, ...]
    pending: int
    fenced: bool = False  # Follow with `fence.proxy.async`, so that wgmma sees the data.

    def accesses(self) -> list[Access]:
        return [Access(buffer, writes=True) for buffer in self.buffers]


@op("store_boxes")
class StoreBoxes(TileAccess):
    """A `Store` by TMA. Each warp sends its own boxes, via `slots` boxes of room in `staging`.

    If it `may_overlap` the tile that it stored last, it waits for all warps to finish with that.
    A warp's latest `pending` boxes are those of other stores, and need not finish first.
    With `number`, a warp sends only that one of its boxes, if it has so many. Where every box has a
    slot, one op can do the `part` "stage", which fills the slots, and a later one "send".
    """

    staging: Value
    view: Value
    origin: tuple[Value, ...]
    tile: Value
    placement: LinearMap  # Within one box.
    boxes: Boxes
    slots: int = 1
    may_overlap: bool = False
    unpadded: Shape = ()
    pending: int = 0
    adds: bool = False
    number: Value | None = None
    part: Literal["whole", "stage", "send"] = "whole"

    @property
    def tile_type(self) -> TileType:
        return self.tile.type

    @property
    def boxes_per_warp(self) -> int:
        return 1 << sum(bit not in self.tile.layout.warps for bit in self.boxes.bits)

    def accesses(self) -> list[Access]:
        return [Access(self.view, writes=True)]


@op("roles")
class Roles(Op):
    """The first `consumers` threads run `consumer`, and the rest `producer`, at the same time.

    `buffers` are in use for as long as either runs.
    """

    buffers: tuple[Value, ...]
    producer: Region
    consumer: Region
    consumers: int
    is_hungry: bool = False  # The consumers need every register that the producer can do without.

    @property
    def gathers(self) -> bool:
        """Whether a whole warpgroup runs `producer`, and not a single thread."""
        return bool(self.producer.find(Copy))

    @property
    def self_described(self) -> list[Fill]:
        """The fills whose tensor maps the producer writes itself."""
        return [fill for fill in self.producer.find(Fill) if fill.boxes.tensor_map is None]

    @property
    def is_busy(self) -> bool:
        """Whether the producer needs many registers, since it gathers or writes tensor maps."""
        return self.gathers or bool(self.self_described)


@op("take_turn")
class TakeTurn(Op):
    """Wait at a named barrier until the consumer warpgroup before has run a `PassTurn`."""


@op("pass_turn")
class PassTurn(Op):
    """Let the next consumer warpgroup go past its `TakeTurn`, and so issue its wgmmas."""


@op("keep_pace")
class KeepPace(Op):
    """Begin a tile, after waiting for blocks that are behind for at most so many `looks`."""

    looks: Value


@op("pin", elementwise=True)
class Pin(RingOp):
    """`x`, computed before anything that follows. The ring must have a slot held.

    ptxas lifts a wgmma wait to the top of its basic block, above the work that should overlap the
    wgmma. This op ends the basic block, by waiting on the held slot's mbarrier, which is known to
    be full and so costs almost nothing.
    """

    x: Value
    ring: Value

    def result_types(self) -> list[TileType]:
        return [self.x.type]


@op("user_grid", pure=True)
class UserGrid(Op):
    """An extent of the grid that the user launched a persistent kernel on."""

    axis: int

    def result_types(self) -> list[TileType]:
        return [TileType(int32)]
