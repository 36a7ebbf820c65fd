"""Stands in for the padding that follows an array on a GPU, into which raw memory may reach.

On the host those bytes belong to someone else, so the access works on a copy.
"""

from __future__ import annotations

import ctypes
import warnings
from collections import defaultdict

from tilekit.errors import TileError
from tilekit.targets.host.device import Device
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import CHUNK, GARBAGE, Range

_ALLOCATION_UNIT = 256  # Bytes.


class Padding:
    """The padding of one launch's arrays. It starts as garbage, and keeps what is written to it."""

    def __init__(self, device: Device):
        self._device = device
        self._bytes = defaultdict[int, ctypes.c_uint8](lambda: ctypes.c_uint8(GARBAGE))
        self._copy = (ctypes.c_uint8 * CHUNK)()
        self._originals: list[ctypes.c_uint8] = []
        self._first_use: TileError | None = None

    def redirect(self, fault: TileError) -> None:
        """Give the raw access that has faulted a copy of its bytes. Some may be in an array."""
        machine = self._device.machine
        address, size = machine.fault_value, machine.fault_detail
        self._originals = [self._byte(at, fault) for at in range(address, address + size)]
        self._copy[:size] = [byte.value for byte in self._originals]
        machine.redirected = ctypes.addressof(self._copy)

    def write_back(self, site: Site) -> None:
        for original, value in zip(self._originals, self._copy):
            original.value = value

    def _byte(self, address: int, fault: TileError) -> ctypes.c_uint8:
        device = self._device
        if device.may_touch(address, 1, writes=bool(device.machine.fault_writes)):
            return ctypes.c_uint8.from_address(address)
        is_padding = any(address in _padding_after(span) for span in device.ranges)
        if not is_padding or device.may_touch(address, 1, writes=False):
            raise fault
        self._first_use = self._first_use or fault
        return self._bytes[address]

    def warn_if_used(self) -> None:
        if use := self._first_use:
            text = (
                f"{use.message}. A GPU would have padding there, so scratch memory took its place"
                "\nhint: debug=True checks every offset into raw memory"
            )
            file, line = (use.location.file, use.location.line) if use.location else ("<kernel>", 0)
            # With no registry, Python shows the warning for every launch, and not just the first.
            warnings.warn_explicit(text, RuntimeWarning, file, line)


def _padding_after(span: Range) -> range:
    size = (span.start - span.stop) % _ALLOCATION_UNIT if span.padded else 0
    return range(span.stop, span.stop + size)
