"""Walks a kernel and emits each thread's code, by one lowering rule for each op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tilekit.arch import WARP
from tilekit.codegen.llvm import TRUE, Reg, bit_width, i32, integer
from tilekit.codegen.slicing import in_slices
from tilekit.codegen.target import Target
from tilekit.errors import TileError, TileInternalError
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.modes import ShuffleMode
from tilekit.ir.ops.control import Yield
from tilekit.layout.linear import LANE_BITS, Layout, LinearMap

# A thread's part of a tile. The key is an element's index less that of the thread's first element,
# so it is the same in every thread. A scalar has the one key 0.
Fragment = dict[int, Reg]

Rule = TypeVar("Rule", bound=Callable[..., Any])
Made = TypeVar("Made")
ALL_LANES = i32(-1)

_RULES: dict[type[Op], Callable[[Any, Emitter], Fragment | Sequence[Fragment] | None]] = {}


def lowers(kind: type[Op]) -> Callable[[Rule], Rule]:
    """Register `rule(op, emit)`, which gives the fragment of each of the op's results."""

    def register(rule: Rule) -> Rule:
        _RULES[kind] = rule
        return rule

    return register


def lowers_elementwise(kind: type[Op]) -> Callable[[Rule], Rule]:
    """Register `rule(op, emit, *operands)`, which computes one element from its registers."""

    def register(rule: Rule) -> Rule:
        def lower(op: Op, emit: Emitter) -> Fragment:
            operands = [emit.fragments[operand] for operand in op.operands]
            keys = emit.keys(op.result) if not operands else operands[0]
            return {key: rule(op, emit, *(operand[key] for operand in operands)) for key in keys}

        _RULES[kind] = lower
        return rule

    return register


class Emitter:
    """What lowering rules share: the target, the code so far, and where each value is."""

    def __init__(self, target: Target):
        self.target, self.code, self.kernel = target, target.code, target.kernel
        self.fragments: dict[Value, Fragment] = {}
        self.state: dict[Any, Any] = {}  # Data that rules share, each under a key that it chooses.
        self.thread = target.threads.special("tid")  # A warp role counts its own threads from 0.
        if self.kernel.spread > 1:
            earlier = self.code.mul(target.threads.special("cluster_ctarank"), self.kernel.threads)
            self.thread = self.code.add(self.thread, earlier)
        self.warp = self.code.binary("lshr", self.thread, LANE_BITS)
        self.role_threads: int | None = None

    def run(self, ops: Sequence[Op]) -> None:
        outer = self.target.location
        for op, part in in_slices(ops):
            self.target.locate(op.location or outer)
            try:
                if type(op) not in _RULES:
                    raise TileInternalError(f"compiler bug: {op.name} has no lowering")
                results = self._lower_part(op, part) if part else _RULES[type(op)](op, self)
            except TileError as error:
                error.location = error.location or op.location
                raise
            self.bind(op.results, [results] if isinstance(results, dict) else results or [])
        self.target.locate(outer)

    def _lower_part(self, op: Op, part: slice) -> Fragment:
        """Lower an elementwise op for a slice of its keys, and give its result so far."""
        result = self.lower_elements(op, self.keys(op.result)[part])
        return self.fragments[op.result] | result if part.start else result

    def lower_elements(self, op: Op, keys: Sequence[int]) -> Fragment:
        """Lower an elementwise op for only these keys."""
        whole = self.fragments
        self.fragments = {x: {key: whole[x][key] for key in keys} for x in op.operands}
        result = _RULES[type(op)](op, self)
        assert isinstance(result, dict)
        self.fragments = whole
        return result

    def inline(self, region: Region, arguments: Sequence[Fragment] = ()) -> list[Fragment]:
        """Emit a region here, and give the fragments of its `Yield`, if it ends with one."""
        self.bind(region.arguments, arguments)
        *ops, last = region.ops
        if isinstance(last, Yield):
            self.run(ops)
            return [self.fragments[value] for value in last.operands]
        self.run(region.ops)
        return []

    def once(self, make: Callable[[Emitter], Made]) -> Made:
        """`make(self)`, computed on the first call and shared by all later ones."""
        if make not in self.state:
            self.state[make] = make(self)
        return self.state[make]

    def bind(self, values: Sequence[Value], fragments: Sequence[Fragment]) -> None:
        self.fragments.update(zip(values, fragments, strict=True))

    def scalar(self, value: Value) -> Reg:
        return self.fragments[value][0]

    @staticmethod
    def keys(value: Value) -> list[int]:
        """The keys of a fragment of `value`, in rising order."""
        return [0] if value.type.size == 1 else value.layout.registers.table()

    def evaluate(self, linear: LinearMap, number: Reg | None = None) -> Reg:
        """Apply a linear map to an i32 at run time: by default, to the thread's number."""
        number = self.thread if number is None else number
        masks: dict[int, int] = {}  # By shift distance: one mask and shift moves all those bits.
        for position, image in enumerate(linear):
            for bit in range(image.bit_length()):
                if image >> bit & 1:
                    masks[bit - position] = masks.get(bit - position, 0) | 1 << position
        result = i32(0)
        for distance, mask in masks.items():
            bits = self.code.and_(number, mask)
            moved = self.code.binary("shl" if distance > 0 else "lshr", bits, abs(distance))
            result = self.code.binary("xor", result, moved)
        return result

    def is_owner(self, layout: Layout) -> Reg:
        """Whether this thread is the first of those that hold the same elements."""
        if self.kernel.model == "thread" or not layout.replica_mask:
            return TRUE
        return self.code.icmp("eq", self.code.and_(self.thread, layout.replica_mask), 0)

    def is_first_lane(self) -> Reg:
        return self.code.icmp("eq", self.code.and_(self.thread, WARP - 1), 0)

    def barrier(self) -> None:
        """Wait for all threads that run this code."""
        threads = self.target.threads
        if self.kernel.spread > 1:
            threads.cluster_barrier(orders_memory=True)
        else:
            threads.barrier(i32(0 if self.role_threads is None else 1), self.role_threads)

    def shuffle(self, mode: ShuffleMode, value: Reg, lane: Reg, members: Reg = ALL_LANES) -> Reg:
        """Shuffle a register of any type."""
        code, bits = self.code, bit_width(value.type)
        number = code.bitcast(value, f"i{bits}")
        wide = integer(number.type, 0)
        for shift in range(0, bits, 32):
            word = code.resize(code.binary("lshr", number, shift), "i32")
            word = code.resize(self.target.threads.shuffle(mode, word, lane, members), number.type)
            wide = code.binary("or", wide, code.binary("shl", word, shift))
        return code.bitcast(wide, value.type)
