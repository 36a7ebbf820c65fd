"""Refuses a kernel whose code would take minutes to compile.

A thread gets one instruction or more for each element that it holds of each op's tile, so the size
of the code is the product of how long a kernel is and how large its tiles are.
"""

from __future__ import annotations

from collections import Counter

from tilekit.errors import Location, TileValueError
from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.arithmetic import Constant, Unary
from tilekit.ir.ops.tiles import Mma, Rearrangement, Reduce, Scan

MAX_THREAD_OPERATIONS = 200_000
_LONG_WEIGHT = 4  # For ops that take several instructions for each element.


def thread_operations(region: Region, threads: int) -> Counter[Location | None]:
    """Roughly how much code each place in the source gives one thread."""
    counts: Counter[Location | None] = Counter()
    for op in region.walk():
        if not isinstance(op, Constant | Rearrangement):  # These emit no code.
            largest = max((value.type.size for value in (*op.operands, *op.results)), default=1)
            is_long = isinstance(op, Unary | Reduce | Scan | Mma) or op.accesses()
            counts[op.location] += max(1, largest * (_LONG_WEIGHT if is_long else 1) // threads)
    return counts


def fits_code_limit(kernel: Kernel, threads: int) -> bool:
    return thread_operations(kernel.body, threads).total() <= MAX_THREAD_OPERATIONS


def check_code_size(kernel: Kernel, threads: int) -> None:
    counts = thread_operations(kernel.body, threads)
    if counts.total() > MAX_THREAD_OPERATIONS:
        ((place, most),) = counts.most_common(1)
        raise TileValueError(
            f"each of the kernel's {threads} threads would need code for {counts.total():,} "
            f"operations, {most:,} of them here, but the limit is {MAX_THREAD_OPERATIONS:,}",
            place,
            hint="use smaller tiles, or loop over `range`, which is not unrolled",
        )
