"""Lets a debug kernel stop at a failure without trapping."""

from __future__ import annotations

from tilekit.errors import Location
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region
from tilekit.ir.ops.control import Block, Exit, If, Loop, Yield
from tilekit.ir.ops.memory import Atomic
from tilekit.ir.ops.output import Fail, FailureCount, raises_failures
from tilekit.ir.types import int64, uint64
from tilekit.passes.contracts import Stage, kernel_pass


@kernel_pass(before={Stage.SIMPLIFIED})
def stop_after_failures(kernel: Kernel) -> None:
    """If `raises_failures`, leave the kernel after each `Fail`, as `return` would.

    A trap would ruin the CUDA context. Leaving by ordinary control flow also means that later
    passes keep barriers and pipelines in step, as they do for any early exit. A block that
    spins on a failed block would wait forever, so its loop checks for failures and leaves too.
    """
    if not raises_failures(kernel) or not kernel.body.find(Fail):
        return
    label = 1 + max((block.label for block in kernel.body.find(Block)), default=0)
    _exit_after_failures(kernel.body, label)
    for loop in filter(_may_wait_for_others, kernel.body.find(Loop)):
        loop.body.ops[:0] = _exit_if_any_failed(label, loop.location)
    kernel.body = Region(ops=[Block(label, kernel.body), Yield()])


def _exit_after_failures(region: Region, label: int) -> None:
    for position, op in enumerate(region.ops):
        if isinstance(op, Fail):
            leave = Exit(label)
            leave.location = op.location
            region.ops[position + 1 :] = [leave]
        for inner in op.regions:
            _exit_after_failures(inner, label)


def _may_wait_for_others(loop: Loop) -> bool:
    return any(op.is_ordered for op in loop.walk())


def _exit_if_any_failed(label: int, location: Location | None) -> list[Op]:
    """Ops that leave the kernel if any block has failed.

    An atomic reads the count of failures, so that all threads of the block see the same value.
    """
    builder = Builder(location=location)
    count = builder.emit(FailureCount())
    offset, nothing = builder.constant(0, int64), builder.constant(0, uint64)
    failures = builder.emit(Atomic("add", count, offset, None, nothing, order="relaxed"))
    has_failed = builder.compare("ne", failures, 0)
    builder.add(If(has_failed, Region(ops=[Exit(label)]), Region(ops=[Yield()])))
    return builder.ops
