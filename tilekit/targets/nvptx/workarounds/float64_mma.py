"""Works round wrong spills beside a float64 `mma`.

The assembler refuses a stated limit of fewer than 64 registers for that instruction. Yet with no
limit, it may give a kernel that spills only 32, and then lets a result overwrite a live operand.
"""

from __future__ import annotations

from tilekit.arch import REGISTER_FILE
from tilekit.ir.core import Kernel
from tilekit.ir.ops.hardware import Product
from tilekit.ir.types import float64

_LEAST_REGISTERS = 64


def with_room_for_float64_mma(limits: dict[str, int], kernel: Kernel) -> dict[str, int]:
    """The kernel's launch bounds, which now state a limit that leaves enough registers."""
    if not any(op.a_type.dtype is float64 for op in kernel.body.find(Product)):
        return limits
    if "maxnreg" in limits:
        return limits | {"maxnreg": max(limits["maxnreg"], _LEAST_REGISTERS)}
    most_blocks = REGISTER_FILE // (_LEAST_REGISTERS * kernel.threads)
    return limits | {"minctasm": min(limits.get("minctasm", 1), most_blocks)}
