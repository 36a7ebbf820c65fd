"""Exception classes, source locations, and their rendering with carets."""

from __future__ import annotations

import linecache
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Location(NamedTuple):
    """A span of the user's code. Columns count UTF-8 bytes, as code objects do."""

    file: str
    function: str
    line: int
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None
    caller: Location | None = None  # The call that inlined this function.

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def chain(self) -> list[Location]:
        """The inlined calls that lead here, outermost first."""
        chain = [self]
        while (caller := chain[-1].caller) is not None:
            chain.append(caller)
        return chain[::-1]

    def quote(self) -> str:
        """One line that has the file's name, the line's number and its source."""
        source = linecache.getline(self.file, self.line).strip()
        return " ".join(f"{os.path.basename(self.file)}:{self.line}: {source}".splitlines()).strip()

    def render(self) -> str:
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        source = linecache.getline(self.file, self.line).rstrip()
        if not source:
            return heading
        code = source.lstrip()
        if self.column is None:
            return f"{heading}\n    {code}"
        stop = self.end_column if self.end_line == self.line else None
        before, through = (source.encode()[:n].decode(errors="ignore") for n in (self.column, stop))
        start, end = (_width(text.lstrip()) for text in (before, through))
        return f"{heading}\n    {code.expandtabs()}\n    {' ' * start}{'^' * (end - start)}"


def _width(text: str) -> int:
    """The columns that a terminal gives `text`."""
    spacing = [letter for letter in text.expandtabs() if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)


_FRAMES_AT_EACH_END = 6


class TileError(Exception):
    """The base of every error that tilekit raises about a kernel."""

    def __init__(self, message: str, location: Location | None = None, hint: str | None = None):
        super().__init__(message)
        self.message, self.location, self.hint = message, location, hint

    def __str__(self) -> str:
        frames = [frame.render() for frame in self.location.chain()] if self.location else []
        if (hidden := len(frames) - 2 * _FRAMES_AT_EACH_END) > 1:
            frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END] = [f"  ... {hidden} more calls ..."]
        hints = [f"hint: {self.hint}"] if self.hint else []
        return "\n".join([self.message, *frames, *hints])


class TileSyntaxError(TileError):
    """The kernel uses Python that cannot be compiled."""


class TileTypeError(TileError):
    """An operation got a value of the wrong type, dtype or shape."""


class TileValueError(TileError):
    """An operation got a value of the right type that it cannot accept."""


class TileSharedMemoryError(TileValueError):
    """The kernel needs `required` bytes of shared memory, which is more than `limit`."""

    required: int
    limit: int


class TileRecursionError(TileError):
    """Inlined calls nest too deeply."""


class TileUnsupportedFeatureError(TileError):
    """The target cannot do what the kernel asks."""


class TileStaticEvalError(TileError):
    """An expression evaluated at compile time failed."""


class StaticException(TileStaticEvalError):
    """Code that ran at compile time raised an exception, as `static_exception` does."""


class TileStaticAssertionError(TileError):
    """A `static_assert` failed."""


class TileAssertionError(TileError, AssertionError):
    """An assertion failed while a kernel ran."""


class TileIndexError(TileError, IndexError):
    """A kernel reached outside an array while it ran."""


class TileInternalError(TileError):
    """A bug in tilekit."""


class TileCompilerExecutionError(TileInternalError):
    """LLVM, ptxas or the driver refused the generated code."""


class TileCompilerTimeoutError(TileInternalError):
    """Compilation took longer than `compiler_timeout` allows."""


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """Blame `location` for any `TileError` that does not yet name a place."""
    try:
        yield
    except TileError as error:
        error.location = error.location or location
        raise
