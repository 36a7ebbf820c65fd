"""Stands in for the padding that follows an array on a GPU, into which raw memory may reach.

On the host those bytes belong to someone else, so the access works on a copy.
"""

from __future__ import annotations

import ctypes
import warnings
from collections import defaultdict
from collections.abc import Sequence

from tilekit.errors import TileError
from tilekit.targets.host.device import Device
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import CHUNK, GARBAGE

_ALLOCATION_UNIT = 256  # Bytes.


class Padding:
    """The padding of one launch's arrays. It starts as garbage, and keeps what is written to it."""

    def __init__(self, device: Device, arrays: Sequence[tuple[int, int]]):
        self._device = device
        self._spans = [(stop, stop + (start - stop) % _ALLOCATION_UNIT) for start, stop in arrays]
        self._bytes = defaultdict[int, ctypes.c_uint8](lambda: ctypes.c_uint8(GARBAGE))
        self._copy = (ctypes.c_uint8 * CHUNK)()
        self._originals: list[ctypes.c_uint8] = []
        self._first_use: TileError | None = None

    def redirect(self, address: int, size: int) -> int:
        """The address of a copy of the bytes that a raw access wants. Some may be in an array."""
        self._originals = [self._byte(at, address, size) for at in range(address, address + size)]
        self._copy[:size] = [byte.value for byte in self._originals]
        return ctypes.addressof(self._copy)

    def write_back(self, site: Site) -> None:
        for original, value in zip(self._originals, self._copy):
            original.value = value

    def _byte(self, at: int, address: int, size: int) -> ctypes.c_uint8:
        if any(start <= at < stop for start, stop in self._device.ranges):
            return ctypes.c_uint8.from_address(at)
        if not any(start <= at < stop for start, stop in self._spans):
            raise self._device.outside_arrays(address, size)
        self._first_use = self._first_use or self._device.outside_arrays(address, size)
        return self._bytes[at]

    def warn_if_used(self) -> None:
        if use := self._first_use:
            text = (
                f"{use.message}. A GPU would have padding there, so scratch memory took its place"
                "\nhint: debug=True checks every offset into raw memory"
            )
            file, line = (use.location.file, use.location.line) if use.location else ("<kernel>", 0)
            # With no registry, Python shows the warning for every launch, and not just the first.
            warnings.warn_explicit(text, RuntimeWarning, file, line)
