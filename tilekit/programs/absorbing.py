"""Copies the PTX of linked functions into their kernel's, so that nothing needs linking.

ptxas serializes every wgmma beside a call that leaves the module, and ignores `setmaxnreg`. It does
neither beside a call within it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tilekit.programs.program import Linked

_NAME = r"(?<![\w$.%])[A-Za-z_$%][\w$]*"
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_HEADER = re.compile(
    r"\s*\.version\s+(\d+)\.(\d)\s+\.target\s+sm_(\d+)(\w?)\s+\.address_size\s+64\b"
)
_INNERMOST_BRACKETS = re.compile(r"\{[^{}]*\}|\([^(){}]*\)")
_INITIALIZER = re.compile(r"=[^,;]*")
_DECLARATION = re.compile(rf"\.extern\s+\.func\s+(?:\([^)]*\)\s*)?({_NAME})\s*\([^)]*\)\s*;")
_NEEDS_LINKER = re.compile(r"\.(?:extern|file|section|entry)\b|#")
# Older PTX may have instructions that are gone, such as `shfl` without `.sync`.
_OLDEST_TARGET, _OLDEST_VERSION = 70, (6, 4)


def absorbed(ptx: str, modules: Sequence[Linked]) -> str | None:
    """`ptx` with all `modules` in it, or None if one needs the linker or two share a name."""
    if not (own := _HEADER.search(ptx)):
        return None
    kernel, version = ptx[own.end() :], _version(own)
    names, bodies = list(_defined_names(kernel)), []
    for module in modules:
        text = module.code.rstrip(b"\0").decode(errors="replace")
        text = _COMMENT_OR_STRING.sub(lambda x: x[0] if x[0].startswith('"') else " ", text)
        if not (header := _HEADER.match(text)) or not _runs_under(header, own):
            return None
        body = text[header.end() :]
        if _NEEDS_LINKER.search(body) or ".pragma" in _outside_brackets(body):
            return None
        names += _defined_names(body)
        bodies += [f"// From {module.name!a}", body]
        version = max(version, _version(header))
    if len(set(names)) < len(names):
        return None
    start = f"{ptx[: own.start(1)]}{version[0]}.{version[1]}{ptx[own.end(2) : own.end()]}"
    kernel = _DECLARATION.sub(lambda line: "" if line[1] in names else line[0], kernel)
    return "\n".join([start, *bodies, kernel])


def _version(header: re.Match[str]) -> tuple[int, int]:
    return int(header[1]), int(header[2])


def _runs_under(header: re.Match[str], own: re.Match[str]) -> bool:
    """Whether all that a module with this header may use is valid under the kernel's `own`."""
    if header[4]:  # A target such as sm_90a has instructions that no other has.
        return header.group(3, 4) == own.group(3, 4)
    return _OLDEST_TARGET <= int(header[3]) <= int(own[3]) and _version(header) >= _OLDEST_VERSION


def _outside_brackets(body: str) -> str:
    text, removed = _COMMENT_OR_STRING.sub(" ", body), 1
    while removed:
        text, removed = _INNERMOST_BRACKETS.subn(" ", text)
    return text


def _defined_names(body: str) -> set[str]:
    outermost = _outside_brackets(_DECLARATION.sub("", body))
    return set(re.findall(_NAME, _INITIALIZER.sub("", outermost)))
