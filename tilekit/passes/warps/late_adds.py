"""Sends a tile that each step adds to memory while the next step's products run.

The fence before a TMA store, and its commit, hold up a warp for several hundred cycles. At the end
of a step no product is left to hide that.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import AwaitProducts
from tilekit.ir.ops.rings import StoreBoxes
from tilekit.ir.types import bool_
from tilekit.passes.analysis.rewriting import carry_too, rewrite, yield_too
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(needs={Stage.BARRIERS})
def add_late(kernel: Kernel) -> None:
    """Leave the tile in shared memory, and let the loop carry where it goes."""

    def delay(op: Op, builder: Builder) -> Sequence[Value] | None:
        if not isinstance(op, For):
            return None
        match op.body.find(StoreBoxes):
            case [store] if _can_wait(store, op):
                _delay(store, op, builder)
                return op.results
        return None

    rewrite(kernel.body, delay)


def _can_wait(store: StoreBoxes, loop: For) -> bool:
    if not store.adds or store not in loop.body.ops or store.array in loop.body.ops:
        return False
    is_whole = store.number is None and store.slots >= store.boxes_per_warp
    runs_straight = not any(op.jumps for op in loop.body.walk())
    return is_whole and runs_straight and bool(_waits_before(store, loop))


def _waits_before(store: StoreBoxes, loop: For) -> list[int]:
    earlier = loop.body.ops[: loop.body.ops.index(store)]
    return [n for n, op in enumerate(earlier) if isinstance(op, AwaitProducts)]


def _delay(store: StoreBoxes, loop: For, builder: Builder) -> None:
    # Sending takes only the layout from the tile.
    blank, *origin = (builder.constant(0, *x.type) for x in (store.tile, *store.origin))
    blank.layout = store.tile.layout
    no, yes = (builder.constant(truth, bool_) for truth in (False, True))
    carried, results = carry_too(loop, (no, *origin))
    yield_too(loop, (yes, *store.origin))

    def sending(is_staged: Value, *origin: Value) -> If:
        twin = store.clone({})
        twin.tile, twin.origin, twin.part = blank, origin, "send"
        return If(is_staged, Region(ops=[twin, Yield()]), Region(ops=[Yield()]), ())

    # The first products read both operands from shared memory, and would slow the fence. So it goes
    # before the second wait, provided that a third gives TMA the time to read the tile.
    waits = _waits_before(store, loop)
    loop.body.ops.insert(waits[len(waits) > 2], sending(*carried))
    builder.add(loop)
    builder.add(sending(*results))
    store.part = "stage"
