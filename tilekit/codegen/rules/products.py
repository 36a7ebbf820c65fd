"""Matrix products: on warpgroup tensor cores, on warp tensor cores, or by plain multiply-adds."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tilekit.codegen.addressing import groups
from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Function, Reg, i32
from tilekit.codegen.rules.casts import literal
from tilekit.codegen.shared_access import SharedAccess
from tilekit.codegen.target import MmaShape
from tilekit.ir.ops.hardware import AwaitProducts, Product
from tilekit.ir.types import DType
from tilekit.layout.linear import LinearMap, axis_bits, log2
from tilekit.layout.registers import STEP_BYTES, fma_operand, mma_operand, operand_bits
from tilekit.layout.shared import Swizzled

_FMA_STEP = 4
_UNROLLED_FMAS = 1024
_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}


@lowers(Product)
def lower_product(op: Product, emit: Emitter) -> Fragment:
    return {"wgmma": _wgmma, "mma.sync": _mma_sync, "fma": _fma}[op.unit](op, emit)


def _initial(op: Product, emit: Emitter) -> Fragment:
    if op.accumulator:
        return dict(emit.fragments[op.accumulator])
    return dict.fromkeys(emit.keys(op.result), literal(0, op.type.dtype))


def _is_tall(op: Product, emit: Emitter) -> bool:
    """Whether one instruction gives a warp 16 rows, and not 8."""
    return op.a_type.dtype.itemsize < 8 or emit.target.arch.has_tall_float64_mma


def _lower_rows(op: Product) -> int:
    """The accumulator's index bit that tells a thread's two rows in one instruction apart."""
    return next(bit for bit in axis_bits(op.type.shape, -2) if bit not in op.layout.threads)


class _Operand:
    """One side of a product, and how its indices relate to the accumulator's."""

    def __init__(self, op: Product, side: str, emit: Emitter):
        self.emit, is_a = emit, side == "a"
        self.value, self.type = (op.a, op.a_type) if is_a else (op.b, op.b_type)
        self.in_shared = op.a_in_shared if is_a else op.b_in_shared
        self.depth_axis = -1 if is_a else -2
        shapes = op.type.shape, self.type.shape, self.depth_axis
        self.first_needed = operand_bits(*shapes)
        self.depth = axis_bits(self.type.shape, self.depth_axis)
        if op.unit == "fma":
            self.step, self.depth = self.depth[: log2(_FMA_STEP)], self.depth[log2(_FMA_STEP) :]
            self.layout, self.words = fma_operand(op.layout, *shapes), self.step
            return
        count = log2(STEP_BYTES // self.type.dtype.itemsize)
        self.step, self.depth = self.depth[:count], self.depth[count:]
        self.layout = mma_operand(op.layout, *shapes, self.type.dtype.itemsize)
        # An instruction's registers: a word along the depth, A's lower rows, then the far depth.
        rows = [self.first_needed(_lower_rows(op))] if is_a and _is_tall(op, emit) else []
        is_double = self.type.dtype.itemsize == 8
        self.words = rows if is_double else self.step[:-3] + rows + self.step[-1:]

    def at_depth(self, depth: int, lap: Reg | None = None, unrolled: int = 0) -> Fragment:
        """The thread's elements for one step, under their keys in the first step.

        In a loop, `lap` gives the depth's bits above the `unrolled` ones.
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

    def registers(self, fragment: Fragment, accumulator_key: int) -> list[Reg]:
        """What one instruction takes, for the results that begin at `accumulator_key`."""
        first = self.first_needed(accumulator_key)
        elements = [fragment[first | offset] for offset in LinearMap(self.words).table()]
        return elements if self.type.dtype.itemsize == 8 else self.emit.code.pack(elements)

    def steps(self) -> list[int]:
        return LinearMap(self.depth).table()


def _fma(op: Product, emit: Emitter) -> Fragment:
    code, a, b = emit.code, _Operand(op, "a", emit), _Operand(op, "b", emit)
    sums = {key: code.variable(value) for key, value in _initial(op, emit).items()}
    starts = {key: (a.first_needed(key), b.first_needed(key)) for key in sums}
    # Unrolled steps let ptxas load the next operands under the arithmetic.
    unrolled = min(len(a.depth), log2(max(1, _UNROLLED_FMAS // (_FMA_STEP * len(sums)))))
    steps = list(zip(a.steps(), b.steps()))[: 1 << unrolled]
    with code.count(i32(0), 1 << len(a.depth) - unrolled) as lap:
        totals = {key: variable.get() for key, variable in sums.items()}
        for a_depth, b_depth in steps:
            rows, columns = a.at_depth(a_depth, lap, unrolled), b.at_depth(b_depth, lap, unrolled)
            for across, down in zip(LinearMap(a.step).table(), LinearMap(b.step).table()):
                for key, (row, column) in starts.items():
                    x, y = rows[row | across], columns[column | down]
                    totals[key] = _multiply_add(x, y, totals[key], op.type.dtype, code)
        for key, variable in sums.items():
            variable.set(totals[key])
    return {key: variable.get() for key, variable in sums.items()}


def _multiply_add(x: Reg, y: Reg, z: Reg, dtype: DType, code: Function) -> Reg:
    if dtype.is_float:
        return code.call(z.type, f"llvm.fma.f{dtype.bitwidth}", x, y, z, pure=True)
    return code.add(z, code.mul(x, y))


def _shape(op: Product, rows: int, columns: int) -> MmaShape:
    a, b = op.a_type.dtype, op.b_type.dtype
    return MmaShape(rows, columns, STEP_BYTES // a.itemsize, a, b, op.type.dtype)


def _mma_sync(op: Product, emit: Emitter) -> Fragment:
    a, b, sums = _Operand(op, "a", emit), _Operand(op, "b", emit), _initial(op, emit)
    shape = _shape(op, 16 if _is_tall(op, emit) else 8, 8)
    bits = [1, *axis_bits(op.type.shape, -2)[3 : log2(shape.m)]]
    instructions = list(groups(emit.keys(op.result), bits))
    for across, down in zip(a.steps(), b.steps()):
        rows, columns = a.at_depth(across), b.at_depth(down)
        for keys in instructions:
            operands = a.registers(rows, keys[0]), b.registers(columns, keys[0])
            results = emit.target.tensor_cores.mma(shape, *operands, [sums[key] for key in keys])
            sums.update(zip(keys, results))
    return sums


class _Descriptors:
    """Matrix descriptors for the parts of an operand that this warpgroup multiplies."""

    def __init__(self, operand: _Operand, swizzled: Swizzled, emit: Emitter):
        self.code, self.offsets = emit.code, swizzled.unswizzled
        self.transposed = swizzled.inner != 2 + operand.depth_axis
        group = self.code.binary("lshr", emit.warp, 2)
        own = emit.evaluate(LinearMap(map(self.offsets, operand.layout.warps[2:])), group)
        address = self.code.and_(self.code.add(emit.scalar(operand.value), own), 0x3FFFF)
        panel_bytes = swizzled.width * swizzled.shape[1 - swizzled.inner]
        leading = (panel_bytes if self.transposed else 16) >> 4 & 0x3FFF
        self.low = self.code.add(self.code.binary("lshr", address, 4), leading << 16)
        self.high = i32(8 * swizzled.width >> 4 | _SWIZZLE_MODES[swizzled.width] << 30)

    def __getitem__(self, index: int) -> Reg:
        low = self.code.add(self.low, self.offsets(index) >> 4)
        return self.code.bitcast(self.code.vector([low, self.high]), "i64")


def _wgmma(op: Product, emit: Emitter) -> Fragment:
    cores, a, b = emit.target.tensor_cores, _Operand(op, "a", emit), _Operand(op, "b", emit)
    columns = [bit for bit in axis_bits(op.type.shape, 1) if bit not in op.layout.warps][:8]
    shape = _shape(op, 64, 1 << len(columns))
    instructions = list(groups(emit.keys(op.result), [columns[0], _lower_rows(op), *columns[3:]]))
    right = _Descriptors(b, op.b_in_shared, emit)
    left = _Descriptors(a, op.a_in_shared, emit) if op.a_in_shared else None

    sums = dict(emit.fragments[op.accumulator]) if op.accumulator else {}
    words: dict[tuple[int, int], list[Reg]] = {}
    if left is None:
        for depth, keys in itertools.product(a.steps(), instructions):
            words[depth, keys[0]] = cores.pin(a.registers(a.at_depth(depth), keys[0]))
    # Whatever computes the registers must come before the fence.
    settled = cores.wgmma_fence([] if op.chained else list(sums.values()))
    sums.update(zip(list(sums), settled))

    transposed = bool(left and left.transposed), right.transposed
    for across, down in zip(a.steps(), b.steps()):
        for keys in instructions:
            x = left[a.first_needed(keys[0]) | across] if left else words[across, keys[0]]
            y = right[b.first_needed(keys[0]) | down]
            accumulator = [sums[key] for key in keys] if keys[0] in sums else None
            sums.update(zip(keys, cores.wgmma(shape, x, y, accumulator, transposed)))
    cores.wgmma_commit()
    return sums


@lowers(AwaitProducts)
def lower_await_products(op: AwaitProducts, emit: Emitter) -> Sequence[Fragment]:
    fragments = [emit.fragments[product] for product in op.products]
    registers = [register for fragment in fragments for register in fragment.values()]
    finished = iter(emit.target.tensor_cores.wgmma_wait(op.pending, registers))
    return [{key: next(finished) for key in fragment} for fragment in fragments]
