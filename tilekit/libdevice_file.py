"""Finds libdevice, NVIDIA's math library, which the back end links and the disk cache hashes."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path


@functools.cache
def read_libdevice() -> bytes:
    """The library's bitcode, which is empty if it is not installed."""
    try:
        from cuda.pathfinder import find_bitcode_lib

        return Path(find_bitcode_lib("device")).read_bytes()
    except (ImportError, RuntimeError):
        return b""


def libdevice_digest() -> str:
    return hashlib.sha256(read_libdevice()).hexdigest()
