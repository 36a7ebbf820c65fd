"""Works round a wrong merge of multiplications.

The assembler takes a `mov` of the upper half of a 64-bit product for the whole product, and then
merges that with a later multiplication, as in a remainder. It gets a shift right.
"""

from __future__ import annotations

import re

_UPPER_HALF = re.compile(r"mov\.b64\s+\{_, (%r\d+)\}, (%rd\d+);")
_BY_SHIFT = r"{ .reg .b64 upper; shr.u64 upper, \2, 32; cvt.u32.u64 \1, upper; }"


def protect_upper_halves(ptx: str) -> str:
    """`ptx`, with a shift for each such `mov`."""
    return _UPPER_HALF.sub(_BY_SHIFT, ptx)
