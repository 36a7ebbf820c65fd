"""Decides where each basic block goes in nested, structured code.

A block with one predecessor is traced in place, at the end of that predecessor. Any other is a
*join*: it is traced after all the code of its immediate dominator, and its predecessors exit to it.
A block that a loop leaves for is also a join, traced after the loop. This follows Ramsey, "Beyond
Relooper" (2022), except that the body of a loop keeps the paths that end in `break` or `return`.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass, field

from tilekit.errors import TileSyntaxError
from tilekit.frontend.bytecode.blocks import BasicBlock, reverse_postorder
from tilekit.frontend.bytecode.instructions import Opcode


@dataclass(eq=False)
class SourceLoop:
    header: BasicBlock
    cycle: set[BasicBlock]  # The blocks from which the header can be reached again.
    followers: list[BasicBlock] = field(default_factory=list)  # The joins that come after it.

    @functools.cached_property
    def end(self) -> int:
        return max(block.offset for block in self.cycle)

    def slots(self, opcode: Opcode) -> set[int]:
        return {slot for block in self.cycle for slot in block.slots(opcode)}

    def keeps(self, block: BasicBlock) -> bool:
        """Whether a block that only this loop's body leads to is part of the body."""
        return self.header.ends_with(Opcode.FOR) or block.offset <= self.end


class Structure:
    """The loops and joins of the code that `entry` reaches. Joins are in order of execution."""

    def __init__(self, entry: BasicBlock):
        self.loops: dict[BasicBlock, SourceLoop] = {}
        self.joins: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        self.enclosing: dict[BasicBlock, tuple[SourceLoop, ...]] = {}

        blocks = reverse_postorder(entry)
        self._rank = {block: rank for rank, block in enumerate(blocks)}
        self._earlier: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
        self._later: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
        for block in blocks:
            for successor in block.successors:
                forward = self._rank[successor] > self._rank[block]
                (self._earlier if forward else self._later)[successor].append(block)
        self._dominator: dict[BasicBlock, BasicBlock] = {}
        for block in blocks:
            self._place(block)

    def _place(self, block: BasicBlock) -> None:
        around: tuple[SourceLoop, ...] = ()
        if predecessors := self._earlier[block]:
            dominator = functools.reduce(self._common_dominator, predecessors)
            self._dominator[block] = dominator
            around = self._loops_around(block)
            if left := self.enclosing[dominator][len(around) :]:
                left[0].followers.append(block)
            elif len(predecessors) > 1:
                self.joins[dominator].append(block)
        if self._later[block] or block.ends_with(Opcode.FOR):
            self.loops[block] = SourceLoop(block, self._cycle(block))
            around += (self.loops[block],)
        self.enclosing[block] = around

    def _common_dominator(self, first: BasicBlock, second: BasicBlock) -> BasicBlock:
        while first is not second:
            if self._rank[first] > self._rank[second]:
                first = self._dominator[first]
            else:
                second = self._dominator[second]
        return first

    def _loops_around(self, block: BasicBlock) -> tuple[SourceLoop, ...]:
        nests = []
        for predecessor in self._earlier[block]:
            exhausted = predecessor.ends_with(Opcode.FOR) and block is predecessor.successors[1]
            nests.append(self.enclosing[predecessor][: -1 if exhausted else None])
        around = [loop for loop in nests[0] if all(loop in nest for nest in nests)]
        while around and not around[-1].keeps(block):
            around.pop()
        return tuple(around)

    def _cycle(self, header: BasicBlock) -> set[BasicBlock]:
        cycle, pending = {header}, list(self._later[header])
        while pending:
            if (block := pending.pop()) not in cycle:
                if self._rank[block] < self._rank[header]:
                    raise TileSyntaxError("a loop in this function has more than one entrance")
                cycle.add(block)
                pending += self._earlier[block] + self._later[block]
        return cycle


structure_from = functools.lru_cache(maxsize=256)(Structure)
