"""Places the wait for each wgmma product as late as its users allow."""

from __future__ import annotations

from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import Exit, For
from tilekit.ir.ops.hardware import AwaitProducts, Product
from tilekit.ir.ops.rings import Acquire, Delegate, Release, RingOp
from tilekit.passes.analysis.rewriting import Structure, replace_uses
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.rings import loads_share_a_ring, reads_slots_only


@kernel_pass(needs={Stage.UNITS}, gives={Stage.WAITS}, before={Stage.LAYOUTS})
def place_waits(kernel: Kernel) -> None:
    """Insert each `AwaitProducts`, and delay the release of a slot until its readers are done."""
    _Waits(Structure(kernel.body), {}).place(kernel.body)


def sums_in_flight(loop: For, structure: Structure) -> list[int]:
    """The positions of the carried sums that can stay in flight from one iteration to the next.

    Only wgmma may touch such a sum. The list is empty unless every wgmma in the loop adds to one.
    """
    if loop.body.find(Exit) or loads_share_a_ring(loop):
        return []
    # Products in flight hold two slots of a ring, and `cp.async` needs a third to copy into.
    if any(not op.queue.mbarriers and op.queue.stages < 3 for op in loop.body.find(Acquire)):
        return []
    chains = [_chain(loop, position, structure) for position in range(len(loop.carried))]
    if sum(map(len, chains)) < len(asynchronous_products(loop)):
        return []
    return [position for position, chain in enumerate(chains) if chain]


def _chain(loop: For, position: int, structure: Structure) -> list[Product]:
    """The products that add to a carried value in turn. Empty if any other op uses the sum."""
    value, users, last = loop.carried[position], structure.users, loop.body.ops[-1]
    chain = []
    while len(users[value]) == 1 and isinstance(user := users[value][0], Product):
        if not (user.a_in_shared and reads_slots_only(user, loop)):
            return []
        chain.append(user)
        value = user.result
    return chain if users[value] == [last] and last.operands[position] is value else []


def asynchronous_products(loop: For) -> list[Product]:
    return [product for product in loop.body.find(Product) if product.is_asynchronous]


def _reads_slot_of(products: list[Product], release: Release) -> bool:
    slots = (buffer.producer for product in products for buffer in product.buffers)
    return any(isinstance(slot, Acquire) and slot.ring is release.ring for slot in slots)


class _Waits:
    """Walks a region, tracking the products in flight and the releases that must wait for them."""

    def __init__(self, structure: Structure, finished: dict[Value, Value]):
        self.structure, self.finished = structure, finished
        self.ops: list[Op] = []
        self.in_flight: list[Product] = []
        self.releases: list[Release] = []

    def place(self, region: Region) -> None:
        for op in region.ops:
            if isinstance(op, Release) and _reads_slot_of(self.in_flight, op):
                self.releases.append(op)
                continue
            self._wait(self._must_finish_before(op))
            op.substitute(self.finished)
            self.ops.append(op)
            if isinstance(op, For) and (chains := sums_in_flight(op, self.structure)):
                self._keep_in_flight(op, chains)
                continue
            for inner in op.regions:
                _Waits(self.structure, self.finished).place(inner)
            if isinstance(op, Product) and op.is_asynchronous:
                self.in_flight.append(op)
        region.ops = self.ops

    def _must_finish_before(self, op: Op) -> int:
        """How many of the products in flight, counted from the oldest, `op` must wait for."""
        if isinstance(op, Delegate):
            return 0
        nested = list(op.walk())
        disturbs = (inner.jumps or isinstance(inner, Product | RingOp) for inner in nested)
        if op.terminator or op.regions and any(disturbs):
            return len(self.in_flight)
        if isinstance(op, Acquire) and any(release.ring is op.ring for release in self.releases):
            return len(self.in_flight)  # The unreleased slot may be the ring's only one.
        used = {operand for inner in nested for operand in inner.operands}
        return max((n + 1 for n, p in enumerate(self.in_flight) if p.result in used), default=0)

    def _wait(self, count: int) -> None:
        """Wait for the `count` oldest products, and release the slots that only they read."""
        if not count:
            return
        done, self.in_flight = self.in_flight[:count], self.in_flight[count:]
        buffers = tuple(buffer for product in done for buffer in product.buffers)
        self._await([product.result for product in done], buffers, done[0])
        waiting = [r for r in self.releases if _reads_slot_of(self.in_flight, r)]
        self.ops += [release for release in self.releases if release not in waiting]
        self.releases = waiting

    def _await(self, results: list[Value], buffers: tuple[Value, ...], cause: Op) -> None:
        wait = AwaitProducts(tuple(results), buffers, len(self.in_flight))
        wait.location = cause.location
        self.ops.append(wait)
        self.finished.update(zip(results, wait.results))

    def _keep_in_flight(self, loop: For, positions: list[int]) -> None:
        """Let each iteration's products run on while the next iteration starts its own."""
        replace_uses(loop.body, self.finished)
        *ops, last = loop.body.ops
        products, local = asynchronous_products(loop), loop.body.local_values()
        releases = [op for op in ops if isinstance(op, Release) and _reads_slot_of(products, op)]
        for product in products:
            product.chained = True
        loop.body.ops = [op for op in ops if op not in releases]
        loop.body.ops.append(AwaitProducts((), (), pending=len(products)))
        loop.body.ops += [*(Release(release.ring, keep=1) for release in releases), last]

        outer = tuple(b for product in products for b in product.buffers if b not in local)
        self._await([loop.results[position] for position in positions], outer, products[0])
        self.ops += [Release(release.ring, keep=0) for release in releases]
