"""Copies the PTX of linked functions into their kernel's, so that nothing needs linking.

ptxas serializes every wgmma beside a call that leaves the module, and ignores `setmaxnreg`. It does
neither beside a call within it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

_NAME = r"(?<![\w$.%])[A-Za-z_$][\w$]*"
_REMARKS = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"|\0', re.DOTALL)  # Comments and strings.
_HEADER = re.compile(
    r"\s*\.version\s+(\d+)\.(\d)\s+\.target\s+sm_(\d+)(\w?)\s+\.address_size\s+64\b"
)
_INNERMOST = re.compile(r"\{[^{}]*\}|\([^(){}]*\)")
_DECLARATION = re.compile(rf"\.extern\s+\.func\s+(?:\([^)]*\)\s*)?({_NAME})\s*\([^)]*\)\s*;")
_NEEDS_LINKER = re.compile(r"\.(?:extern|file|section|entry)\b|#")
_OLDEST_TARGET = 70  # Older PTX may have instructions, such as a plain `shfl`, that are gone.


def absorbed(ptx: str, modules: Sequence[str]) -> str | None:
    """`ptx` with all `modules` in it, or None if one needs the linker or two share a name."""
    found = [_HEADER.match(_REMARKS.sub(_without_comment, text)) for text in modules]
    own, headers = _HEADER.search(ptx), [header for header in found if header]
    if not own or len(headers) < len(found) or not all(_runs_under(x, own) for x in headers):
        return None
    kernel, *bodies = (header.string[header.end() :] for header in (own, *headers))
    names = [name for body in (kernel, *bodies) for name in _defined_names(body)]
    if len(set(names)) < len(names) or any(map(_NEEDS_LINKER.search, bodies)):
        return None
    major, minor = max((int(header[1]), int(header[2])) for header in (own, *headers))
    start = f"{ptx[: own.start(1)]}{major}.{minor}{ptx[own.end(2) : own.end()]}"
    kernel = _DECLARATION.sub(lambda line: "" if line[1] in names else line[0], kernel)
    return "\n".join([start, *bodies, kernel])


def _without_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith('"') else " "


def _runs_under(header: re.Match[str], own: re.Match[str]) -> bool:
    """Whether the module's target is one whose instructions the kernel's target has too."""
    if header[4]:
        return header.group(3, 4) == own.group(3, 4)
    return _OLDEST_TARGET <= int(header[3]) <= int(own[3])


def _defined_names(body: str) -> set[str]:
    """The names that stand outside all brackets, other than those of functions found elsewhere."""
    text, removed = _DECLARATION.sub("", _REMARKS.sub(" ", body)), 1
    while removed:
        text, removed = _INNERMOST.subn(" ", text)
    return set(re.findall(_NAME, text))
