"""`TILEKIT_DUMP`: shows on stderr what is compiled and launched."""

from __future__ import annotations

import functools
import os
import sys

from tilekit.usage_errors import UsageValueError

TOPICS = ("signature", "source", "tile", "llvm", "ptx", "log", "launch")


def wants(topic: str) -> bool:
    return topic in _parse(os.environ.get("TILEKIT_DUMP", ""))


def show(topic: str, subject: str, text: str) -> None:
    sys.stderr.write(f"--- tilekit {topic}: {subject} ---\n{text.rstrip()}\n")
    sys.stderr.flush()


@functools.cache
def _parse(setting: str) -> frozenset[str]:
    topics = frozenset(setting.lower().replace(",", " ").split())
    if unknown := topics.difference(TOPICS):
        message = f"TILEKIT_DUMP names {min(unknown)!r}, which cannot be dumped"
        raise UsageValueError(message, hint=f"choose from {','.join(TOPICS)}")
    return topics
