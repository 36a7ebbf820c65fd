"""Prints for kernels that leave it to the runtime, since a call would slow their wgmma.

They write records to host memory, so what they printed before a fault or a trap is not lost.
"""

from __future__ import annotations

import functools
import re

from tilekit.ir.ops.output import RECORD_ALIGNMENT, RECORD_KEY_BYTES
from tilekit.programs.description import Description
from tilekit.programs.records import PrintRecord, messages_from_json, read_records
from tilekit.runtime.gpu.driver import Device, bindings
from tilekit.runtime.output.mailbox import mapped_memory
from tilekit.runtime.output.stream import flush_python

COMPACTNESS = 8  # A line takes about this many times more room in the driver's buffer.

_buffer = functools.cache(mapped_memory)


class PostedPrints:
    """The buffer of one launch, which holds as much as `driver_bytes` of the driver's would."""

    def __init__(self, description: Description, device: Device, driver_bytes: int):
        self.entries, self.size = description["prints"], -(-driver_bytes // COMPACTNESS)
        self.memory, self.address = _buffer(device, self.size)

    def deliver(self, stream: int) -> None:
        """Wait for the launch, print its records, and leave the buffer zeroed."""
        (has_crashed,) = bindings().cuStreamSynchronize(stream)
        memory, start = self.memory, 0
        if not has_crashed and not any(memory[:RECORD_KEY_BYTES]):
            return
        messages = messages_from_json(self.entries)
        records: list[PrintRecord] = []
        while start < self.size:
            key = int.from_bytes(memory[start : start + RECORD_KEY_BYTES], "little")
            if key in messages:
                end = start + messages[key].record_bytes
                records += read_records(memory[start:end], messages)
                start = end
            elif has_crashed:  # A key is written last, so this block was stopped midway.
                start = self._next_written(start + RECORD_ALIGNMENT)
            else:
                break
        memory[:start] = bytes(start)
        print(*(record.text for record in records), sep="", end="")
        flush_python()

    def _next_written(self, start: int) -> int:
        found = re.compile(rb"[^\0]").search(self.memory, start)
        return found.start() & -RECORD_ALIGNMENT if found else self.size
