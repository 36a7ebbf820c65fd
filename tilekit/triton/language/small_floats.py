"""float8e4b15, which no GPU has: a float16 with one bit less of exponent and seven of mantissa."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Cast
from tilekit.ir.types import float16, uint8, uint16
from tilekit.language.operands import converted, reinterpreted
from tilekit.triton.language import dtypes
from tilekit.triton.language.tensors import tensor

_SIGN, _GREATEST = 0x8000, 0x3F00  # As the bits of a float16.


class BiasedFloat8(tensor):
    """A tensor of float8e4b15. It holds bytes, and operations see their values as float16."""

    def __init__(self, bits: Value):
        self.bits = bits

    @staticmethod
    def rounded(x: Value) -> BiasedFloat8:
        trace = current()
        half = reinterpreted(trace.emit(Cast(x, float16, "rz")), uint16)
        magnitude = trace.binary("min", trace.binary("and", half, _SIGN - 1), _GREATEST)
        magnitude = trace.binary("add", trace.binary("shl", magnitude, 1), 0x80)
        signed = trace.binary("or", magnitude, trace.binary("and", half, _SIGN))
        return BiasedFloat8(converted(trace.binary("shr", signed, 8), uint8))

    def flatten(self) -> Sequence[Value]:
        return (self.bits,)

    @property
    def dtype(self) -> dtypes.dtype:  # type: ignore[override]
        return dtypes.float8e4b15

    @property
    def value(self) -> Value:  # type: ignore[override]
        trace, bits = current(), converted(self.bits, uint16)
        sign = trace.binary("and", trace.binary("shl", bits, 8), _SIGN)
        magnitude = trace.binary("shl", trace.binary("and", bits, 0x7F), 7)
        return reinterpreted(trace.binary("or", sign, magnitude), float16)
