"""Lets a producer wait for the blocks that have fallen behind it. `passes/warps/pacing.py` has why.

Each block keeps in a global table the number of the tile that it has begun, or 0 if it is not
running. No result depends on the table, and every wait is short, so launches may share it.
"""

from __future__ import annotations

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import FALSE, TRUE, Reg, i32

_ENTRIES = 256  # More than there are multiprocessors.
_ENTRY_BYTES = 4
# The hardware deals out pairs of blocks to its groups of multiprocessors in turn. So in a run of
# neighbouring blocks, each of these stands for one group.
_WATCHED = range(0, 16, 2)


class Pacer:
    def __init__(self, emit: Emitter):
        self.code, self.target = emit.code, emit.target
        size = (_ENTRIES + _WATCHED.stop) * _ENTRY_BYTES
        storage = f"[{size} x i8] zeroinitializer, align {_ENTRY_BYTES}"
        self.code.module.define("tilekit_paces", f"@tilekit_paces = addrspace(1) global {storage}")
        self.tiles = self.code.variable(i32(0))

    def begin_tile(self, looks: Reg) -> None:
        """Tell the other blocks, and look at most so many times for them to have caught up."""
        code = self.code
        self.tiles.set(code.add(self.tiles.get(), 1))
        self._publish(self.tiles.get())
        left = code.variable(looks)
        with code.forever() as stay_while:
            stay_while(code.icmp("sgt", left.get(), 0))
            stay_while(self._is_ahead())
            left.set(code.binary("sub", left.get(), 1))

    def finish(self) -> None:
        self._publish(i32(0))

    def _publish(self, tile: Reg) -> None:
        own = self._entry(self.target.threads.special("ctaid"))
        self.target.memory.store(own, TRUE, [tile], "relaxed", "device")

    def _is_ahead(self) -> Reg:
        code, special = self.code, self.target.threads.special
        # The run starts at this block, unless it would then pass the end of the grid.
        last = code.binary("sub", special("nctaid"), _WATCHED.stop)
        block = code.select(code.icmp("slt", last, special("ctaid")), last, special("ctaid"))
        first = self._entry(code.select(code.icmp("slt", block, 0), i32(0), block))
        # Less one, the 0 of a block that is not running wraps round to the largest number.
        own, is_ahead = code.binary("sub", self.tiles.get(), 1), FALSE
        for distance in _WATCHED:
            entry = code.advance(first, distance * _ENTRY_BYTES)
            (tile,) = self.target.memory.load(entry, TRUE, [i32(0)], "relaxed", "device")
            lags = code.icmp("ult", code.binary("sub", tile, 1), own)
            is_ahead = code.binary("or", is_ahead, lags)
        return is_ahead

    def _entry(self, block: Reg) -> Reg:
        code = self.code
        offset = code.mul(code.and_(block, _ENTRIES - 1), _ENTRY_BYTES)
        return code.advance(Reg("ptr addrspace(1)", "@tilekit_paces"), code.resize(offset, "i64"))
