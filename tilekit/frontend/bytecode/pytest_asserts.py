"""Restores the `assert` statements that pytest has rewritten, for kernels defined in tests.

pytest replaces the failing path with code that explains the failure, which no kernel could run.
"""

from __future__ import annotations

from collections import defaultdict

from tilekit.frontend.bytecode.blocks import reverse_postorder
from tilekit.frontend.bytecode.instructions import NULL, Instruction, Opcode

PYTEST_MODULE = "@pytest_ar"


def restore_assertions(first: Instruction) -> None:
    instructions = reverse_postorder(first)
    predecessors = defaultdict(list)
    for instruction in instructions:
        for successor in instruction.successors:
            predecessors[successor].append(instruction)

    for end in instructions:
        if end.opcode is not Opcode.RAISE:
            continue
        failing, members = [end], {end}
        for instruction in failing:
            for earlier in predecessors[instruction]:
                if earlier not in members and members.issuperset(earlier.successors):
                    failing.append(earlier)
                    members.add(earlier)
        if any(_names(each, "_format_explanation") for each in failing):
            start = _plain_failure(failing, end)
            for test in {each for member in failing for each in predecessors[member]} - members:
                test.successors = [start if each in members else each for each in test.successors]


def _names(instruction: Instruction, attribute: str) -> bool:
    return instruction.opcode is Opcode.ATTRIBUTE and instruction.argument == attribute


def _plain_failure(failing: list[Instruction], end: Instruction) -> Instruction:
    """Reuse `_format_assertmsg(message)`, if there is one, as `AssertionError(message)`."""
    start = Instruction(Opcode.CONSTANT, AssertionError, end.span, end.offset, [end])
    for instruction in failing:  # From the last to the first.
        following = instruction.successors[0] if instruction.successors else end
        if instruction.opcode is Opcode.CALL and _starts_explanation(following):
            instruction.successors = [end]
        elif _names(following, "_format_assertmsg"):
            start = instruction
            start.opcode, start.argument = Opcode.CONSTANT, AssertionError
            start.successors = following.successors
        elif instruction.argument is NULL and following is start:
            start = instruction
    return start


def _starts_explanation(instruction: Instruction) -> bool:
    return isinstance(text := instruction.argument, str) and text.startswith("\n>assert ")
