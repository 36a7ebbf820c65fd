"""Asynchronous copies between global and shared memory, by `cp.async` and by TMA."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tilekit.codegen.addressing import (
    IndexedAddresses,
    Padding,
    TileAddresses,
    groups,
    map_coordinates,
)
from tilekit.codegen.device_maps import MapPool
from tilekit.codegen.emitter import ALL_LANES, Emitter, lowers
from tilekit.codegen.llvm import FALSE, TRUE, Reg, i32, integer
from tilekit.codegen.ring_slots import Slot, advance, await_empty, counters
from tilekit.codegen.shared_access import SharedAccess, SharedAddresses
from tilekit.ir.ops.rings import (
    AwaitCopies,
    CommitCopies,
    Copy,
    CopyGathered,
    CopyTile,
    Fill,
    StoreBoxes,
)
from tilekit.ir.shapes import padded_extent
from tilekit.layout.linear import LinearMap

_BOTH_BLOCKS = integer("i16", 0b11)


@lowers(Fill)
def lower_fill(op: Fill, emit: Emitter) -> None:
    if emit.role_threads is None:  # The producer is a single thread.
        return _fill(op, emit)
    # Of a producer that gathers, one thread looks after the rings that TMA fills.
    code = emit.code
    with code.when(code.icmp("eq", emit.warp, 0)), code.when(emit.target.threads.elect()):
        _fill(op, emit)


def _fill(op: Fill, emit: Emitter) -> None:
    code, copies = emit.code, emit.target.copies
    slot = advance(op, counters(op, emit).filled, emit)
    await_empty(slot, emit)
    copies.arrive_expecting(slot.full, len(_real_boxes(op)) * op.boxes.nbytes)
    if op.paired is None:
        _load_boxes(op, slot, emit)
        return

    paired = emit.scalar(op.paired)
    with code.when(code.binary("xor", paired, TRUE)):
        _load_boxes(op, slot, emit)
    with code.when(paired):
        # The producer of block 1 tells that of block 0 that its slot is free. Block 0 then issues
        # one multicast load, which fills the slots of both.
        meeting = advance(op, counters(op, emit).paired, emit)
        leads = code.icmp("eq", emit.target.threads.special("cluster_ctarank"), 0)
        copies.arrive(meeting.free_in_partner, code.binary("xor", leads, TRUE), rank=i32(0))
        with code.when(leads):
            copies.await_phase(meeting.free_in_partner, meeting.parity)
            _load_boxes(op, slot, emit, _BOTH_BLOCKS)


def _real_boxes(op: Fill) -> dict[int, int]:
    """By its number in the slot, the index at which each box begins that is not all padding."""
    padding, indices = Padding(op.shape, op.true_shape), LinearMap(op.boxes.bits).table()
    return {number: index for number, index in enumerate(indices) if not padding.covers(index)}


def _load_boxes(op: Fill, slot: Slot, emit: Emitter, multicast: Reg | None = None) -> None:
    code, boxes, tensor_map, is_empty = emit.code, op.boxes, op.boxes.tensor_map, FALSE
    if tensor_map is None:
        tensor_map, is_empty = emit.state[MapPool].describe(op, scratch=slot.address)
    corner = map_coordinates(op, emit)
    for number, index in _real_boxes(op).items():
        address = code.add(slot.address, number * padded_extent(boxes.nbytes))
        first, *others = _box_coordinates(op, corner, index, emit)
        # For an empty array, aim the box out of bounds, where TMA reads zeros.
        first = code.select(is_empty, i32(boxes.format.box[0]), first)
        emit.target.copies.load_box(address, tensor_map, [first, *others], slot.full, multicast)


def _box_coordinates(
    op: Fill | StoreBoxes, corner: list[Reg], index: int, emit: Emitter, warps: Sequence[int] = ()
) -> list[Reg]:
    """The coordinates of the box at `index` in the tile. `warps` shifts it for each warp."""
    code, coordinates = emit.code, list(corner)
    for position, axis in enumerate(op.boxes.axes):
        along = LinearMap.coordinate(op.tile_type.shape, axis)
        own = emit.evaluate(LinearMap(map(along, warps)), emit.warp)
        coordinates[position] = code.add(code.add(corner[position], own), along(index))
    return coordinates


@lowers(CopyTile)
def lower_copy_tile(op: CopyTile, emit: Emitter) -> None:
    _copy_vectors(op, TileAddresses(op, op.layout, emit), emit)


@lowers(CopyGathered)
def lower_copy_gathered(op: CopyGathered, emit: Emitter) -> None:
    _copy_vectors(op, IndexedAddresses(op, op.type.dtype.itemsize, emit), emit)


def _copy_vectors(op: Copy, sources: TileAddresses | IndexedAddresses, emit: Emitter) -> None:
    code, layout = emit.code, op.layout
    slot = advance(op, counters(op, emit).filled, emit)
    targets = SharedAddresses(emit, slot.address, layout.threads, op.placement)
    size = op.type.dtype.itemsize << len(op.vector)
    wanted = emit.scalar(op.wanted) if op.wanted else TRUE
    if op.queue.mbarriers:
        await_empty(slot, emit)
    with code.when(emit.is_owner(layout)):
        for key, *_ in groups(layout.registers.table(), op.vector):
            if sources.is_padding(key):
                continue
            mask = sources.inside(key, wanted)
            emit.target.copies.copy(targets[key], sources.pointer(key), size, mask)
    if op.queue.mbarriers:
        emit.target.copies.arrive_when_copied(slot.full)


@lowers(CommitCopies)
def lower_commit_copies(op: CommitCopies, emit: Emitter) -> None:
    emit.target.copies.commit_copies()


@lowers(AwaitCopies)
def lower_await_copies(op: AwaitCopies, emit: Emitter) -> None:
    emit.target.copies.await_copies(op.pending)
    if op.fenced:
        emit.target.copies.fence_async_proxy()


@lowers(StoreBoxes)
def lower_store_boxes(op: StoreBoxes, emit: Emitter) -> None:
    code, copies, threads = emit.code, emit.target.copies, emit.target.threads
    layout, boxes = op.tile.layout, op.boxes
    own_slots = code.add(emit.scalar(op.staging), code.mul(emit.warp, op.slots * boxes.nbytes))
    free = sorted((bit for bit in layout.registers if bit not in boxes.bits), key=op.placement)
    corner = map_coordinates(op, emit)
    padding = Padding(op.tile.shape, op.true_shape)
    real = [keys for keys in groups(emit.keys(op.tile), free) if not padding.covers(keys[0])]

    def slot(number: int) -> Reg:
        return code.add(own_slots, number % op.slots * boxes.nbytes)

    def stage(numbers: range) -> None:
        _await_room(op, numbers, len(real), emit)
        threads.warp_barrier(ALL_LANES)
        for number in numbers:
            access = SharedAccess(emit, slot(number), op.tile.dtype, layout, op.placement, free)
            access.write(emit.fragments[op.tile], real[number])

    def send(numbers: range) -> None:
        copies.fence_async_proxy()
        threads.warp_barrier(ALL_LANES)
        with code.when(threads.elect()):
            for number in numbers:
                # A commit is slow. Only plain stores count each other's groups, one for each box.
                start(slot(number), real[number][0], commits=number == numbers[-1] or not op.adds)

    def store(numbers: range) -> None:
        for step in {"whole": (stage, send), "stage": (stage,), "send": (send,)}[op.part]:
            step(numbers)

    def start(address: Reg, key: int, commits: bool) -> None:
        assert boxes.tensor_map is not None
        coordinates = _box_coordinates(op, corner, key, emit, layout.warps)
        # A box of padding is aimed past the map. Not sending it would upset the count of stores.
        is_real = padding.is_real(key, layout, emit)
        coordinates[0] = code.select(is_real, coordinates[0], _row_length(op, emit))
        # TMA clips a store at the upper bounds, but not at 0.
        with code.when(reduce(code.and_, (code.icmp("sge", each, 0) for each in coordinates))):
            copies.store_box(address, boxes.tensor_map, coordinates, adds=op.adds, commits=commits)

    if op.number is None:
        # Where every box has a slot, they all share one fence.
        size = len(real) if len(real) <= op.slots else 1
        for first in range(0, len(real), size):
            store(range(first, first + size))
        return
    wanted = emit.scalar(op.number)
    with code.when(code.icmp("ult", wanted, len(real))):  # Most steps then take only one branch.
        for number in range(len(real)):
            with code.when(code.icmp("eq", wanted, number)):
                store(range(number, number + 1))


def _await_room(op: StoreBoxes, numbers: range, count: int, emit: Emitter) -> None:
    """Wait until the slots for these boxes, of a warp's `count`, may be written."""
    copies, is_first = emit.target.copies, numbers.start == 0
    if is_first and not op.adds:
        # An earlier tile's stores, perhaps to the same addresses, must finish.
        copies.await_box_stores(op.pending, source_only=False)
        if op.may_overlap:
            emit.barrier()
    elif is_first and (count % op.slots or len(numbers) > 1):
        # The tile before did not end in the last slot, or was sent as one group.
        copies.await_box_stores(0, source_only=True)
    elif numbers.start >= op.slots or op.adds:
        copies.await_box_stores(op.slots - 1, source_only=True)


def _row_length(op: StoreBoxes, emit: Emitter) -> Reg:
    """The extent of the tensor map's first axis."""
    axis = op.boxes.axes[0]
    if axis in op.boxes.clipped:
        return i32(op.tile.shape[axis])
    return emit.code.resize(emit.scalar(op.array.extents[axis]), "i32")
