"""Lets a producer wait for the blocks that have fallen behind it. `passes/warps/pacing.py` has why.

Each block keeps in a global table the number of the tile that it has begun, or 0 if it is not
running. No result depends on the table, and every wait is short, so launches may share it.
"""

from __future__ import annotations

from functools import reduce

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import TRUE, Reg, i32

_ENTRIES = 256  # More than there are multiprocessors.
_ENTRY_BYTES = 4
# The hardware deals out pairs of blocks to its groups of multiprocessors in turn, so a block at
# each of these distances stands for one group.
_WATCHED = range(2, 18, 2)
_CYCLES_BETWEEN_LOOKS = 1 << 19  # The blocks part by a third of what L2 can bridge.
_CYCLES_PER_POLL = 1 << 13  # Of work. A poll takes some 600, so a block waits at most a twelfth.


class Pacer:
    def __init__(self, emit: Emitter):
        self.code, self.target = emit.code, emit.target
        storage = f"[{_ENTRIES * _ENTRY_BYTES} x i8] zeroinitializer, align {_ENTRY_BYTES}"
        self.code.module.define("tilekit_paces", f"@tilekit_paces = addrspace(1) global {storage}")
        self.tiles, self.cycles = (self.code.variable(i32(0)) for _ in range(2))

    def begin_tile(self, cycles: Reg) -> None:
        """Tell the other blocks, and wait for them if there has been much work since last time."""
        code = self.code
        self.tiles.set(code.add(self.tiles.get(), 1))
        self._publish(self.tiles.get())
        with code.when(code.icmp("uge", self.cycles.get(), _CYCLES_BETWEEN_LOOKS)):
            with code.forever() as stay_while:
                stay_while(code.icmp("uge", self.cycles.get(), _CYCLES_PER_POLL))
                stay_while(self._is_ahead())
                self.cycles.set(code.binary("sub", self.cycles.get(), _CYCLES_PER_POLL))
            self.cycles.set(i32(0))
        self.cycles.set(code.add(self.cycles.get(), cycles))

    def finish(self) -> None:
        self._publish(i32(0))

    def _publish(self, tile: Reg) -> None:
        self.target.memory.store(self._entry(0), TRUE, [tile], "relaxed", "device")

    def _is_ahead(self) -> Reg:
        code, load = self.code, self.target.memory.load
        begun = [load(self._entry(n), TRUE, [i32(0)], "relaxed", "device")[0] for n in _WATCHED]
        # Less one, the 0 of a block that is not running wraps round to the largest number.
        own, *others = (code.binary("sub", tile, 1) for tile in (self.tiles.get(), *begun))
        lags = (code.icmp("ult", other, own) for other in others)
        return reduce(lambda x, y: code.binary("or", x, y), lags)

    def _entry(self, distance: int) -> Reg:
        code, special = self.code, self.target.threads.special
        block = code.binary("urem", code.add(special("ctaid"), distance), special("nctaid"))
        offset = code.mul(code.and_(block, _ENTRIES - 1), _ENTRY_BYTES)
        return code.advance(Reg("ptr addrspace(1)", "@tilekit_paces"), code.resize(offset, "i64"))
