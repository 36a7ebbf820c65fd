"""Atomic updates. Nothing else runs between the load and the store, so they are plain code."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.elementwise import floats, integers
from tilekit.codegen.llvm import Reg
from tilekit.codegen.math_primitives import Math
from tilekit.ir.types import DType


def emit_update(
    math: Math, function: str, dtype: DType, pointer: Reg, operands: Sequence[Reg], flush: bool
) -> Reg:
    """Update the element at `pointer`, and give its old value."""
    code, value = math.code, operands[-1]
    old = code.load(value.type, pointer)
    if function == "cas":
        (old_bits,), (expected_bits,) = code.pack([old]), code.pack(operands[:1])
        new = code.select(code.icmp("eq", old_bits, expected_bits), value, old)
    elif function == "xchg":
        new = value
    elif dtype.is_float:
        (new,) = floats.compute(math, function, dtype, [(old, value)], flush=flush)
    else:
        new = integers.compute(code, function, dtype, old, value)
    code.store(new, pointer)
    return old
