"""Branches, loops, and a block's place in the grid."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import FALSE, TRUE, Function, Reg, Variable, integer, register_type
from tilekit.ir.core import Region, Value
from tilekit.ir.ops.control import (
    AwaitPriorGrid,
    Block,
    BlockCount,
    BlockId,
    Exit,
    For,
    If,
    LaunchDependents,
    Loop,
    Unreachable,
)


class Merge:
    """Variables in which tiles cross from one basic block to another.

    Narrow elements cross packed into words, so that they share registers.
    """

    def __init__(self, emit: Emitter, values: Sequence[Value]):
        self.emit, self.values = emit, values
        self.variables: dict[Value, list[Variable]] = {}

    def _is_packed(self, value: Value) -> bool:
        dtype = value.dtype
        return dtype.itemsize < 4 and not dtype.is_bool and len(self.emit.keys(value)) > 1

    def set(self, fragments: Sequence[Fragment]) -> None:
        code = self.emit.code
        for value, fragment in zip(self.values, fragments):
            words = [fragment[key] for key in self.emit.keys(value)]
            words = code.pack(words) if self._is_packed(value) else words
            if value not in self.variables:
                self.variables[value] = [Variable(code, word.type) for word in words]
            for variable, word in zip(self.variables[value], words):
                variable.set(word)

    def get(self) -> list[Fragment]:
        return [self._get(value) for value in self.values]

    def _get(self, value: Value) -> Fragment:
        keys, type = self.emit.keys(value), register_type(value.dtype)
        if value not in self.variables:  # No path leads here.
            return dict.fromkeys(keys, Reg(type, "poison"))
        words = [variable.get() for variable in self.variables[value]]
        elements = self.emit.code.unpack(words, type) if self._is_packed(value) else words
        return dict(zip(keys, elements))

    def run(self, region: Region, then: str, arguments: Sequence[Fragment] = ()) -> None:
        """Emit `region`, keep what it yields, and jump to the label `then`."""
        with self.emit.code.scope():
            self.set(self.emit.inline(region, arguments))
        self.emit.code.jump(then)


@lowers(If)
def lower_if(op: If, emit: Emitter) -> list[Fragment]:
    code, results = emit.code, Merge(emit, op.results)
    then, otherwise, done = (code.fresh(stem) for stem in ("then", "else", "done"))
    code.branch(emit.scalar(op.condition), then, otherwise)
    for label, region in ((then, op.then), (otherwise, op.otherwise)):
        code.begin(label)
        results.run(region, done)
    code.begin(done)
    return results.get()


@lowers(Block)
def lower_block(op: Block, emit: Emitter) -> list[Fragment]:
    results, done = Merge(emit, op.results), emit.code.fresh("exit")
    shadowed = emit.state.get((Block, op.label))
    emit.state[Block, op.label] = results, done
    results.run(op.body, done)
    emit.state[Block, op.label] = shadowed
    emit.code.begin(done)
    return results.get()


@lowers(Exit)
def lower_exit(op: Exit, emit: Emitter) -> None:
    results, done = emit.state[Block, op.label]
    results.set([emit.fragments[value] for value in op.values])
    emit.code.leave(f"br label %{done}")


@lowers(Unreachable)
def lower_unreachable(op: Unreachable, emit: Emitter) -> None:
    emit.code.leave("unreachable")


@lowers(Loop)
def lower_loop(op: Loop, emit: Emitter) -> None:
    code, carried, head = emit.code, Merge(emit, op.carried), emit.code.fresh("loop")
    carried.set([emit.fragments[value] for value in op.initial])
    code.jump(head)
    code.begin(head)
    with code.scope():
        carried.run(op.body, head, carried.get())
    code.begin(code.fresh("dead"))


def _direction(step: Reg, sign: str, code: Function) -> tuple[Reg, Reg]:
    """Whether a loop rises, and whether it falls. With a step of 0 it does neither."""
    if step.literal is None:
        return code.icmp(f"{sign}gt", step, 0), code.icmp(f"{sign}lt", step, 0)
    if step.literal < 0 and sign == "s":
        return FALSE, TRUE
    return TRUE if step.literal else FALSE, FALSE


@lowers(For)
def lower_for(op: For, emit: Emitter) -> list[Fragment]:
    """Unless the step is 1, count the iterations left, since a test of the index could overflow."""
    code, carried = emit.code, Merge(emit, op.carried)
    start, stop, step = (emit.scalar(value) for value in (op.start, op.stop, op.step))
    sign = "s" if op.index.dtype.is_signed else "u"
    rising, falling = _direction(step, sign, code)
    enters_falling = code.and_(falling, code.icmp(f"{sign}gt", start, stop))
    enters = code.select(rising, code.icmp(f"{sign}lt", start, stop), enters_falling)

    body, latch, done = (code.fresh(stem) for stem in ("for", "next", "done"))
    counter = code.variable(start)
    if step.literal != 1:
        # ptxas miscounts a loop that tests a falling index, or the distance left, as unsigned.
        backwards = code.select(falling, code.mul(step, -1), integer(step.type, 1))
        rise, fall = code.binary("sub", stop, start), code.binary("sub", start, stop)
        distance = code.select(rising, rise, fall)
        stride = code.select(rising, step, backwards)
        remaining = code.variable(code.binary("udiv", code.add(distance, -1), stride))
    carried.set([emit.fragments[value] for value in op.initial])
    code.branch(enters, body, done)
    code.begin(body)
    with code.scope():
        index = counter.get()
        carried.run(op.body, latch, [{0: index}, *carried.get()])
        code.begin(latch)
        # The add can overflow only after the last iteration, so `nsw` or `nuw` is safe.
        following = code.pure(index.type, f"add n{sign}w {index}, {step.name}")
        if step.literal == 1:
            more = code.icmp(f"{sign}lt", following, stop)
        else:
            left = remaining.get()
            more = code.icmp("ne", left, 0)
            remaining.set(code.add(left, -1))
        counter.set(following)
        code.branch(more, body, done)
    code.begin(done)
    return carried.get()


def _in_users_blocks(blocks: Reg, axis: int, emit: Emitter) -> Fragment:
    return {0: emit.code.binary("udiv", blocks, 1 if axis else emit.kernel.spread)}


@lowers(BlockId)
def lower_block_id(op: BlockId, emit: Emitter) -> Fragment:
    return _in_users_blocks(emit.target.threads.special("ctaid", op.axis), op.axis, emit)


@lowers(BlockCount)
def lower_block_count(op: BlockCount, emit: Emitter) -> Fragment:
    return _in_users_blocks(emit.target.threads.special("nctaid", op.axis), op.axis, emit)


@lowers(AwaitPriorGrid)
def lower_await_prior_grid(op: AwaitPriorGrid, emit: Emitter) -> None:
    emit.target.threads.grid_dependency("wait")


@lowers(LaunchDependents)
def lower_launch_dependents(op: LaunchDependents, emit: Emitter) -> None:
    emit.target.threads.grid_dependency("launch_dependents")
