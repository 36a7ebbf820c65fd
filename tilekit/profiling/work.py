"""Counts the bytes that a kernel moves and the floating-point operations that it does.

Each stretch of ops without a branch has a known cost, so a copy of the kernel only has to count
how often it runs each stretch.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Parameter, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Fma, Unary
from tilekit.ir.ops.control import BlockId, ControlFlow
from tilekit.ir.ops.memory import Atomic
from tilekit.ir.ops.threads import SpecialRegister
from tilekit.ir.ops.tiles import Mma, Reduce, Scan
from tilekit.ir.types import DType, TileType, global_pointer, int64
from tilekit.passes.analysis.aliasing import Aliasing, is_global

COUNTERS = "work.counters"  # The new parameter: `SHARDS` int64 for each stretch.
SHARDS = 1024  # Threads add to different copies of a counter, so as not to queue for one.


class Traffic(NamedTuple):
    """Bytes that are read from one argument, or written to it."""

    argument: str
    writes: bool


class Arithmetic(NamedTuple):
    """Operations on one dtype."""

    dtype: DType
    in_product: bool


Work = Counter[Traffic | Arithmetic]


def place_counters(kernel: Kernel) -> list[Work]:
    """Give the work of each counted stretch. The passes must not have run."""
    aliasing, stretches = Aliasing(kernel), list[Work]()
    counters = Parameter(COUNTERS, Value(TileType(global_pointer)))
    kernel.parameters = [*kernel.parameters, counters]

    def count_region(region: Region) -> None:
        builder, work = Builder(), Work()
        for op in region.ops:
            is_boundary = op.terminator or isinstance(op, ControlFlow)
            if is_boundary and work:
                _count(builder, counters.value, len(stretches), kernel.model == "thread")
                stretches.append(work)
                work = Work()
            for inner in op.regions if is_boundary else ():
                count_region(inner)
            work.update(dict(_work_of(op, aliasing)))
            builder.ops.append(op)
        region.ops = builder.ops

    count_region(kernel.body)
    return stretches


def _count(builder: Builder, counters: Value, stretch: int, by_thread: bool) -> None:
    who = builder.emit(BlockId(0))
    if by_thread:
        who = builder.binary("add", who, builder.emit(SpecialRegister("tid", 0)))
    shard = builder.cast(builder.binary("and", who, SHARDS - 1), int64)
    offset, one = builder.binary("add", shard, stretch * SHARDS), builder.constant(1, int64)
    builder.add(Atomic("add", counters, offset, None, one, order="relaxed"))


def _work_of(op: Op, aliasing: Aliasing) -> Iterator[tuple[Traffic | Arithmetic, int]]:
    for access in filter(is_global, op.accesses()):
        moved = (op.results or op.operands)[-1].type.nbytes
        for root in aliasing.roots(access.memory)[:1]:
            directions = [False] * access.reads + [True] * access.writes
            yield from ((Traffic(root.name, writes), moved) for writes in directions)
    if isinstance(op, Mma):
        yield Arithmetic(op.a.dtype, True), 2 * op.result.type.size * op.a.shape[-1]
    elif isinstance(op, Unary | Binary | Fma | Reduce | Scan) and op.operands[0].dtype.is_float:
        x = op.operands[0].type
        yield Arithmetic(x.dtype, False), x.size * (2 if isinstance(op, Fma) else 1)
