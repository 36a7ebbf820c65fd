"""Copies the PTX of CUDA C++ functions into their kernel's, so that nothing needs linking.

ptxas serializes every wgmma beside a call that leaves the module, and ignores `setmaxnreg`. It does
neither beside a call within it. This relies on the regular form in which NVRTC and LLVM write PTX.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tilekit.programs.directives import ptx_version

_NAME = r"[A-Za-z_$][\w$]*"
_HEADER = re.compile(r"^\.(?:version|target|address_size) .*\n", re.MULTILINE)
_FUNCTION = rf"\.func\s+(?:\([^)]*\)\s*)?({_NAME})"
_VARIABLE = rf"\.(?:global|const|shared)\s[^=;\n]*?({_NAME})[\[\]\d]*\s*[=;]"
_DEFINITION = re.compile(rf"^(?:\.visible |\.weak )?(?:{_FUNCTION}|{_VARIABLE})", re.MULTILINE)
_DECLARATION = re.compile(rf"^\.extern {_FUNCTION}\s*\([^)]*\)\s*;\n", re.MULTILINE)
_NEEDS_LINKER = re.compile(r"^\s*\.(?:extern|file|section)\b|\.entry\b", re.MULTILINE)


def absorbed(ptx: str, modules: Sequence[str]) -> str | None:
    """`ptx` with all `modules` in it, or None if one needs other code or two share a name."""
    names = [name for text in (ptx, *modules) for name in _defined_names(text)]
    if len(set(names)) < len(names) or any(map(_NEEDS_LINKER.search, modules)):
        return None
    major, minor = divmod(max(map(ptx_version, (ptx, *modules))), 10)
    ptx = _DECLARATION.sub(lambda found: "" if found[1] in names else found[0], ptx)
    ptx = re.sub(r"(?m)^\.version .*", f".version {major}.{minor}", ptx)
    *_, last = _HEADER.finditer(ptx)
    bodies = [_HEADER.sub("", text.rstrip("\0")) for text in modules]
    return "\n".join([ptx[: last.end()], *bodies, ptx[last.end() :]])


def _defined_names(ptx: str) -> set[str]:
    return {function or variable for function, variable in _DEFINITION.findall(ptx)}
