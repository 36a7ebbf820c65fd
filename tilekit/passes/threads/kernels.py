"""The passes that a thread kernel needs. LLVM optimizes it, and these add what LLVM cannot know."""

from __future__ import annotations

from tilekit.arch import Arch
from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.core import Kernel
from tilekit.ir.ops.thread_memory import (
    LocalArray,
    Promise,
    ReadElement,
    SharedArray,
    is_local,
)
from tilekit.ir.types import global_pointer
from tilekit.passes.analysis.aliasing import Aliasing, is_global
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.threads.floats import narrow_floats
from tilekit.passes.threads.narrowing import narrow_integers
from tilekit.passes.threads.unrolling import unroll_strided_loops

_LOCAL_LIMIT = 512 * 1024


def prepare_thread_kernel(kernel: Kernel, arch: Arch) -> None:
    _refuse_tiles(kernel)
    place_shared_arrays(kernel, arch)
    _check_local_size(kernel)
    mark_invariant_reads(kernel)
    narrow_floats(kernel)
    unroll_strided_loops(kernel)
    narrow_integers(kernel)
    promise_parameters(kernel)


def _refuse_tiles(kernel: Kernel) -> None:
    for op in kernel.body.walk():
        for result in op.results:
            if result.shape:
                message = f"a thread kernel computes with scalars, not with a {result.type} tile"
                raise TileTypeError(message, op.location, hint="use simt.local.array()")


@kernel_pass(gives={Stage.OFFSETS})
def place_shared_arrays(kernel: Kernel, arch: Arch) -> None:
    """Give each shared array its own bytes. Arrays of dynamic size all start after the others."""
    arrays = kernel.body.find(SharedArray)
    for array in arrays:
        array.offset = _padded(kernel.shared_bytes, array.alignment)
        kernel.shared_bytes = array.offset + array.size
        if kernel.shared_bytes > arch.shared_limit:
            raise TileValueError(
                f"this array brings the kernel's shared memory to {kernel.shared_bytes:,} bytes, "
                f"but a block on {arch} has only {arch.shared_limit:,}",
                array.location,
            )
    dynamic = [array for array in arrays if not array.size]
    if dynamic:
        kernel.shared_bytes = _padded(kernel.shared_bytes, max(x.alignment for x in dynamic))
    for array in dynamic:
        array.offset = kernel.shared_bytes


def _check_local_size(kernel: Kernel) -> None:
    total = 0
    for array in kernel.body.find(LocalArray):
        total += _padded(array.size, array.alignment)
        if total > _LOCAL_LIMIT:
            raise TileValueError(
                f"this array brings the kernel's local memory to {total:,} bytes, "
                f"and the limit is {_LOCAL_LIMIT:,}",
                array.location,
                hint="pass an array as an argument instead",
            )


def _padded(size: int, alignment: int) -> int:
    return size + -size % alignment


@kernel_pass(gives={Stage.INVARIANT_READS})
def mark_invariant_reads(kernel: Kernel) -> None:
    """Mark the reads of arrays that the kernel never writes.

    Such reads go through the read-only cache, and may move past stores and barriers.
    """
    aliasing = Aliasing(kernel)
    writes = (access for access in aliasing.accesses if access.writes and is_global(access))
    written = {access.memory for access in writes if not is_local(access.memory)}
    # Pointers with the same roots overlap the same reads, so it is enough to test one of them.
    distinct = {tuple(aliasing.roots(pointer)): pointer for pointer in written}.values()
    for read in kernel.body.find(ReadElement):
        if read.base.dtype is global_pointer and aliasing.roots(read.base):
            read.invariant = not any(aliasing.may_overlap(read.base, other) for other in distinct)


@kernel_pass(needs={Stage.NARROW_INTEGERS})
def promise_parameters(kernel: Kernel) -> None:
    """Tell LLVM the divisor and the minimum that the dispatcher guarantees for each parameter."""
    used = {operand for op in kernel.body.walk() for operand in op.operands}
    kernel.body.ops[:0] = [
        Promise(parameter.value, parameter.divisor, parameter.minimum)
        for parameter in kernel.parameters
        if parameter.value in used and (parameter.divisor > 1 or parameter.minimum is not None)
    ]
