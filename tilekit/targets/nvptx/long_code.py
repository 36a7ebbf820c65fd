"""Keeps LLVM's time linear in the length of a tile kernel.

Straight-line strength reduction compares each sum with every earlier one that shares an operand.
That shortens the code for a few gathers from one array, and takes minutes for hundreds. So once a
register has been in many sums, further ones are spelled in PTX, which LLVM does not look into.
"""

from __future__ import annotations

import re
from collections import Counter

_SUM = re.compile(
    r"^(?P<result>  %v\d+) = (?:add|getelementptr i8,) (?P<type>i64|ptr addrspace\(1\)) "
    r"(?P<x>%[\w.]+), (?:i64 )?(?P<y>%[\w.]+)",
    re.MULTILINE,
)
_HIDDEN_SUM = (
    '{result} = call {type} asm "add.s64 $0, $1, $2;", "=l,l,l"({type} {x}, i64 {y}) '
    "nounwind memory(none) willreturn"
)
_MOST_VISIBLE_SUMS = 256


def hide_repeated_sums(text: str) -> str:
    uses: Counter[str] = Counter()

    def hide(sum: re.Match[str]) -> str:
        uses.update(operands := sum.group("x", "y"))
        is_visible = all(uses[operand] <= _MOST_VISIBLE_SUMS for operand in operands)
        return sum[0] if is_visible else _HIDDEN_SUM.format(**sum.groupdict())

    return _SUM.sub(hide, text)
