"""The tensor memory accelerator, which copies boxes between global and shared memory."""

from __future__ import annotations

import functools
import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilekit.errors import TileError, TileInternalError, located
from tilekit.ir.types import DTYPES, TENSOR_MAP_BYTES, BoundMap, tfloat32
from tilekit.targets.host.device import Chunks, Device, Indices, Snapshot, swizzle
from tilekit.targets.host.mbarriers import Mbarrier, Mbarriers
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import CHUNK, GARBAGE

_ONE_ADD_AT_A_TIME = threading.Lock()  # Blocks run on several threads.
_SHARED_ALIGNMENT = 128
_MASK_BITS = 16  # The width of a multicast mask, which has a bit for each block.


def check_tensor_map(tensor: BoundMap) -> None:
    """Refuse what `cuTensorMapEncodeTiled` would."""
    row_bytes = tensor.box[0] * tensor.dtype.itemsize
    stride_bytes = [stride * tensor.dtype.itemsize for stride in tensor.strides]
    rank = len(tensor.box)
    rules = {
        "one to five axes": 1 <= rank <= 5,
        "an extent for each axis": len(tensor.extents) == rank,
        "a stride for each axis but the first": len(tensor.strides) == rank - 1,
        "a 16-byte aligned address": tensor.address % CHUNK == 0,
        "extents from 1 to 2^32": all(0 < extent <= 1 << 32 for extent in tensor.extents),
        "strides of 0 to 2^40 bytes": all(0 <= stride < 1 << 40 for stride in stride_bytes),
        "strides in multiples of 16 bytes": not any(stride % CHUNK for stride in stride_bytes),
        "box extents from 1 to 256": all(0 < extent <= 256 for extent in tensor.box),
        "box rows in multiples of 16 bytes": row_bytes % CHUNK == 0,
        "box rows as wide as the swizzle": tensor.swizzle_bytes in (0, row_bytes),
        "a swizzle of 32, 64 or 128 bytes": tensor.swizzle_bytes in (0, 32, 64, 128),
    }
    for rule, holds in rules.items():
        if not holds:
            raise TileInternalError(f"compiler bug: a tensor map needs {rule}: {tensor}")


def _round_to_tfloat32(bits: NDArray[np.uint32]) -> None:
    """Round in place to nearest even, as a TMA load through a tfloat32 tensor map does."""
    finite = bits & 0x7F800000 != 0x7F800000
    bits[finite] = (bits + 0xFFF + (bits >> 13 & 1) & 0xFFFFE000)[finite]


class _Box:
    """The box that one TMA instruction copies, and its place in global and in shared memory."""

    def __init__(
        self,
        device: Device,
        tensor: BoundMap,
        address: int,
        origin: list[int],
        *,
        writes: bool,
    ):
        itemsize = tensor.dtype.itemsize
        box_bytes = math.prod(tensor.box) * itemsize
        device.check_shared(address, box_bytes, _SHARED_ALIGNMENT)
        if origin[0] * itemsize % CHUNK:
            raise device.misaligned(CHUNK)
        self.tensor, self.adds = tensor, False
        self.element = np.dtype(f"u{itemsize}")
        offsets = np.arange(address, address + box_bytes, CHUNK)
        self.chunks: Indices = swizzle(offsets, tensor.swizzle_bytes) // CHUNK
        device.check_shared(int(self.chunks.max()) * CHUNK, CHUNK, CHUNK)

        # Clip the box to the tensor. NumPy wants the innermost axis last.
        starts = np.clip(origin, 0, tensor.extents)[::-1]
        stops = np.clip(np.add(origin, tensor.box), 0, tensor.extents)[::-1]
        corner = starts - origin[::-1]
        self.inside = tuple(map(slice, corner, corner + stops - starts))
        self.elements: NDArray[Any] | None = None
        if (starts < stops).all():
            strides = np.array([1, *tensor.strides][::-1]) * itemsize
            size = int((stops - starts - 1) @ strides) + itemsize
            memory = device.global_bytes(
                tensor.address + int(starts @ strides), size, writes=writes
            )
            self.elements = np.ndarray(
                tuple(stops - starts), self.element, memory, 0, tuple(strides)
            )

    def read(self) -> Chunks:
        data = np.zeros(self.tensor.box[::-1], self.element)
        if self.elements is not None:
            data[self.inside] = self.elements
        if self.tensor.dtype is tfloat32:
            _round_to_tfloat32(data)
        return data.view(np.uint8).reshape(-1, CHUNK)

    def write(self, data: Chunks) -> None:
        if self.elements is None:
            return
        given = data.view(self.element).reshape(self.tensor.box[::-1])[self.inside]
        if not self.adds:
            self.elements[...] = given
            return
        with _ONE_ADD_AT_A_TIME, np.errstate(all="ignore"):
            self.elements.view(np.float32)[...] += given.view(np.float32)


@dataclass
class _Store:
    site: Site
    box: _Box
    source: Snapshot
    ends_group: bool
    reading: bool = True  # Whether it may still read its source.


class Tma:
    """The TMA copies of a cluster."""

    def __init__(self, device: Device, mbarriers: Mbarriers, tensors: Sequence[BoundMap]):
        self.device, self.mbarriers = device, mbarriers
        # The launch's maps go by their numbers, and those that threads write by their addresses.
        self.tensors = dict(enumerate(tensors))
        self.loads_in_flight: Counter[int] = Counter()  # For each tensor map.
        self.stores: defaultdict[int, deque[_Store]] = defaultdict(deque)  # For each thread.

    def describe(self, site: Site) -> None:
        device = self.device
        name, box, swizzle_bytes = site.details
        pointer, base, scratch, *numbers = device.wide_operands(2 + 2 * len(box))
        dtype, extents, byte_strides = DTYPES[name], tuple(numbers[: len(box)]), numbers[len(box) :]
        if pointer % TENSOR_MAP_BYTES:
            raise device.misaligned(TENSOR_MAP_BYTES)
        if self.loads_in_flight[pointer]:
            raise device.error("replaces one that a TMA load may still be using")
        if any(stride % CHUNK for stride in byte_strides):
            raise device.error(f"has byte strides {byte_strides}, not all multiples of {CHUNK}")
        device.check_shared(scratch, TENSOR_MAP_BYTES, TENSOR_MAP_BYTES)
        chunks = np.arange(scratch, scratch + TENSOR_MAP_BYTES, CHUNK) // CHUNK
        device.write_asynchronously(device.rank, chunks, GARBAGE)
        strides = tuple(stride // dtype.itemsize for stride in byte_strides)
        self.tensors[pointer] = BoundMap(base, dtype, extents, strides, box, swizzle_bytes)
        with located(site.location):
            check_tensor_map(self.tensors[pointer])

    def load(self, site: Site) -> None:
        """Start a TMA load. Its destination holds garbage until the load completes."""
        device, is_multicast = self.device, site.details
        (key,) = device.wide_operands(1)
        if (tensor := self.tensors.get(key)) is None:
            raise device.error("uses a tensor map that has not been written")
        _, address, mbarrier_address, mask, *origin = device.operands(4 + len(tensor.box))
        box = _Box(device, tensor, address, origin, writes=False)
        data = box.read()
        ranks = (
            [rank for rank in range(_MASK_BITS) if mask >> rank & 1]
            if is_multicast
            else [device.rank]
        )
        for rank in ranks:
            mbarrier = self.mbarriers.find(rank, mbarrier_address)
            device.write_asynchronously(rank, box.chunks, GARBAGE)
            land = functools.partial(self._land, key, box, data, rank, mbarrier)
            mbarrier.in_flight.append((site, land))
            self.loads_in_flight[key] += 1

    def _land(self, key: int, box: _Box, data: Chunks, rank: int, mbarrier: Mbarrier) -> None:
        self.loads_in_flight[key] -= 1
        self.device.write_asynchronously(rank, box.chunks, data)
        mbarrier.receive(size=data.nbytes)

    def store(self, site: Site) -> None:
        number, adds, commits = site.details
        device, tensor = self.device, self.tensors[number]
        address, *origin = device.operands(1 + len(tensor.box))
        if min(origin) < 0:
            raise device.error(f"starts at {tuple(origin)}, but only a load may start below zero")
        box = _Box(device, tensor, address, origin, writes=True)
        box.adds = adds
        source = device.read_asynchronously(box.chunks)
        self.stores[device.current].append(_Store(site, box, source, commits))

    def await_stores(self, site: Site) -> None:
        pending, source_only = site.details
        stores = self.stores[self.device.current]
        ends = [n + 1 for n, store in enumerate(stores) if store.ends_group]
        for store in list(stores)[: ends[-1 - pending] if pending < len(ends) else 0]:
            if store.reading and not store.source.is_intact():
                message = "the source of a TMA store changed before the wait for it"
                raise TileError(message, store.site.location)
            store.reading = False
            if not source_only:
                stores.popleft().box.write(store.source.data)

    def drain(self) -> None:
        """Complete the TMA stores that were still in flight when their threads exited."""
        for stores in self.stores.values():
            for store in stores:
                if store.reading:
                    message = "a block exited while a TMA store could still read its shared memory"
                    raise TileError(message, store.site.location)
                store.box.write(store.source.data)
