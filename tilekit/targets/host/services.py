"""The instructions that Python emulates, because they are rare and simpler in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tilekit.arch import WARP
from tilekit.ir.types import BoundMap
from tilekit.targets.host.device import Device
from tilekit.targets.host.mbarriers import Mbarriers
from tilekit.targets.host.padding import Padding
from tilekit.targets.host.sites import Request, Site
from tilekit.targets.host.state import Status
from tilekit.targets.host.threads import raise_out_of_bounds
from tilekit.targets.host.tma import Tma
from tilekit.targets.host.wgmma import Wgmma


class Services:
    """Serves the requests of one cluster."""

    def __init__(self, device: Device, tensor_maps: Sequence[BoundMap], padding: Padding):
        self.device = device
        self.mbarriers = Mbarriers(device)
        self.tma = Tma(device, self.mbarriers, tensor_maps)
        self.at_cluster_barrier: list[int] = []
        wgmma = Wgmma(device)
        self.handlers: dict[str, Callable[[Site], None]] = {
            Request.CLUSTER_BARRIER: self._arrive_at_cluster_barrier,
            Request.INIT_MBARRIER: self.mbarriers.initialize,
            Request.ARRIVE: self.mbarriers.arrive,
            Request.TEST_PHASE: self.mbarriers.land_tested,
            Request.SEND: self.mbarriers.send,
            Request.DESCRIBE: self.tma.describe,
            Request.LOAD_BOX: self.tma.load,
            Request.STORE_BOX: self.tma.store,
            Request.AWAIT_BOX_STORES: self.tma.await_stores,
            Request.WGMMA: wgmma.issue,
            Request.WGMMA_COMMIT: wgmma.commit,
            Request.WGMMA_WAIT: wgmma.wait,
            Request.WGMMA_COLLECT: wgmma.collect,
            Request.WRITE_BACK: padding.write_back,
            Request.OUT_OF_BOUNDS: functools.partial(raise_out_of_bounds, device),
        }

    def serve(self) -> None:
        self.device.machine.report_exit = True
        site = self.device.site_of(self.device.current)
        self.handlers[site.action](site)

    def unblock(self) -> bool:
        """Complete deferred work that a thread now waits for. Return whether there was any."""
        return self._open_cluster_barrier() or self.mbarriers.land_awaited()

    def finish(self) -> None:
        self.device.machine.report_exit = False
        self.mbarriers.check_drained()
        self.tma.drain()

    def _arrive_at_cluster_barrier(self, site: Site) -> None:
        warp = self.device.current // WARP
        self.at_cluster_barrier.append(warp)
        self.device.set_warp_status(warp, Status.PARKED)

    def _open_cluster_barrier(self) -> bool:
        live_warps = sum(block.live_threads for block in self.device.blocks) // WARP
        if not 0 < live_warps == len(self.at_cluster_barrier):
            return False
        while self.at_cluster_barrier:
            self.device.set_warp_status(self.at_cluster_barrier.pop(), Status.READY)
        return True
