"""Reads the directives of finished PTX."""

from __future__ import annotations

import re


def target_name(ptx: str) -> str:
    """The architecture, such as "sm_80" or "sm_90a"."""
    (name,) = re.findall(r"^\.target\s+(\w+)", ptx, re.MULTILINE)
    return name


def ptx_version(ptx: str) -> int:
    """The version of PTX, such as 85 for 8.5."""
    ((major, minor),) = re.findall(r"^\.version\s+(\d+)\.(\d)", ptx, re.MULTILINE)
    return int(major + minor)


def has_line_info(ptx: str) -> bool:
    return "\n\t.loc\t" in ptx


def register_limit(ptx: str) -> int | None:
    """The most registers that the entry's directives allow a thread. Callees must fit in them."""
    pairs = re.findall(r"^\.(maxnreg|maxntid|minnctapersm) (\d+)", ptx, re.MULTILINE)
    directives = {name: int(number) for name, number in pairs}
    threads = directives.get("maxntid", 1) * directives.get("minnctapersm", 1)
    limit = directives.get("maxnreg", (1 << 16) // threads // 8 * 8)
    return limit if limit < 255 else None
