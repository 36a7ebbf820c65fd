"""Prints the failures of kernels that do not print their own.

A call of `vprintf` would slow every wgmma of a kernel. So such a kernel posts the record of its
failure in host memory, which outlives the trap. The line is written as soon as tilekit meets the
driver's error or finishes a watched launch, and at the latest when the process exits.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import mmap
from typing import Any

from tilekit.ir.ops.output import MAILBOX_BYTES, MAILBOX_SYMBOL, RECORD_KEY_BYTES
from tilekit.programs.description import Description
from tilekit.programs.records import message_from_json, read_records
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device, bindings, call

_mailboxes: list[mmap.mmap] = []
_messages: dict[int, Any] = {}  # As JSON, by the key with which a record starts.


def connect(module: Any, description: Description, device: Device) -> None:
    """Give a newly loaded module the address of its device's mailbox."""
    _messages.update((int(key), entry) for key, (_, entry) in description["failures"].items())
    symbol, size = call("cuModuleGetGlobal", module, MAILBOX_SYMBOL.encode())
    with driver.private_stream() as stream:
        call("cuMemcpyHtoDAsync", symbol, _address(device).to_bytes(size, "little"), size, stream)


@functools.cache
def _address(device: Device) -> int:
    memory, address = mapped_memory(device, MAILBOX_BYTES)
    if not _mailboxes:
        atexit.register(deliver)
        driver.failure_observers.append(deliver)
    _mailboxes.append(memory)
    return address


def mapped_memory(device: Device, size: int) -> tuple[mmap.mmap, int]:
    """Zeroed host memory that outlives a broken context, and its address on the device."""
    memory = mmap.mmap(-1, size)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    with device.activated():
        call("cuMemHostRegister", address, size, bindings().CU_MEMHOSTREGISTER_DEVICEMAP)
        return memory, int(call("cuMemHostGetDevicePointer", address, 0))


def deliver() -> None:
    """Print the line of each failure that has been posted since the last call."""
    for memory in _mailboxes:
        if (key := int.from_bytes(memory[:RECORD_KEY_BYTES], "little")) in _messages:
            message = message_from_json(_messages[key])
            (record,) = read_records(memory[: message.record_bytes], {key: message})
            memory[:RECORD_KEY_BYTES] = bytes(RECORD_KEY_BYTES)
            print(record.text, end="", flush=True)
