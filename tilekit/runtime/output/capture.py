"""Collects what kernels print, instead of writing it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tilekit.programs.records import PrintRecord


class PrintLog:
    """The prints of some launches. `records` is ordered by launch, block and program order."""

    def __init__(self) -> None:
        self.records: list[PrintRecord] = []

    def __repr__(self) -> str:
        return f"<PrintLog of {len(self.records)} records>"

    @property
    def text(self) -> str:
        """What would have been printed, in the order of `records`."""
        return "".join(record.text for record in self.records)

    def add_launch(self, records: Iterable[PrintRecord]) -> None:
        """Each thread's records are already in program order, and sorting keeps that."""
        self.records += sorted(records, key=lambda record: (record.block, record.thread))


active_log: ContextVar[PrintLog | None] = ContextVar("active_log", default=None)


@contextmanager
def capture_prints() -> Iterator[PrintLog]:
    """Collect the prints of the kernels that this thread launches inside the `with` statement.

    Nothing is written. The log has the text, and each call's values as exact NumPy arrays.
    """
    log = PrintLog()
    token = active_log.set(log)
    try:
        yield log
    finally:
        active_log.reset(token)
