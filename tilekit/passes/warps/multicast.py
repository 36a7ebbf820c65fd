"""Pairs the blocks of a persistent kernel, so that a tile which both want is read from L2 once.

Which tiles the two blocks of a cluster share depends on the user's tile order, which the compiler
cannot see through. So each producer also computes its partner's indices, and compares them at run
time. A TMA multicast lands in the same slot of both blocks, so both must have made equally many
fills before it.
"""

from __future__ import annotations

from itertools import filterfalse
from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Select
from tilekit.ir.ops.control import For
from tilekit.ir.ops.hardware import Product, ReadShared
from tilekit.ir.ops.rings import Copy, Fill, Receive, Roles
from tilekit.ir.types import FLOAT8_OPERANDS, int64
from tilekit.passes.analysis.costs import tensor_cycles, vector_cycles
from tilekit.passes.analysis.liveness import keep_effects
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.warps.promotion import runs_in_parts

# The two producers wait for each other at a multicast. A full ring must hold this many cycles of
# tensor-core work to hide the wait.
_LEAST_CYCLES = 3072


class _Partner(NamedTuple):
    """The partner block's loop index. Where `exists` is false, `number` is this block's own."""

    number: Value
    exists: Value


@kernel_pass(needs={Stage.ROLES, Stage.RING_DEPTHS})
def pair_blocks(kernel: Kernel) -> None:
    """Launch in clusters of two, and mark the fills that one multicast can serve for both."""
    (roles,) = kernel.body.find(Roles)
    if not (kernel.persistent and (fills := roles.producer.find(Fill))):
        return
    users = Structure(roles.producer).users
    if any(users[op.result] for op in roles.producer.find(Receive)):
        return  # A producer cannot work out what its partner is sent.
    bodies = [loop.body for loop in roles.consumer.find(For) if not _adds_outside(loop.body)]
    least = _LEAST_CYCLES / max(fill.queue.stages for fill in fills)
    if not any(tensor_cycles(body) >= max(least, vector_cycles(body)) for body in bodies):
        return

    rounds, head = roles.producer.find(For)[0], Builder()
    neighbour = head.binary("xor", rounds.index, 1)
    partner = _partner(head, rounds, neighbour, head.compare("lt", neighbour, rounds.stop))
    if _runs_in_step(rounds):
        _pair_fills(rounds, partner)
    elif own_loop := _own_persistent_loop(rounds):
        _pair_own_loop(own_loop, rounds, partner)
    rounds.body.ops[:0] = head.ops
    keep_effects(roles.producer)
    kernel.cluster = 2 if any(fill.paired for fill in fills) else 1


def _adds_outside(body: Region) -> bool:
    """Whether the loop waits for each float8 product, to add it to a more precise sum.

    Those waits set its pace, and not the L2 cache, so waiting for a partner too only slows it.
    A product that is large enough to run in parts waits less, unless it also reads scales.
    """
    products = [op for op in body.ops if isinstance(op, Product)]
    slow = products if body.find(ReadShared) else filterfalse(runs_in_parts, products)
    return any(op.a_type.dtype in FLOAT8_OPERANDS and not op.accumulator for op in slow)


def _partner(builder: Builder, loop: For, number: Value, exists: Value) -> _Partner:
    return _Partner(builder.emit(Select(exists, number, loop.index)), exists)


def _varying(loop: For) -> tuple[set[Value], list[Op]]:
    """The values that depend on the loop's index, and the ops that use them."""
    values, users = {loop.index}, []
    for op in loop.body.walk():
        if not values.isdisjoint(op.operands):
            values.update(op.results)
            users.append(op)
    return values, users


def _runs_in_step(loop: For) -> bool:
    """Whether every iteration makes the same fills."""
    return not any(op.regions or op.terminator for op in _varying(loop)[1])


def _own_persistent_loop(rounds: For) -> For | None:
    """The user's own loop over tiles, if two blocks differ only in where it starts.

    `rounds` is the loop that `schedule_blocks` has put around the kernel.
    """
    values, users = _varying(rounds)
    loop = rounds.body.ops[-2]
    if not isinstance(loop, For) or not _runs_in_step(loop):
        return None
    before = [op for op in rounds.body.ops[:-2] if op.pure]
    only_start = values.isdisjoint(loop.operands[1:]) and set(users) <= {*before, loop}
    return loop if only_start and loop.body.find(Fill) == rounds.body.find(Fill) else None


def _pair_own_loop(loop: For, rounds: For, block: _Partner) -> None:
    """Pair the fills of the user's loop, but only in the first iteration of `rounds`.

    The two blocks may run `loop` unequally often, after which their rings are out of step.
    """
    partners, head = {rounds.index: block.number}, Builder()
    head.ops += [op.clone(partners) for op in _varying(rounds)[1] if op is not loop]
    starts = (partners.get(loop.start, loop.start), loop.start, loop.index, loop.stop)
    theirs, ours, index, stop = (head.cast(value, int64) for value in starts)
    number = head.binary("add", theirs, head.binary("sub", index, ours))
    conditions = (
        head.compare("eq", rounds.index, rounds.start),
        head.compare("gt", loop.step, 0),
        head.compare("lt", number, stop),
    )
    exists = block.exists
    for condition in conditions:
        exists = head.binary("and", exists, condition)
    _pair_fills(loop, _partner(head, loop, head.cast(number, loop.index.dtype), exists))
    loop.body.ops[:0] = head.ops


def _pair_fills(loop: For, partner: _Partner) -> None:
    """Repeat the loop's index arithmetic for the partner, and compare the tiles of each fill."""
    partners = {loop.index: partner.number}

    def mirror(op: Op, builder: Builder) -> None:
        if isinstance(op, Fill):
            if op.view not in partners or op.boxes.roams:
                op.paired = partner.exists
                for own in (x for x in (*op.origin, *op.array.operands) if x in partners):
                    same = builder.compare("eq", own, partners[own])
                    op.paired = builder.binary("and", op.paired, same)
        elif not (partners.keys().isdisjoint(op.operands) or isinstance(op, Copy)):
            builder.add(op.clone(partners))

    rewrite(loop.body, mirror)
