"""The envelope of cache entries and serialized kernels: a version, a checksum, and sections."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable

from tilekit.errors import TileValueError

FORMAT = 1
_MAGIC = b"TILEKIT\0"
_HEADER = struct.Struct("<8sI32s")  # The magic, the format, and the SHA-256 of all that follows.
_LENGTH = struct.Struct("<Q")


def damaged(detail: str) -> TileValueError:
    return TileValueError(f"the serialized kernel is damaged: {detail}")


def pack(sections: Iterable[bytes]) -> bytes:
    body = b"".join(_LENGTH.pack(len(section)) + section for section in sections)
    return _HEADER.pack(_MAGIC, FORMAT, hashlib.sha256(body).digest()) + body


def unpack(data: bytes) -> list[bytes]:
    if len(data) < _HEADER.size:
        raise damaged("it is too short")
    magic, format, checksum = _HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise TileValueError("these bytes are damaged, or are not a serialized tilekit kernel")
    if format > FORMAT:
        message = f"the serialized kernel has format {format}, which is newer than format {FORMAT}"
        raise TileValueError(message, hint="load it with a later version of tilekit")
    if format < 1 or hashlib.sha256(data[_HEADER.size :]).digest() != checksum:
        raise damaged("its checksum does not match")
    sections, position = [], _HEADER.size
    while position < len(data):
        start = position + _LENGTH.size
        position = start + int.from_bytes(data[position:start], "little")
        if position > len(data):
            raise damaged("a section runs past its end")
        sections.append(data[start:position])
    return sections
