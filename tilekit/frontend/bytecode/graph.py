"""The control-flow graph of a function, with the same shape on every CPython release.

CPython copies code: the test of a `while` to the loop's end, and a short function ending into each
branch. Left alone, a copy would give a loop two headers, or keep a constant loosely typed on one
release and not on another. So instructions that are copies of each other are merged again.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from types import CodeType

from tilekit.frontend.bytecode import syntax
from tilekit.frontend.bytecode.blocks import BasicBlock, reverse_postorder
from tilekit.frontend.bytecode.decoding import decode
from tilekit.frontend.bytecode.instructions import CONTROL, Instruction, Opcode
from tilekit.frontend.bytecode.pytest_asserts import PYTEST_MODULE, restore_assertions
from tilekit.frontend.bytecode.short_circuits import (
    gather_conditions,
    mark_logic_joins,
    unthread_logic,
)


def entry_block(code: CodeType, eager_logic: bool = False) -> BasicBlock:
    """With `eager_logic`, each `and` and `or` hands its value to the one around it."""
    # Code objects from different files can be equal, and each holds its nested functions' code.
    return _build_graph(code, code.co_filename, eager_logic)


@functools.lru_cache(maxsize=256)
def _build_graph(code: CodeType, file: str, eager_logic: bool) -> BasicBlock:
    first = decode(code)
    if PYTEST_MODULE in code.co_names:
        restore_assertions(first)
    for instruction in reverse_postorder(first):
        instruction.successors = [_past_jumps(each) for each in instruction.successors]
    if eager_logic:
        unthread_logic(first)
    # Under `-X no_debug_ranges`, copies cannot be told from look-alikes on one line.
    has_columns = any(column is not None for _, _, column, _ in code.co_positions())
    entry = _split_into_blocks(_merge_copies(first) if has_columns else first)
    gather_conditions(entry)
    blocks = reverse_postorder(entry)
    mark_logic_joins(blocks)
    _find_live_slots(blocks)
    return entry


def _past_jumps(instruction: Instruction) -> Instruction:
    seen = set()
    while instruction.opcode is Opcode.NOTHING and instruction not in seen:
        seen.add(instruction)
        instruction = instruction.successors[0]
    return instruction


_EXACTLY_PLACED = {Opcode.APPLY, Opcode.ATTRIBUTE, Opcode.CALL, Opcode.CALL_UNPACKED, Opcode.FORMAT}


def _copy_key(instruction: Instruction) -> Hashable:
    """A key that is equal for the copies that CPython makes of one instruction.

    Only some opcodes keep their columns in each copy, so the others are compared by line.
    """
    opcode, argument, span = instruction.opcode, instruction.argument, instruction.span
    if opcode is Opcode.CONSTANT:
        return opcode, id(argument), span.lineno
    is_test = opcode is Opcode.APPLY and argument.function is syntax.is_none
    return opcode, argument, span if opcode in _EXACTLY_PLACED and not is_test else span.lineno


def _merge_copies(first: Instruction) -> Instruction:
    """Split groups of like instructions until each group's successors agree; keep one of each."""
    instructions = reverse_postorder(first)
    kept = {instruction: instruction for instruction in instructions}

    def regroup(members: Iterable[Instruction], keys: Iterable[Hashable]) -> list[Instruction]:
        groups = defaultdict(list)
        for member, key in zip(members, keys):
            groups[key].append(member)
        for group in groups.values():
            kept.update(dict.fromkeys(group, group[0]))
        return [member for group in groups.values() if len(group) > 1 for member in group]

    alike = regroup(instructions, map(_copy_key, instructions))
    while alike:
        before = [kept[each] for each in alike]
        keys = [(kept[each], *map(kept.get, each.successors)) for each in alike]
        previous, alike = alike, regroup(alike, keys)
        if before == [kept[each] for each in previous]:
            break
    for instruction in instructions:
        instruction.successors = [kept[each] for each in instruction.successors]
    return kept[first]


def _split_into_blocks(first: Instruction) -> BasicBlock:
    instructions = reverse_postorder(first)
    arrivals = Counter(successor for each in instructions for successor in each.successors)
    leaders = {first}
    for instruction in instructions:
        if arrivals[instruction] > 1 or instruction.opcode is Opcode.FOR:
            leaders.add(instruction)
        if instruction.opcode in CONTROL:
            leaders.update(instruction.successors)

    blocks, targets = {}, {}
    for leader in leaders:
        run = [leader]
        while run[-1].opcode not in CONTROL and run[-1].successors[0] not in leaders:
            run.append(run[-1].successors[0])
        targets[leader] = run[-1].successors
        blocks[leader] = BasicBlock(run, leader.offset)
    for leader, block in blocks.items():
        block.successors = [blocks[target] for target in targets[leader]]
    return blocks[first]


_READS = {Opcode.LOAD, Opcode.SET_ASIDE, Opcode.MAKE_CELL, Opcode.LOAD_CELL, Opcode.STORE_CELL}


def _find_live_slots(blocks: list[BasicBlock]) -> None:
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = {slot for successor in block.successors for slot in successor.live}
            for instruction in reversed(block.instructions):
                if instruction.opcode in _READS:
                    live.add(instruction.argument)
                elif instruction.opcode in (Opcode.STORE, Opcode.DELETE):
                    live.discard(instruction.argument)
            changed |= live != block.live
            block.live = live
