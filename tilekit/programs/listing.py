"""Shows PTX with the user's source lines among its instructions."""

from __future__ import annotations

import codecs
import dataclasses
import re

from tilekit.arch import Arch
from tilekit.errors import Location
from tilekit.ir.core import Kernel
from tilekit.programs.build import Build
from tilekit.programs.target import CUDA

_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*)"', re.MULTILINE)
_PLACE = re.compile(r"\s*\.loc\s+(\d+) (\d+)")
_DEBUG_LABEL = re.compile(r"\$L__(tmp|func_begin|func_end)\d+:")


def list_ptx(kernel: Kernel, arch: Arch) -> str:
    """Compile with a line table, and turn its directives into comments."""
    options = dataclasses.replace(kernel.options, lineinfo=True)
    ptx = Build(dataclasses.replace(kernel, options=options), arch).program(CUDA).code.decode()
    files = {number: _unescaped(path) for number, path in _FILE.findall(ptx)}
    lines, quoted = [], ""
    for line in ptx.splitlines():
        if place := _PLACE.match(line):
            source = Location(files[place[1]], "", int(place[2]))
            if source.line and source.quote() != quoted:
                lines.append(f"\t// {(quoted := source.quote())}")
        elif not _FILE.match(line) and not _DEBUG_LABEL.match(line):
            lines.append(line)
    return "\n".join(lines) + "\n"


def _unescaped(path: str) -> str:
    """LLVM writes each byte that is not printable ASCII as an octal escape."""
    return codecs.decode(path, "unicode_escape").encode("latin-1").decode(errors="replace")
