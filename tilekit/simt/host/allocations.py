"""Gives the memory of dropped device arrays to new ones.

The driver is slow to allocate, and waits for every kernel before it frees. So dropped blocks are
collected, and after one wait for the whole batch, arrays of the same sizes can have them.
"""

from __future__ import annotations

import collections
import functools
import threading
import weakref
from typing import NamedTuple

from tilekit.runtime.device_array import free
from tilekit.runtime.gpu.driver import Device, call
from tilekit.usage_errors import OutOfMemoryError

_BATCH = 10
_SHARE_OF_MEMORY = 1 / 40  # A batch is full at this size too. Beyond two batches, blocks are freed.


class _Block(NamedTuple):
    pointer: int
    size: int


class Allocator:
    """The memory of one device's arrays."""

    def __init__(self, device: Device):
        self._device, self._lock = device, threading.RLock()
        self._most_bytes = _SHARE_OF_MEMORY * call("cuDeviceTotalMem", device.handle)
        self._dropped = collections.deque[_Block]()  # Kernels may still be using these.
        self._spare: list[_Block] = []

    def allocate(self, owner: object, size: int) -> int:
        """The address of `size` bytes, which last as long as `owner`."""
        with self._lock:
            block = self._take_spare(size)
            if block is None and self._is_batch_full(size):
                self._recycle()
                block = self._take_spare(size)
            block = block or self._new_block(size)
        weakref.finalize(owner, self._drop, block).atexit = False
        return block.pointer

    def clear(self) -> None:
        """Give back to the driver all the memory that no array has."""
        with self._lock:
            self._spare += self._take_dropped()
            self._free_spare()

    def _drop(self, block: _Block) -> None:
        # The garbage collector may call this at any time, so it takes no lock.
        if self._is_batch_full(block.size, batches=2):
            free(self._device, block.pointer)
        else:
            self._dropped.append(block)

    def _is_batch_full(self, next_size: int, batches: int = 1) -> bool:
        sizes = [block.size for block in self._dropped.copy()]
        return len(sizes) >= batches * _BATCH or sum(sizes) + next_size > batches * self._most_bytes

    def _take_spare(self, size: int) -> _Block | None:
        for position, block in enumerate(self._spare):
            if block.size == size:
                return self._spare.pop(position)
        return None

    def _take_dropped(self) -> list[_Block]:
        return [self._dropped.popleft() for _ in range(len(self._dropped))]

    def _recycle(self) -> None:
        self._free_spare()
        if batch := self._take_dropped():
            with self._device.activated():
                call("cuCtxSynchronize")
            self._spare = batch

    def _free_spare(self) -> None:
        while self._spare:
            free(self._device, self._spare.pop().pointer)

    def _new_block(self, size: int) -> _Block:
        with self._device.activated():
            try:
                return _Block(int(call("cuMemAlloc", size)), size)
            except OutOfMemoryError:
                self.clear()
                return _Block(int(call("cuMemAlloc", size)), size)


@functools.cache
def allocator_of(device: Device) -> Allocator:
    return Allocator(device)
