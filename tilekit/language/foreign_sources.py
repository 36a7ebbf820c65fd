"""Reads the code that a kernel links, with all the headers that it may include."""

from __future__ import annotations

import functools
import hashlib
import os
import posixpath
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.values.context import context
from tilekit.ir.core import Source
from tilekit.usage_errors import UsageTypeError, UsageValueError

Headers = Mapping[str, str] | Callable[[str], str | None]

_SUFFIXES = (".cu", ".ptx", ".cubin", ".ll")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">]|\w)', re.MULTILINE)
_MACRO = re.compile(r'^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+["<]([^">\n]+)[">]', re.MULTILINE)
_MACRO_OPTION = re.compile(r'^(?:-D|--define-macro)[=\s]?\w+=["<]([^">\n]+)[">]', re.MULTILINE)
_FOLDER_OPTION = re.compile(r"^(?:-I|--include-path)[=\s]?(.+)", re.MULTILINE)
_HEADER_OPTION = re.compile(r"^(?:-include|--pre-include)[=\s](.+)", re.MULTILINE)

# NVIDIA's libraries have thousands of headers, so only those that hold a version are hashed.
_VERSION_HEADERS = ("cuda_runtime_api.h", "cub/version.cuh", "thrust/version.h")


class CudaSource:
    """CUDA C++ for `declare_device` to link. NVRTC compiles it when a kernel needs it.

    Args:
        headers: The text of headers by name, or a function from a name to its text or to None.
        include_dirs: Folders to search for other headers. CUDA's, CUB's and Thrust's need none.
        options: NVRTC's options, such as "-DSIZE=4" or "--use_fast_math".
    """

    def __init__(
        self,
        text: str,
        headers: Headers | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None = None,
        options: Iterable[str] | str | None = None,
    ):
        if not isinstance(text, str):
            hint = "to link a file, pass its path in place of a CudaSource"
            raise UsageTypeError(f"CUDA source must be a str, not {type(text).__name__}", hint=hint)
        if not (headers is None or isinstance(headers, Mapping) or callable(headers)):
            raise UsageTypeError(f"`headers` must be a mapping or a function, not {headers!r}")
        self.text = text
        self.headers = headers if callable(headers) else dict(headers or {})
        self.include_dirs = tuple(map(os.path.abspath, _strings(include_dirs, "include_dirs")))
        self.options = _strings(options.split() if isinstance(options, str) else options, "options")


Link = Path | CudaSource | Source


def _strings(given: Any, name: str) -> tuple[str, ...]:
    if given is None:
        return ()
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UsageTypeError(f"`{name}` must be a list of strings, not {given!r}")
    return tuple(map(os.fsdecode, items))


def checked_links(given: object) -> list[Link]:
    """What `link=` names, which is one item, several or None."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Source):
        return list(map(_checked_link, given))
    return [] if given is None else [_checked_link(given)]


def _checked_link(link: object) -> Link:
    if isinstance(link, CudaSource | Source):
        return link
    if not isinstance(link, str | os.PathLike):
        raise UsageTypeError(f"`link` takes paths and CudaSource objects, not {link!r}")
    path = Path(os.path.abspath(os.fsdecode(link)))
    if path.suffix not in _SUFFIXES:
        message = f"cannot link {link!r}: its name ends in none of {', '.join(_SUFFIXES)}"
        raise UsageValueError(message, hint="wrap source text in CudaSource()")
    return path


def add_sources(links: Iterable[Link]) -> None:
    """Link this code into the kernel that is being traced."""
    sources = context().kernel.sources
    for link in links:
        if link not in sources:
            sources[link] = _read_source(link)


def _read_source(link: Link) -> Source:
    """Read the code that `link` names. A change to one of its files traces the kernel again."""
    if isinstance(link, Source):
        return link
    if isinstance(link, CudaSource):
        return _with_headers("source.cu", link)
    contents = _read(link)
    if link.suffix == ".cu":
        return _with_headers(str(link), CudaSource(_decoded(contents)))
    return Source(str(link), contents)


def library_version(folder: str | Path) -> list[bytes]:
    """What tells one release of NVIDIA's headers from another. Other folders give nothing."""
    paths = (Path(folder, name) for name in _VERSION_HEADERS)
    return [hashlib.sha256(path.read_bytes()).digest() for path in paths if os.path.isfile(path)]


def _with_headers(name: str, source: CudaSource) -> Source:
    options = (*source.options, *(f"-I{folder}" for folder in source.include_dirs))
    search = _HeaderSearch(source.headers, _FOLDER_OPTION.findall("\n".join(options)))
    for header in _HEADER_OPTION.findall("\n".join(options)):
        search.include(header, Path.cwd())
    search.scan(source.text, Path(name).parent)
    search.include_macro_values(options)
    headers = tuple((header, _encoded(text)) for header, text in search.given.items())
    return Source(name, _encoded(source.text), headers, options, search.digest.hexdigest())


class _HeaderSearch:
    """Follows every `#include`, even under a false `#if`: NVRTC does not report what it reads."""

    def __init__(self, headers: Headers, folders: Iterable[str]):
        self.given: dict[str, str] = {}  # The headers that are not files.
        self.digest = hashlib.sha256()  # Of the headers that are files.
        repeated = context().dependencies.read_through  # Each launch asks a function again.
        self._look_up = functools.partial(repeated, headers) if callable(headers) else headers.get
        self._macro_values: list[tuple[str, Path]] = []  # Each may be the name of a header.
        self._includes_by_macro = False
        self._asked: set[str] = set()
        self._files: set[Path] = set()
        self._folders: list[Path] = []
        for folder in folders:
            if version := library_version(folder):
                self.digest.update(b"".join(version))
            else:
                self._folders.append(Path(folder))
        for name in () if callable(headers) else headers:
            self._ask(name)

    def include_macro_values(self, options: Iterable[str]) -> None:
        """After `#include NAME`, follow each macro whose value looks like a header's name."""
        if self._includes_by_macro:
            defined = _MACRO_OPTION.findall("\n".join(options))
            self._macro_values += [(name, Path.cwd()) for name in defined]
            for name, folder in self._macro_values:  # The list grows as headers are scanned.
                self.include(name, folder)

    def scan(self, text: str, folder: Path) -> None:
        self._macro_values += [(name, folder) for name in _MACRO.findall(text)]
        for name in _INCLUDE.findall(text):
            if name:
                self.include(name, folder)
            else:  # A macro names the header, so it cannot be hashed. Make the cache miss.
                self.digest.update(secrets.token_bytes())
                self._includes_by_macro = True

    def include(self, name: str, folder: Path) -> None:
        self._ask(name)
        for path in self._candidates(name, folder):
            if (resolved := path.resolve()) not in self._files:
                self._files.add(resolved)
                contents = _read(path.absolute())
                self.digest.update(hashlib.sha256(contents).digest())
                self.scan(_decoded(contents), path.parent)

    def _candidates(self, name: str, folder: Path) -> Iterator[Path]:
        return filter(os.path.isfile, (each / name for each in (folder, *self._folders)))

    def _ask(self, name: str) -> None:
        if name in self._asked:
            return
        self._asked.add(name)
        try:
            text = self._look_up(name)
        except Exception as error:
            raise TileValueError(f"`headers` raised {error!r} for {name!r}") from error
        if text is None:
            return
        if not isinstance(name, str) or not isinstance(text, str):
            raise TileTypeError(f"the header {name!r} must be a str, not {type(text).__name__}")
        self.given[name] = text  # Set first, so that a cycle of includes ends.
        self.given[name] = _INCLUDE.sub(functools.partial(self._with_full_name, name), text)
        self.scan(self.given[name], Path(name).parent)

    def _with_full_name(self, includer: str, include: re.Match[str]) -> str:
        """Spell out a relative `#include`: NVRTC finds an in-memory header only by full name."""
        if include[1] and include[0].endswith('"'):
            self._ask(name := posixpath.normpath(posixpath.join(includer, "..", include[1])))
            if name in self.given:
                return f'#include "{name}"'
        return include[0]


class _File:
    """A file's state as an attribute, which a launch can then watch for changes."""

    def __init__(self, path: Path):
        self.path = str(path)

    @property
    def stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns


def _read(path: Path) -> bytes:
    context().dependencies.read_attribute(_File(path), "stamp")
    try:
        return path.read_bytes()
    except OSError as error:
        raise TileValueError(f"cannot read {path}, which is linked: {error.strerror}") from None


def _decoded(contents: bytes) -> str:
    return contents.decode("utf-8-sig", errors="replace")


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
