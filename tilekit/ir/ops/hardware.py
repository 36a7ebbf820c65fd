"""Ops that the passes introduce to move data between threads and to use the tensor cores.

A *buffer* is a value that holds a shared-memory address.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from tilekit.arch import Arch
from tilekit.ir.core import Access, Kernel, Op, Region, Value, op
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import DType, Shape, TileType, shared_pointer
from tilekit.layout.linear import Layout, LinearMap
from tilekit.layout.shared import VECTOR_BYTES, Swizzled

BUFFER = TileType(shared_pointer)


@op("convert", pure=True)
class Convert(Op):
    """The same tile in the result's layout."""

    x: Value

    def result_types(self) -> list[TileType]:
        return [self.x.type]


@op("allocate", removable=True)
class Allocate(Op):
    """A buffer that lives until its last use. Allocation chooses the `offset`."""

    size: int
    alignment: int = VECTOR_BYTES
    offset: int | None = None

    def result_types(self) -> list[TileType]:
        return [BUFFER]


@op("part_of", pure=True)
class PartOf(Op):
    """The part with the int32 `number` of a buffer that is cut into parts of `size` bytes.

    Accesses through it get no barriers: the pass that makes it places its own.
    """

    buffer: Value
    number: Value
    size: int

    def result_types(self) -> list[TileType]:
        return [BUFFER]


@op("write_shared")
class WriteShared(Op):
    """Write a tile to a buffer, each element at the byte offset that `placement` gives its index.

    A tile that is larger than its buffer goes through it in rounds. This op writes only the
    elements for which `index & rounds == round`.
    """

    buffer: Value
    tile: Value
    placement: LinearMap
    rounds: int = 0
    round: int = 0
    fenced: bool = False  # Follow with `fence.proxy.async`, so that wgmma sees the data.

    def accesses(self) -> list[Access]:
        return [Access(self.buffer, writes=True)]


@op("read_shared", removable=True)
class ReadShared(Op):
    """Read one round of a tile, as `WriteShared` wrote it. Other elements come from `earlier`."""

    buffer: Value
    earlier: Value | None
    type: TileType
    placement: LinearMap
    rounds: int = 0
    round: int = 0

    def result_types(self) -> list[TileType]:
        return [self.type]

    def accesses(self) -> list[Access]:
        return [Access(self.buffer, reads=True)]


@op("take_shared", removable=True)
class TakeShared(Op):
    """A `Take` from a tile of `type` that lies in a buffer in row-major order."""

    buffer: Value
    indices: tuple[Value, ...]
    type: TileType

    def result_types(self) -> list[TileType]:
        return [self.type.with_shape(self.indices[0].shape)]

    def accesses(self) -> list[Access]:
        return [Access(self.buffer, reads=True)]


@op("count_shared")
class CountShared(Op):
    """For each element of `x` from 0 to `bins` - 1, atomically add 1 to that int32 of a buffer."""

    buffer: Value
    x: Value
    bins: int

    def accesses(self) -> list[Access]:
        return [Access(self.buffer, reads=True, writes=True)]


@op("barrier")
class Barrier(Op):
    """Wait for every thread of the block, or of this warp role."""


@op("warp_reduce", pure=True)
class WarpReduce(Op):
    """The part of a `Reduce` that stays within warps. `shape` holds each warp's partial result.

    A sum with a `factor` is that of its products with the input, by fused multiply-adds.
    """

    inputs: tuple[Value, ...]
    axis: int
    combine: Region
    shape: Shape
    factor: Value | None = None

    def result_types(self) -> list[TileType]:
        return [x.type.with_shape(self.shape) for x in self.inputs]


@op("warp_scan", pure=True)
class WarpScan(Op):
    """Scan each warp's part of the axis. Gives the scans, then the parts' totals, of `shape`."""

    inputs: tuple[Value, ...]
    axis: int
    combine: Region
    reverse: bool
    shape: Shape

    def result_types(self) -> list[TileType]:
        return [x.type for x in self.inputs] + [x.type.with_shape(self.shape) for x in self.inputs]


@op("prepend_totals", pure=True)
class PrependTotals(Op):
    """Finish a `WarpScan` by combining in the earlier warps' totals. Each thread holds them all."""

    inputs: tuple[Value, ...]
    totals: tuple[Value, ...]
    axis: int
    combine: Region
    reverse: bool

    def result_types(self) -> list[TileType]:
        return [x.type for x in self.inputs]


class Unit(ABC):
    """Hardware that multiplies matrices. Each module of `tilekit.units` makes one instance."""

    by_name: ClassVar[dict[str, Unit]] = {}

    name: ClassVar[str]
    rate: ClassVar[int]  # Multiply-adds per cycle of a multiprocessor, times an operand's itemsize.
    registers_per_sum: ClassVar[int] = 1  # For each 32 bits of accumulator, operands included.
    is_asynchronous: ClassVar[bool] = False  # `AwaitProducts` must wait for its results.
    uses_async_proxy: ClassVar[bool] = False  # Writes of its operands need `fence.proxy.async`.
    prefers_computed_a_in_registers: ClassVar[bool] = False  # Rather than back in shared memory.

    def __init__(self) -> None:
        Unit.by_name[self.name] = self

    def __repr__(self) -> str:
        return self.name if self.name.isidentifier() else repr(self.name)

    @abstractmethod
    def fits(self, op: Mma) -> bool:
        """Whether the unit can multiply tiles of these shapes and dtypes."""

    @abstractmethod
    def explain(self, op: Mma) -> str:
        """The remark that tells the user that `op` runs on this unit."""

    @abstractmethod
    def operand_dtype(self, dtype: DType, accumulator: DType, arch: Arch) -> DType:
        """The dtype to which an operand must be cast."""

    @abstractmethod
    def can_transpose(self, dtype: DType) -> bool:
        """Whether an operand in shared memory may be contiguous along an axis other than depth."""

    @abstractmethod
    def accumulator(self, shape: Shape, threads: int, *, whole_rows: bool = False) -> Layout:
        """The layout of the result. `whole_rows` asks that no row be split between warps."""

    def reordered_accumulators(self, shape: Shape, threads: int, vector: int) -> Iterable[Layout]:
        """Other layouts of the result, in which a thread's rows of `a` can be read as vectors."""
        return ()

    def can_chain(self, dtype: DType) -> bool:
        """Whether a result, cast to `dtype`, is already in the layout of a left operand."""
        return False

    def adds_outside(self, op: Mma) -> bool:
        """Whether the unit must start from zero, and a separate add take in the accumulator."""
        return False


@op("product", removable=True)
class Product(Op):
    """An `Mma` on the chosen `unit`. No accumulator means zero.

    `b` is a buffer, and so is `a` unless `a_in_shared` is None. A wgmma only starts the work: its
    result must go through `AwaitProducts`, or be another wgmma's accumulator.
    """

    unit: Unit
    a: Value
    b: Value
    accumulator: Value | None
    a_type: TileType
    b_type: TileType
    type: TileType
    a_in_shared: Swizzled | None
    b_in_shared: Swizzled
    layout: Layout
    chained: bool = False  # The accumulator comes from a wgmma that has not been awaited.
    unpadded: Shape = ()  # As in `Mma`.

    def result_types(self) -> list[TileType]:
        return [self.type]

    @property
    def extents(self) -> Shape:
        """The rows, columns and depth that must be multiplied."""
        return self.unpadded or (*self.type.shape[-2:], self.a_type.shape[-1])

    @property
    def is_asynchronous(self) -> bool:
        return self.unit.is_asynchronous

    @property
    def buffers(self) -> tuple[Value, ...]:
        return (self.a, self.b) if self.a_in_shared else (self.b,)

    def accesses(self) -> list[Access]:
        return [Access(buffer, reads=True) for buffer in self.buffers]


@op("await_products")
class AwaitProducts(Op):
    """Wait for all but the `pending` latest wgmma products. Until then `buffers` are in use."""

    products: tuple[Value, ...]
    buffers: tuple[Value, ...]
    pending: int = 0

    def result_types(self) -> list[TileType]:
        return [product.type for product in self.products]

    def accesses(self) -> list[Access]:
        return [Access(buffer, reads=True) for buffer in self.buffers]


@op("loads_issued")
class LoadsIssued(Op):
    """Does nothing, but keeps the assembler from putting off the loads before it."""


@op("rescale", pure=True, elementwise=True)
class Rescale(Op):
    """`x * factor` on floats. A warp skips it if all of its factors are 1."""

    x: Value
    factor: Value

    def result_types(self) -> list[TileType]:
        return [self.x.type]


@op("in_parts")
class InParts(Op):
    """Run a wgmma, and the elementwise work on its result, for one part of the tile at a time.

    The index `bits` pick a part. `body` starts with the wgmma, and first yields the finished tile.
    Its other ops run once: a `Release` or a `Peek` in the last part, and the rest in the first.
    """

    body: Region
    types: tuple[TileType, ...]
    bits: tuple[int, ...]

    def result_types(self) -> tuple[TileType, ...]:
        return self.types


def runs_wgmma(kernel: Kernel) -> bool:
    return any(op.is_asynchronous for op in kernel.body.find(Product))
