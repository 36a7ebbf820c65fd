"""Works round a wrong store of a float's low bits.

A store may take a register wider than itself, and then keeps the low bits. If a floating-point
instruction made that register, the assembler converts its value to an integer instead. A copy hides
where the bits came from, and costs no machine instruction.
"""

from __future__ import annotations

import re

_WIDTHS = {"rs": 16, "r": 32, "rd": 64}  # By the prefix of LLVM's names for registers.
_REGISTER = re.compile(r"%(rs|rd|r)\d+\b")
_STORE = re.compile(r"((?:@\S+\s+)?\bst\.\S*?[bsu](8|16|32)\s+\[[^\]]*\])([^;\n]*;)")
_ON_FLOATS = re.compile(r"\.[bt]?f(?:16|32|64)[^;\n]*")


def protect_narrow_stores(ptx: str) -> str:
    """`ptx`, with each narrow store of a float's bits made from a copy of them."""

    def too_wide(store: re.Match[str]) -> dict[str, int]:
        sources = _REGISTER.finditer(store[3])
        return {each[0]: _WIDTHS[each[1]] for each in sources if _WIDTHS[each[1]] > int(store[2])}

    if not any(map(too_wide, _STORE.finditer(ptx))):
        return ptx
    floats = {each[0] for each in _REGISTER.finditer(" ".join(_ON_FLOATS.findall(ptx)))}

    def from_copies(store: re.Match[str]) -> str:
        widths = {name: width for name, width in too_wide(store).items() if name in floats}
        copies = [f".reg .b{n} {x}_bits; mov.b{n} {x}_bits, {x};" for x, n in widths.items()]
        sources = _REGISTER.sub(lambda x: f"{x[0]}_bits" if x[0] in widths else x[0], store[3])
        return f"{{ {' '.join(copies)} {store[1]}{sources} }}" if widths else store[0]

    return _STORE.sub(from_copies, ptx)
