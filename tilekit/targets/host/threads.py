"""The thread language's primitives on the CPU target."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.llvm import Reg, i32
from tilekit.codegen.thread_primitives import Simt
from tilekit.errors import TileIndexError
from tilekit.ir.modes import Scope
from tilekit.targets.host.code import HostFunction
from tilekit.targets.host.device import Device
from tilekit.targets.host.primitives import HostMemory, HostThreads
from tilekit.targets.host.sites import Request, Site
from tilekit.targets.host.state import Status


class HostSimt(Simt):
    code: HostFunction

    def sync_block(self) -> None:
        HostThreads(self.code, self.arch).barrier(i32(0))

    def count_in_block(self, predicate: Reg) -> Reg:
        """Only one thread runs at a time, so adding needs no atomic."""
        code = self.code
        code.block["tally"] = 0
        self.sync_block()
        code.block["tally"] = code.add(code.block["tally"], code.resize(predicate, "i32"))
        self.sync_block()
        count = code.block["tally"]
        self.sync_block()
        return count

    def await_grid(self) -> None:
        self.code.run("await_grid", self.code.site("a barrier of the grid"))

    def exit_thread(self) -> None:
        self.code.run("suspend", i32(Status.EXITED.value))

    def ballot(self, members: Reg, predicate: Reg) -> Reg:
        return self._find_lanes(members, self.code.resize(predicate, "i32"), i32(1))

    def match(self, members: Reg, word: Reg) -> Reg:
        return self._find_lanes(members, word, word)

    def _find_lanes(self, members: Reg, word: Reg, wanted: Reg) -> Reg:
        site = self.code.site("a vote")
        return self.code.run("find_lanes", word, wanted, members, site, returns="i32")

    def active_lanes(self) -> Reg:
        return self.code.run("active_lanes", self.code.distinct_site("activemask"), returns="i32")

    def fence(self, scope: Scope) -> None:
        HostMemory(self.code, self.arch).fence(scope)

    def shared_origin(self) -> Reg:
        memory = HostMemory(self.code, self.arch)
        return memory.shared_pointer(memory.shared_base())

    def shared_bytes(self) -> Reg:
        return self.code.machine["shared_bytes"]

    def check_index(
        self, in_bounds: Reg, array: str, indices: Sequence[Reg], extents: Sequence[Reg]
    ) -> None:
        with self.code.when(self.code.not_(in_bounds)):
            self.code.request(Request.OUT_OF_BOUNDS, [array, len(indices)], [*indices, *extents])


def raise_out_of_bounds(device: Device, site: Site) -> None:
    """Serve the request of `check_index`, in the words of the checks under `debug`."""
    array, rank = site.details
    numbers = device.wide_operands(2 * rank)
    index, shape = tuple(numbers[:rank]), tuple(numbers[rank:])
    place = f"{device.name_block(device.rank)}, thread {tuple(device.threads[device.current].tid)}"
    problem = f"index {index} is out of bounds for array {array} of shape {shape}"
    raise TileIndexError(f"{site.location}: {place}: {problem}", site.location)
