"""Reads the binary records that kernels write, and the tables of messages that explain them."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilekit.errors import Location
from tilekit.ir.numerics import decode
from tilekit.ir.ops.output import RECORD_HEADER, Message, Slot
from tilekit.ir.output_text import render
from tilekit.ir.types import DTYPES, TileType, float8_e5m3fnu, tfloat32
from tilekit.signature.dtypes import numpy_type

Triple = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class PrintRecord:
    """One call of `print`, `printf` or `debug_print` that a kernel made.

    `values` has an array for each run-time value, with its own dtype, shape and bits. `thread` is
    (0, 0, 0) in the tile language, where a block prints as one.
    """

    block: Triple
    thread: Triple
    values: tuple[np.ndarray, ...]
    message: Message = field(repr=False)

    @property
    def file(self) -> str:
        return self.message.location.file

    @property
    def line(self) -> int:
        """The number of the call's line in `file`."""
        return self.message.location.line

    @property
    def text(self) -> str:
        """What the call would have printed."""
        return render(self.message, [array.ravel().tolist() for array in self.values])


def read_records(data: bytes, messages: Mapping[int, Message]) -> Iterator[PrintRecord]:
    start, memory = 0, bytearray(data)
    while start < len(memory):
        key, *indices = struct.unpack_from(RECORD_HEADER, memory, start)
        message = messages[key]
        values = tuple(
            _read_array(memory, start + offset, slot.type)
            for slot, offset in zip(message.slots, message.offsets)
        )
        yield PrintRecord(tuple(indices[:3]), tuple(indices[3:]), values, message)
        start += message.record_bytes


def _read_array(memory: bytearray, offset: int, type: TileType) -> np.ndarray:
    """Read a printed tile. A dtype that NumPy lacks comes as float32, which holds it exactly."""
    if type.dtype is float8_e5m3fnu:
        numbers = [decode(bits, type.dtype) for bits in memory[offset : offset + type.size]]
        return np.array(numbers, np.float32).reshape(type.shape)
    element = np.float32 if type.dtype is tfloat32 else numpy_type(type.dtype)
    return np.ndarray(type.shape, element, memory, offset)


def message_to_json(message: Message) -> dict[str, Any]:
    parts = [
        part
        if isinstance(part, str)
        else [part.type.dtype.name, list(part.type.shape), part.spec, part.is_c]
        for part in message.parts
    ]
    return {"parts": parts, "frames": [list(frame[:-1]) for frame in message.location.chain()]}


def messages_from_json(entries: Mapping[str, Any]) -> dict[int, Message]:
    """A description's prints, by the key with which each one's records start."""
    return {int(key): message_from_json(entry) for key, entry in entries.items()}


def message_from_json(entry: Mapping[str, Any]) -> Message:
    location = None
    for frame in entry["frames"]:
        location = Location(*frame)._replace(caller=location)
    assert location is not None
    parts = (part if isinstance(part, str) else _slot(*part) for part in entry["parts"])
    return Message(tuple(parts), location)


def _slot(dtype: str, shape: list[int], spec: str, is_c: bool) -> Slot:
    return Slot(TileType(DTYPES[dtype], tuple(shape)), spec, is_c)
