"""The disk cache: a folder of checksummed files, each named by the hash of what it was made from.

An entry appears by an atomic rename, so processes share the folder without locks. Whatever goes
wrong with the disk is a miss.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tilekit.errors import TileValueError
from tilekit.programs import container
from tilekit.usage_errors import UsageValueError

_DEFAULT_LIMIT = 1 << 30
_READ_BYTES = 1 << 16
_SWEEPS_PER_LIMIT = 32  # Checks of the size, on average, while `limit` bytes are written.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.tilekit(\.\d+-\d+)?")  # A suffix marks a partial write.
_SIZE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


class Entry(NamedTuple):
    last_used: float
    size: int
    path: Path


def directory() -> Path | None:
    """The cache's folder, or None if the cache is off."""
    setting = os.environ.get("TILEKIT_CACHE_DIR")
    if not setting:
        import platformdirs

        return platformdirs.user_cache_path("tilekit")
    return None if setting.lower() == "off" else Path(os.path.expanduser(setting))


def size_limit() -> int:
    setting = os.environ.get("TILEKIT_CACHE_SIZE") or str(_DEFAULT_LIMIT)
    size = re.fullmatch(r"(\d+)([kmg]?)", setting.strip().lower())
    if size is None:
        hint = "give a number of bytes, which may end in K, M or G"
        raise UsageValueError(f"TILEKIT_CACHE_SIZE={setting} is not a size", hint=hint)
    return int(size[1]) * _SIZE_UNITS[size[2]]


def make_key(*parts: str) -> str:
    """The cache key for `parts`. Any change to tilekit's source or to llvmlite changes it."""
    return _digest(part.encode(errors="surrogatepass") for part in (compiler_digest(), *parts))


@functools.cache
def compiler_digest() -> str:
    """A hash of tilekit's source and of llvmlite's version, which fixes LLVM's."""
    # llvmlite's top-level files hold its version. Reading them is far quicker than importing it.
    llvmlite = importlib.util.find_spec("llvmlite")
    assert llvmlite is not None and llvmlite.origin is not None
    own = _sources(str(Path(__file__).parents[1]), recursive=True)
    return _digest([*own, *_sources(os.path.dirname(llvmlite.origin), recursive=False)])


def _sources(folder: str, recursive: bool) -> Iterator[bytes]:
    """The contents of each source file, or of the `.pyc` that stands in its place.

    Every first launch waits for this function, so it avoids `pathlib`, which is slower.
    """
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc", ".ll")) and not entry.name.startswith("."):
            descriptor = os.open(entry.path, os.O_RDONLY)
            try:
                yield b"".join(iter(functools.partial(os.read, descriptor, _READ_BYTES), b""))
            finally:
                os.close(descriptor)
        elif recursive and entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path, recursive)


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.hexdigest()


def read(key: str) -> bytes | None:
    if (folder := directory()) is None:
        return None
    path = folder / f"{key}.tilekit"
    if (data := read_file(path)) is not None:
        with contextlib.suppress(OSError):
            os.utime(path)  # Eviction goes by the time of last use.
    return data


def read_file(path: Path) -> bytes | None:
    """The data in an entry's file, unless that is missing, damaged or under the wrong name."""
    try:
        key, data = container.unpack(path.read_bytes())
    except (OSError, TileValueError, ValueError):
        return None
    return data if key == os.fsencode(path.stem) else None


def write(key: str, data: bytes) -> None:
    if (folder := directory()) is None:
        return
    limit = size_limit()
    path = folder / f"{key}.tilekit"
    unfinished = folder / f"{path.name}.{time.time_ns()}-{threading.get_native_id()}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished.write_bytes(container.pack([key.encode(), data]))
        unfinished.replace(path)
    except OSError:
        _remove(unfinished)
    # Listing a large cache is slow, so only some writes do it. The key serves as a random number.
    fraction = int(key[:8], 16) / 2**32
    if fraction * limit <= len(data) * _SWEEPS_PER_LIMIT:
        _evict(limit)


def entries() -> list[Entry]:
    """The cache's files, the most recently used first. Other files in its folder do not count."""
    if (folder := directory()) is None:
        return []
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    found = []
    for path in (folder / name for name in names if _OWN_FILE.fullmatch(name)):
        with contextlib.suppress(OSError):
            status = path.stat()
            found.append(Entry(status.st_mtime, status.st_size, path))
    return sorted(found, reverse=True)


def clear() -> None:
    _evict(-1)


def _evict(limit: int) -> None:
    total = 0
    for entry in entries():
        total += entry.size
        if total > limit:
            _remove(entry.path)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
