"""Puts what kernels write to C's `stdout` where Python's `print` would have put it."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tilekit.ir.output_text import c_library

_STDOUT = 1
_CHUNK_CHARACTERS = 1 << 20


@contextmanager
def in_step_with_python() -> Iterator[None]:
    """Deliver the C output of the enclosed code after Python's earlier output, and by the end."""
    flush_python()
    with _flushed() if _shares_descriptor() else _forwarded():
        yield


def is_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel.")


def flush_python() -> None:
    if hasattr(sys.stdout, "flush"):  # Python's `print` needs only `write`, and takes None too.
        sys.stdout.flush()


def _shares_descriptor() -> bool:
    """Whether `sys.stdout` is C's `stdout`. It is not in Jupyter, or under `redirect_stdout`."""
    try:
        return sys.stdout is None or sys.stdout.fileno() == _STDOUT
    except (AttributeError, OSError):
        return False


@contextmanager
def _flushed() -> Iterator[None]:
    try:
        yield
    finally:
        c_library().fflush(None)


@contextmanager
def _forwarded() -> Iterator[None]:
    """Divert the descriptor into a file, since a full pipe would stop the driver for good."""
    import tempfile

    c_library().fflush(None)
    with tempfile.TemporaryFile() as file:
        original = os.dup(_STDOUT)
        os.dup2(file.fileno(), _STDOUT)
        try:
            with _flushed():
                yield
        finally:
            os.dup2(original, _STDOUT)
            os.close(original)
            file.seek(0)
            text = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")
            while chunk := text.read(_CHUNK_CHARACTERS):
                sys.stdout.write(chunk)
            flush_python()
            text.close()
