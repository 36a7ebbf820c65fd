"""mbarriers, and the TMA loads and `st.async` stores that complete on them.

Each lands as late as it can: when no thread can run and one waits on its mbarrier, or at a test.
"""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable

from tilekit.errors import TileError
from tilekit.targets.host.device import Device
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import MBARRIER_TAG

NOT_AN_MBARRIER = "uses an mbarrier that has not been initialized, or has been overwritten"


class Mbarrier:
    """An mbarrier's state. Only its phase count, which waiters poll, is in shared memory."""

    def __init__(self, pointer: int, arrivals: int):
        self.words = (ctypes.c_uint32 * 2).from_address(pointer)
        self.words[:] = [0, MBARRIER_TAG]
        self.arrivals = self.missing_arrivals = arrivals
        self.missing_bytes = 0
        self.in_flight: deque[tuple[Site, Callable[[], None]]] = deque()

    def __str__(self) -> str:
        return (
            f"phase {self.words[0]} lacks {self.missing_arrivals} of {self.arrivals} arrivals"
            f" and {self.missing_bytes} bytes"
        )

    def receive(self, arrivals: int = 0, size: int = 0) -> None:
        self.missing_arrivals -= arrivals
        self.missing_bytes -= size
        if self.missing_arrivals == self.missing_bytes == 0:
            self.missing_arrivals = self.arrivals
            self.words[0] += 1

    def land_phase(self) -> None:
        phase = self.words[0]
        while self.in_flight and self.words[0] == phase:
            _, land = self.in_flight.popleft()
            land()


class Mbarriers:
    """The mbarriers of a cluster, by their host addresses."""

    def __init__(self, device: Device):
        self.device = device
        self.initialized: dict[int, Mbarrier] = {}

    def _locate(self, rank: int, address: int) -> int:
        self.device.check_peer(rank)
        self.device.check_shared(address, 8, 8)
        return self.device.blocks[rank].shared + address

    def find(self, rank: int, address: int) -> Mbarrier:
        mbarrier = self.initialized.get(self._locate(rank, address))
        if mbarrier is None or mbarrier.words[1] != MBARRIER_TAG:
            raise self.device.error(NOT_AN_MBARRIER)
        return mbarrier

    def initialize(self, site: Site) -> None:
        pointer = self._locate(self.device.rank, *self.device.operands(1))
        if pointer in self.initialized and self.initialized[pointer].in_flight:
            raise self.device.error("resets an mbarrier while a copy is still to complete on it")
        self.initialized[pointer] = Mbarrier(pointer, site.details)

    def arrive(self, site: Site) -> None:
        expected_bytes, is_remote = site.details
        address, rank = self.device.operands(2)
        mbarrier = self.find(rank if is_remote else self.device.rank, address)
        if mbarrier.missing_arrivals <= 0:
            raise self.device.error(f"is one arrival too many: {mbarrier}")
        mbarrier.receive(arrivals=1, size=-expected_bytes)

    def send(self, site: Site) -> None:
        device, size = self.device, site.details
        address, mbarrier_address, rank = device.operands(3)
        word = device.wide_operands(4)[-1].to_bytes(8, "little", signed=True)[:size]
        mbarrier = self.find(rank, mbarrier_address)
        device.check_shared(address, size, size)

        def land() -> None:
            ctypes.memmove(device.blocks[rank].shared + address, word, size)
            mbarrier.receive(size=size)

        mbarrier.in_flight.append((site, land))

    def land_tested(self, site: Site) -> None:
        """Let four tests in five succeed, so that the code for both outcomes gets to run."""
        (address,) = self.device.operands(1)
        mbarrier = self.find(self.device.rank, address)
        if (address + mbarrier.words[0]) % 5:
            mbarrier.land_phase()

    def land_awaited(self) -> bool:
        """Complete the copies that some thread is waiting for. Return whether there were any."""
        watched = self.device.watched_addresses()
        awaited = [m for at, m in self.initialized.items() if m.in_flight and at in watched]
        for mbarrier in awaited:
            mbarrier.land_phase()
        return bool(awaited)

    def check_drained(self) -> None:
        for mbarrier in self.initialized.values():
            for site, _ in mbarrier.in_flight:
                raise TileError(f"a block exited without waiting for {site.action}", site.location)
