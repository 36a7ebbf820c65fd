"""Basic blocks, and the order in which to visit them."""

from __future__ import annotations

from typing import Protocol, Self, TypeVar

from tilekit.frontend.bytecode.instructions import CONTROL, Instruction, Opcode


class BasicBlock:
    """Instructions that run in order. `last` ends the block, unless control falls through."""

    def __init__(self, instructions: list[Instruction], offset: int):
        self.last = instructions.pop() if instructions[-1].opcode in CONTROL else None
        self.instructions = instructions
        self.offset = offset
        self.successors: list[BasicBlock] = []
        self.live: set[int] = set()  # The slots that may be read before they are assigned.
        # The successor to which this block hands the value of an `and` or `or`, if any.
        self.logic_join: BasicBlock | None = None

    @property
    def first(self) -> Instruction:
        return self.instructions[0] if self.instructions or not self.last else self.last

    def ends_with(self, opcode: Opcode) -> bool:
        return self.last is not None and self.last.opcode is opcode

    def slots(self, opcode: Opcode) -> set[int]:
        return {each.argument for each in self.instructions if each.opcode is opcode}

    @property
    def keeps_condition(self) -> bool:
        """Whether this is the test of an `and` or `or` whose result is used as a value."""
        if not self.instructions or not self.ends_with(Opcode.BRANCH):
            return False
        return self.instructions[-1].opcode is Opcode.COPY and self.instructions[-1].argument == 1


class _Node(Protocol):
    successors: list[Self]


NodeT = TypeVar("NodeT", bound=_Node)


def reverse_postorder(entry: NodeT) -> list[NodeT]:
    """The nodes that `entry` reaches, each before its successors except around a loop."""
    order, seen = [], {entry}
    path = [(entry, reversed(entry.successors))]
    while path:
        for successor in path[-1][1]:
            if successor not in seen:
                seen.add(successor)
                path.append((successor, reversed(successor.successors)))
                break
        else:
            order.append(path.pop()[0])
    return order[::-1]
