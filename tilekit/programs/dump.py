"""`TILEKIT_DUMP`: shows on stderr what is compiled and launched."""

from __future__ import annotations

import functools
import os
import sys

from tilekit.usage_errors import UsageValueError

TOPICS = ("signature", "source", "tile", "llvm", "ptx", "log", "launch")


def wants(topic: str) -> bool:
    return topic in _parse(os.environ.get("TILEKIT_DUMP", ""))


def wanted_passes() -> frozenset[str]:
    """The passes after which to show the IR."""
    return _parse(os.environ.get("TILEKIT_DUMP", "")).difference(TOPICS)


def show(topic: str, subject: str, text: str) -> None:
    sys.stderr.write(f"--- tilekit {topic}: {subject} ---\n{text.rstrip()}\n")
    sys.stderr.flush()


@functools.cache
def _parse(setting: str) -> frozenset[str]:
    topics = frozenset(setting.lower().replace(",", " ").split())
    if names := topics.difference(TOPICS):
        _check_pass_names(names)
    return topics


def _check_pass_names(names: frozenset[str]) -> None:
    from tilekit.passes.running import pass_names  # Slow to import, and a cache hit needs no pass.

    if unknown := names.difference(pass_names()):
        message = f"TILEKIT_DUMP names {min(unknown)!r}, which cannot be dumped"
        hint = f"choose from {','.join(TOPICS)}, or name a pass: {', '.join(pass_names())}"
        raise UsageValueError(message, hint=hint)
