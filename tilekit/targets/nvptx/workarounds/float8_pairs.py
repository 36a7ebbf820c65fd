"""Works round a crash on a pair of float8 numbers that is used twice.

The assembler merges the conversion of two floats with the `mov` that packs the pair into a word,
and can crash if several words take the same pair. It leaves a `prmt` alone.
"""

from __future__ import annotations

import re
from collections import Counter

_PAIR = re.compile(r"cvt\S*\.e[45]m[23]x2\.\S+\s+(%rs\d+)")
_PACK = re.compile(r"(?m)^\s*mov\.b32\s+(%r\d+), \{(%rs\d+), (%rs\d+)\};")


def protect_shared_pairs(ptx: str) -> str:
    """`ptx`, with a `prmt` for each word that shares a float8 pair with another."""
    if not (pairs := set(_PAIR.findall(ptx))):
        return ptx
    uses = Counter(half for pack in _PACK.finditer(ptx) for half in pack.groups()[1:])

    def by_permutation(pack: re.Match[str]) -> str:
        word, low, high = pack.groups()
        if not any(half in pairs and uses[half] > 1 for half in (low, high)):
            return pack[0]
        widened = f"cvt.u32.u16 low, {low}; cvt.u32.u16 high, {high};"
        return f"\t{{ .reg .b32 low, high; {widened} prmt.b32 {word}, low, high, 0x5410; }}"

    return _PACK.sub(by_permutation, ptx)
