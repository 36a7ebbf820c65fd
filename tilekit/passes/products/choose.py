"""Chooses the unit that runs each `mma`, and puts its operands where that unit reads them."""

from __future__ import annotations

from tilekit.arch import Arch
from tilekit.ir import types
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import For, Loop
from tilekit.ir.ops.hardware import Allocate, Product, Unit, WriteShared
from tilekit.ir.ops.tiles import Mma, Reshape
from tilekit.ir.types import FLOAT8_OPERANDS, DType
from tilekit.layout.linear import Layout, axis_bits, log2
from tilekit.layout.registers import (
    STEP_BYTES,
    fma_accumulator,
    mma_accumulator,
    mma_operand,
    wgmma_accumulator,
    with_neighbouring_rows,
)
from tilekit.layout.shared import VECTOR_BYTES, Swizzled, conflict_degree
from tilekit.passes.analysis.operands import Source, follows_product, passes_through_registers
from tilekit.passes.analysis.rewriting import Structure, rewrite

SWIZZLE_ALIGNMENT = 1024

_TENSOR_DTYPES = (
    types.float16,
    types.bfloat16,
    types.tfloat32,
    types.int8,
    types.uint8,
    *FLOAT8_OPERANDS,
)


def fits_mma_sync(op: Mma) -> bool:
    rows, columns = op.result.shape[-2:]
    deep = op.a.shape[-1] * op.a.dtype.itemsize >= STEP_BYTES
    return op.a.dtype in (*_TENSOR_DTYPES, types.float64) and rows >= 16 and columns >= 8 and deep


def fits_wgmma(op: Mma) -> bool:
    *batch, rows, columns = op.result.shape
    large = rows >= 64 and columns >= 16 and batch in ([], [1])
    return large and op.a.dtype in _TENSOR_DTYPES and fits_mma_sync(op)


def adds_outside_wgmma(op: Mma) -> bool:
    """wgmma adds float8 products in few bits, so a long sum is finished outside it."""
    return op.a.dtype in FLOAT8_OPERANDS and not op.fast_accumulate


def choose_units(kernel: Kernel, arch: Arch, threads: int, *, wgmma: bool) -> None:
    products = kernel.body.find(Mma)
    # When one product feeds another, warps keep whole rows, and the first result stays where it is.
    whole_rows = any(follows_product(op.a) for op in products)
    structure = Structure(kernel.body)
    through_registers = {op for op in products if passes_through_registers(op, -1, structure)}

    def choose(op: Op, builder: Builder) -> list[Value] | None:
        if not isinstance(op, Mma):
            return None
        unit = _unit(op, wgmma)
        kernel.remark(op, _explain(op, unit))
        lowering = _Lowering(op, unit, builder, arch, threads, whole_rows)
        return [lowering.result(a_is_loaded=unit == "wgmma" and op in through_registers)]

    rewrite(kernel.body, choose)


def _unit(op: Mma, wgmma: bool) -> Unit:
    if wgmma and fits_wgmma(op):
        return "wgmma"
    return "mma.sync" if fits_mma_sync(op) else "fma"


def _explain(op: Mma, unit: Unit) -> str:
    if unit != "fma":
        return f"mma runs on tensor cores, by {unit}"
    if op.a.dtype == types.float32:
        return "mma runs without tensor cores: they take float32 only when cast to tfloat32"
    return "mma runs without tensor cores: they need 16 rows, 8 columns and 32 bytes of depth"


class _Lowering:
    def __init__(
        self, op: Mma, unit: Unit, builder: Builder, arch: Arch, threads: int, whole_rows: bool
    ):
        self.op, self.unit, self.builder, self.arch = op, unit, builder, arch
        self.threads, self.whole_rows = threads, whole_rows
        narrow = op.result.dtype.is_float and op.result.dtype.itemsize < 4
        self.accumulator_dtype = types.float32 if narrow else op.result.dtype

    def result(self, a_is_loaded: bool) -> Value:
        """With `a_is_loaded`, the left operand is read into whatever registers suit the unit."""
        op, builder = self.op, self.builder
        a, b = (self._matrix(x, self._operand_dtype(x.dtype)) for x in (op.a, op.b))
        addend = self._matrix(op.accumulator, self.accumulator_dtype)
        layout = self._layout(addend.shape)
        # Only in 16 bits is one product's result already laid out as the next one's operand.
        is_chained = self.unit != "fma" and a.dtype.itemsize == 2 and follows_product(op.a)
        in_registers = a_is_loaded or is_chained
        in_registers &= set(layout.warps).isdisjoint(axis_bits(addend.shape, -1))
        if in_registers and not is_chained and not self.whole_rows:
            layout = self._layout_for_reading(a, addend.shape) or layout
        a_buffer, a_in_shared = (a, None) if in_registers else self._stage(a, depth_axis=-1)
        b_buffer, b_in_shared = self._stage(b, depth_axis=-2)

        adds_outside = self.unit == "wgmma" and adds_outside_wgmma(op)
        is_zero = constant_of(addend) == 0
        accumulator = None if is_zero or adds_outside else addend
        operands = (a_buffer, b_buffer, accumulator, a.type, b.type, addend.type)
        result = builder.emit(Product(self.unit, *operands, a_in_shared, b_in_shared, layout))
        if adds_outside and not is_zero:
            result = builder.binary("add", addend, result)
        return builder.emit(Reshape(builder.cast(result, op.result.dtype), op.result.shape))

    def _operand_dtype(self, dtype: DType) -> DType:
        if self.unit == "fma":
            return self.accumulator_dtype
        return types.float16 if dtype in FLOAT8_OPERANDS and not self.arch.has_float8 else dtype

    def _matrix(self, x: Value, dtype: DType) -> Value:
        shape = x.shape[-2:] if x.shape[0] == 1 else x.shape
        return self.builder.cast(self.builder.emit(Reshape(x, shape)), dtype)

    def _layout(self, shape: tuple[int, ...]) -> Layout:
        if self.unit == "wgmma":
            return wgmma_accumulator(shape, self.threads)
        if self.unit == "mma.sync":
            return mma_accumulator(shape, self.threads, whole_rows=self.whole_rows)
        return fma_accumulator(shape, self.threads)

    def _layout_for_reading(self, a: Value, shape: tuple[int, ...]) -> Layout | None:
        """An order of the rows for reading `a` in vectors, where `ldmatrix` cannot transpose it."""
        source = Source(a)
        if source.inner_axis == -1 or source.itemsize == 2:
            return None
        placement = Swizzled(a.shape, source.itemsize, inner=0).placement

        def conflicts(layout: Layout) -> int:
            operand = mma_operand(layout, shape, a.shape, -1, a.dtype.itemsize)
            return conflict_degree(operand, placement, source.itemsize)

        vector = log2(VECTOR_BYTES // source.itemsize)
        return min(with_neighbouring_rows(shape, self.threads, vector), key=conflicts)

    def _stage(self, x: Value, depth_axis: int) -> tuple[Value, Swizzled]:
        """Tensor cores can transpose only 16-bit operands. Others must be contiguous in depth."""
        itemsize = x.dtype.itemsize
        transposable = itemsize == 2 or itemsize > 2 and self.unit != "wgmma"
        inner = x.type.rank + (Source(x).inner_axis if transposable else depth_axis)
        swizzled = Swizzled(x.shape, itemsize, inner)
        buffer = self.builder.emit(Allocate(swizzled.nbytes, SWIZZLE_ALIGNMENT))
        self.builder.add(WriteShared(buffer, x, swizzled.placement, fenced=self.unit == "wgmma"))
        return buffer, swizzled


def stage_early(kernel: Kernel) -> None:
    """Write an operand to shared memory once, ahead of the loops that do not change it."""

    def hoist(op: Op, builder: Builder) -> None:
        if not isinstance(op, For | Loop):
            return
        body, varying = op.body, op.body.local_values()
        for write in list(body.ops):
            if isinstance(write, WriteShared) and write.tile not in varying:
                assert write.buffer.producer is not None
                for moved in (write.buffer.producer, write):
                    body.ops.remove(moved)
                    builder.add(moved)

    rewrite(kernel.body, hoist)
