"""Chooses the unit that runs each `mma`, and puts its operands where that unit reads them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tilekit.arch import Arch
from tilekit.ir import types
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import AnyLoop
from tilekit.ir.ops.hardware import Allocate, Product, Unit, WriteShared
from tilekit.ir.ops.tiles import Mma, Reshape
from tilekit.ir.types import DType
from tilekit.layout.linear import Layout, axis_bits, log2
from tilekit.layout.registers import mma_operand
from tilekit.layout.shared import VECTOR_BYTES, Swizzled, conflict_degree
from tilekit.passes.analysis.operands import Source, follows_product, passes_through_registers
from tilekit.passes.analysis.rewriting import Structure, rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.units import FMA, MMA_SYNC

SWIZZLE_ALIGNMENT = 1024
PORTABLE_UNITS = (MMA_SYNC, FMA)  # Those that every GPU has, the faster first.

# The buffers in which a region has put products' results, for its later products to read too.
_Staged = dict[tuple[Value, Swizzled, bool], Value]


def first_that_fits(units: Sequence[Unit], op: Mma) -> Unit:
    return next(unit for unit in units if unit.fits(op))


@kernel_pass(needs={Stage.VECTORS}, gives={Stage.UNITS})
def choose_units(kernel: Kernel, arch: Arch, threads: int, units: Sequence[Unit]) -> None:
    """Replace each `Mma` with a `Product` on the first of `units` that fits."""
    products = kernel.body.find(Mma)
    # When one product feeds another, each warp keeps whole rows, so that the first result can stay
    # in its registers as the second's left operand.
    whole_rows = any(follows_product(op.a) for op in products)
    structure = Structure(kernel.body)
    through_registers = {op for op in products if passes_through_registers(op, -1, structure)}

    staged: defaultdict[Region, _Staged] = defaultdict(dict)

    def choose(op: Op, builder: Builder) -> list[Value] | None:
        if not isinstance(op, Mma):
            return None
        unit = first_that_fits(units, op)
        kernel.remark(op, unit.explain(op), is_loss=unit is FMA)
        lowering = _Lowering(
            op, unit, builder, arch, threads, whole_rows, staged[structure.region[op]]
        )
        a_is_loaded = unit.prefers_computed_a_in_registers and op in through_registers
        return [lowering.result(a_is_loaded)]

    rewrite(kernel.body, choose)


class _Lowering:
    """Turns one `Mma` into a `Product`, with the casts and shared buffers that its unit needs."""

    def __init__(
        self,
        op: Mma,
        unit: Unit,
        builder: Builder,
        arch: Arch,
        threads: int,
        whole_rows: bool,
        staged: _Staged,
    ):
        self.op, self.unit, self.builder, self.arch = op, unit, builder, arch
        self.threads, self.whole_rows, self.staged = threads, whole_rows, staged
        narrow = op.result.dtype.is_float and op.result.dtype.itemsize < 4
        self.accumulator_dtype = types.float32 if narrow else op.result.dtype

    def result(self, a_is_loaded: bool) -> Value:
        """Emit the product. `a_is_loaded` says that `a` can be read into any register layout."""
        op, unit, builder = self.op, self.unit, self.builder
        a, b = (
            self._matrix(x, unit.operand_dtype(x.dtype, self.accumulator_dtype, self.arch))
            for x in (op.a, op.b)
        )
        addend = self._matrix(op.accumulator, self.accumulator_dtype)
        layout = unit.accumulator(addend.shape, self.threads, whole_rows=self.whole_rows)
        is_chained = unit.can_chain(a.dtype) and follows_product(op.a)
        in_registers = a_is_loaded or is_chained
        in_registers &= set(layout.warps).isdisjoint(axis_bits(addend.shape, -1))
        if in_registers and not is_chained and not self.whole_rows:
            layout = self._layout_for_reading(a, addend.shape) or layout
        a_buffer, a_in_shared = (a, None) if in_registers else self._stage(a, depth_axis=-1)
        b_buffer, b_in_shared = self._stage(b, depth_axis=-2)

        adds_outside = unit.adds_outside(op)
        is_zero = constant_of(addend) == 0
        accumulator = None if is_zero or adds_outside else addend
        operands = (a_buffer, b_buffer, accumulator, a.type, b.type, addend.type)
        product = Product(unit, *operands, a_in_shared, b_in_shared, layout, unpadded=op.unpadded)
        result = builder.emit(product)
        if adds_outside and not is_zero:
            result = builder.binary("add", addend, result)
        return builder.emit(Reshape(builder.cast(result, op.result.dtype), op.result.shape))

    def _matrix(self, x: Value, dtype: DType) -> Value:
        shape = x.shape[-2:] if x.shape[0] == 1 else x.shape
        return self.builder.cast(self.builder.emit(Reshape(x, shape)), dtype)

    def _layout_for_reading(self, a: Value, shape: tuple[int, ...]) -> Layout | None:
        """A result layout for reading `a` in vectors, where `ldmatrix` cannot transpose it."""
        source = Source(a)
        if source.inner_axis == -1 or source.itemsize == 2:
            return None
        placement = Swizzled(a.shape, source.itemsize, inner=0).placement

        def conflicts(layout: Layout) -> int:
            operand = mma_operand(layout, shape, a.shape, -1, a.dtype.itemsize)
            return conflict_degree(operand, placement, source.itemsize)

        vector = log2(VECTOR_BYTES // source.itemsize)
        layouts = self.unit.reordered_accumulators(shape, self.threads, vector)
        return min(layouts, key=conflicts, default=None)

    def _stage(self, x: Value, depth_axis: int) -> tuple[Value, Swizzled]:
        """Write an operand to shared memory, in its array's order if the unit can read that."""
        transposable = self.unit.can_transpose(x.dtype)
        inner = x.type.rank + (Source(x).inner_axis if transposable else depth_axis)
        swizzled = Swizzled(x.shape, x.dtype.itemsize, inner)
        fenced = self.unit.uses_async_proxy
        if buffer := self.staged.get((x, swizzled, fenced)):
            return buffer, swizzled
        buffer = self.builder.emit(Allocate(swizzled.nbytes, SWIZZLE_ALIGNMENT))
        if follows_product(x):
            self.staged[x, swizzled, fenced] = buffer
        self.builder.add(WriteShared(buffer, x, swizzled.placement, fenced=fenced))
        return buffer, swizzled


@kernel_pass(needs={Stage.UNITS}, before={Stage.COPY_RINGS})
def stage_early(kernel: Kernel) -> None:
    """Write an operand to shared memory once, ahead of the loops that do not change it."""

    def hoist(op: Op, builder: Builder) -> None:
        if not isinstance(op, AnyLoop):
            return
        body, varying = op.body, op.body.local_values()
        for write in list(body.ops):
            if isinstance(write, WriteShared) and write.tile not in varying:
                assert write.buffer.producer is not None
                for moved in (write.buffer.producer, write):
                    body.ops.remove(moved)
                    builder.add(moved)

    rewrite(kernel.body, hoist)
