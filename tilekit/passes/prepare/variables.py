"""Checks what a kernel does with constant memory."""

from __future__ import annotations

from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.core import Kernel, Op
from tilekit.ir.ops.memory import Atomic, Scatter, Store, TileRead
from tilekit.ir.ops.thread_memory import ConstantArray
from tilekit.ir.ops.variables import VARIABLE_ALIGNMENT, VariableAddress
from tilekit.ir.types import constant_pointer
from tilekit.passes.contracts import Stage, kernel_pass

_CONSTANT_LIMIT = 64 * 1024


@kernel_pass(before={Stage.VECTORS})
def check_constant_accesses(kernel: Kernel) -> None:
    """Refuse writes to constant memory, and make its reads weak: PTX has no ordered ones."""
    for op in kernel.body.walk():
        if any(access.memory.dtype is constant_pointer for access in op.accesses()):
            if isinstance(op, Store | Scatter | Atomic):
                hint = "give it values with .set() on the host, or use global_memory()"
                raise TileTypeError("constant memory is read-only in kernels", op.location, hint)
            if isinstance(op, TileRead):
                op.order = "weak"


def check_constant_size(kernel: Kernel) -> None:
    """Refuse a kernel whose constant variables and constant arrays together exceed 64 KB."""
    arrays: dict[str | bytes, tuple[int, Op]] = {}
    for op in kernel.body.walk():
        if isinstance(op, VariableAddress) and op.space == "constant":
            arrays.setdefault(op.variable, (op.size, op))
        elif isinstance(op, ConstantArray):
            arrays.setdefault(op.data, (len(op.data), op))
    total = 0
    for size, op in arrays.values():
        total += size + -size % VARIABLE_ALIGNMENT
        if total > _CONSTANT_LIMIT:
            raise TileValueError(
                f"this array brings the kernel's constant memory to {total:,} bytes, "
                f"and the limit is {_CONSTANT_LIMIT:,} (64 KB)",
                op.location,
                hint="pass an array as an argument instead, or use global_memory()",
            )
