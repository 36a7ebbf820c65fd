"""Gathers the branches of an `and` or `or` into one, where that gives simpler code.

In `if a and b: X else: Y` both tests jump to Y, which nested `If`s cannot express. Computing the
condition as a value first, and branching once, gives two plain `If`s. With no `else` there is no
need: X flows into the shared block, so the tests simply nest.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from tilekit.frontend.bytecode.blocks import BasicBlock, reverse_postorder
from tilekit.frontend.bytecode.instructions import Application, Instruction, Opcode

_STORES = (Opcode.STORE, Opcode.STORE_CELL, Opcode.DELETE)


def gather_conditions(entry: BasicBlock) -> None:
    blocks = reverse_postorder(entry)
    gatherer = _Gatherer(blocks)
    for block in reversed(blocks):
        while _is_test(block) and (test := gatherer.gather(block)):
            block = test


def mark_logic_joins(blocks: list[BasicBlock]) -> None:
    """Find the edges on which the value of an `and` or `or` is handed over."""
    for block in filter(lambda block: block.keeps_condition, blocks):
        join = max(block.successors, key=lambda successor: successor.offset)
        operands = [block]
        for operand in operands:
            if join in operand.successors:
                operand.logic_join = join
            operands += [
                successor
                for successor in operand.successors
                if block.offset < successor.offset < join.offset and successor not in operands
            ]


def unthread_logic(first: Instruction) -> None:
    """In `a and b or c`, send a false `a` to the test of the `or`, and not straight on to `c`.

    Some CPython releases take that shortcut, which hides that `a` is an operand.
    """
    instructions = sorted(reverse_postorder(first), key=lambda each: each.offset)
    copies = {each.successors[0]: each for each in instructions if _begins_test(each)}
    # Where an operand of an `and` or `or` begins, with the side that leads there: that one's test.
    tests: dict[tuple[Instruction, int], Instruction] = {}
    for branch in reversed([each for each in instructions if each.opcode is Opcode.BRANCH]):
        for side in range(2):
            if (test := tests.get((branch.successors[side], side))) is None:
                continue
            branch.successors[side] = test
            if branch not in copies:
                # The instruction itself becomes the copy, since others lead to it.
                copy, branch = branch, dataclasses.replace(branch)
                copy.opcode, copy.argument, copy.successors = Opcode.COPY, 1, [branch]
                copies[branch], rest = copy, [branch.successors[1 - side]]
                pop = Instruction(Opcode.POP, None, branch.span, branch.offset, rest)
                branch.successors[1 - side] = pop
        if branch in copies:
            side = 1 - _skipping_side(branch)
            if (pop := branch.successors[side]).opcode is Opcode.POP:
                tests[pop, side] = tests[pop.successors[0], side] = copies[branch]
    _nest_skips(sorted(copies, key=lambda branch: branch.offset))


def _nest_skips(branches: list[Instruction]) -> None:
    """In `a and (b or c) or d`, keep a true `b` from skipping past the end of the `and`."""
    ends: list[Instruction] = []  # Of the `and`s and `or`s around a branch, the innermost last.
    for branch in branches:
        ends = [end for end in ends if end.offset > branch.offset and end.successors != [branch]]
        side = _skipping_side(branch)
        if ends and _begins_test(ends[-1]) and ends[-1].offset < branch.successors[side].offset:
            branch.successors[side] = ends[-1]
        ends.append(branch.successors[side])


def _skipping_side(branch: Instruction) -> int:
    first, second = ((to.opcode is not Opcode.POP, to.offset) for to in branch.successors)
    return int(second > first)


def _begins_test(instruction: Instruction) -> bool:
    """Whether this copies the left operand of an `and` or `or` for the branch that follows."""
    is_copy = instruction.opcode is Opcode.COPY and instruction.argument == 1
    return is_copy and instruction.successors[0].opcode is Opcode.BRANCH


def _is_test(block: BasicBlock) -> bool:
    return block.ends_with(Opcode.BRANCH) and not block.keeps_condition


class _Gatherer:
    def __init__(self, blocks: list[BasicBlock]):
        self.rank = {block: rank for rank, block in enumerate(blocks)}
        self.arrivals = Counter(successor for block in blocks for successor in block.successors)
        self.gathered_into: dict[BasicBlock, BasicBlock] = {}

    def gather(self, block: BasicBlock) -> BasicBlock | None:
        """Join the test that ends `block` to the one after it, and give the branch for both."""
        for side, operand in enumerate(block.successors):
            shared, test = block.successors[1 - side], operand
            while test in self.gathered_into:
                test = self.gathered_into[test]
            if self.arrivals[operand] > 1 or not _is_test(test):
                continue
            if test.successors.count(shared) != 1 or any(map(operand.slots, _STORES)):
                # A variable that the operand assigns would seem unassigned if it is skipped.
                continue
            outcome = test.successors[0] is shared
            if self.flows_into(test, test.successors[outcome], shared):
                continue
            if test is operand:
                test = self.split_off_branch(test)
            shortcut = self.new_block(test.first, Opcode.CONSTANT, outcome, like=test)
            shortcut.successors, block.successors[1 - side] = [test], shortcut
            self.arrivals[shared] -= 1
            self.arrivals[test] = 2
            self.gathered_into[block] = test
            return test
        return None

    def flows_into(self, source: BasicBlock, block: BasicBlock, target: BasicBlock) -> bool:
        """Whether the edge from `source` to `block` leads to `target` before any loop repeats."""
        edges, seen = [(source, block)], set()
        while edges:
            source, block = edges.pop()
            if block is target:
                return True
            if self.rank[block] >= self.rank[source] and block not in seen:
                seen.add(block)
                edges += [(block, successor) for successor in block.successors]
        return False

    def split_off_branch(self, block: BasicBlock) -> BasicBlock:
        branch = block.last
        assert branch
        test = self.new_block(branch, Opcode.BRANCH, None, like=block)
        to_bool = Instruction(Opcode.APPLY, Application(bool, 1), branch.span, branch.offset)
        block.instructions.append(to_bool)
        test.successors, block.successors, block.last = block.successors, [test], None
        return test

    def new_block(
        self, place: Instruction, opcode: Opcode, argument: object, like: BasicBlock
    ) -> BasicBlock:
        block = BasicBlock([Instruction(opcode, argument, place.span, place.offset)], place.offset)
        self.rank[block] = self.rank[like]
        return block
