"""Reads the operands of a product, one step of the depth at a time."""

from __future__ import annotations

from tilekit.codegen.addressing import Padding
from tilekit.codegen.emitter import Emitter, Fragment
from tilekit.codegen.llvm import Reg
from tilekit.codegen.rules.casts import literal
from tilekit.codegen.shared_access import SharedAccess
from tilekit.ir.ops.hardware import Product
from tilekit.layout.linear import Layout, LinearMap, axis_bits, log2
from tilekit.layout.registers import operand_bits


def initial_sums(op: Product, emit: Emitter) -> Fragment:
    if op.accumulator:
        return dict(emit.fragments[op.accumulator])
    return dict.fromkeys(emit.keys(op.result), literal(0, op.type.dtype))


def padding_of(op: Product) -> Padding:
    """The rows and columns of the result that need not be computed."""
    return Padding(op.type.shape, (*op.type.shape[:-2], *op.extents[:2]))


class Operand:
    """One side of a product, and how its indices relate to the accumulator's.

    The index bits of the depth are split: `step` are those within one step, and `depth` the rest.
    """

    # Each unit's subclass sets these two.
    layout: Layout  # Which thread needs which element.
    words: list[int]  # The index bits of the elements that are read together, in register order.

    def __init__(self, op: Product, emit: Emitter, step_length: int, *, is_a: bool):
        self.emit = emit
        self.value, self.type = (op.a, op.a_type) if is_a else (op.b, op.b_type)
        self.in_shared = op.a_in_shared if is_a else op.b_in_shared
        self.depth_axis = -1 if is_a else -2
        self.first_needed = operand_bits(op.type.shape, self.type.shape, self.depth_axis)
        bits, count = axis_bits(self.type.shape, self.depth_axis), log2(step_length)
        self.step, self.depth = bits[:count], bits[count:]
        self.step_count = -(-op.extents[2] // step_length)

    def steps(self) -> list[int]:
        """The index at which each step begins."""
        return LinearMap(self.depth).table()[: self.step_count]

    def at_depth(self, depth: int, lap: Reg | None = None, unrolled: int = 0) -> Fragment:
        """The thread's elements for the step that begins at `depth`, keyed as in the first step.

        In a loop over the depth, `lap` is the loop's counter, and the lowest `unrolled` bits of a
        step's number are left to `depth`.
        """
        keys = [key for key in self.layout.registers.table() if not key & sum(self.depth)]
        if self.in_shared is None:
            return {key: self.emit.fragments[self.value][key | depth] for key in keys}
        rest = [bit for bit in self.layout.registers if bit not in self.words + self.depth]
        placement, buffer = self.in_shared.placement, self.emit.scalar(self.value)
        access = SharedAccess(
            self.emit, buffer, self.type.dtype, self.layout, placement, self.words + rest
        )
        if lap is not None:
            offsets = LinearMap(map(placement, self.depth[unrolled:]))
            access.addresses.shift(self.emit.evaluate(offsets, lap), offsets)
        fragment = access.read(key | depth for key in keys)
        return {key: fragment[key | depth] for key in keys}
