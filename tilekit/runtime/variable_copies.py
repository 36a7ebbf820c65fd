"""Reads and writes the copies of a device variable, in order with the kernels that use them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from tilekit.runtime.gpu import driver, streams
from tilekit.runtime.gpu.driver import Device, call
from tilekit.usage_errors import LaunchError


class Copy(NamedTuple):
    """Where a variable's bytes are, on a GPU or on the host."""

    device: Device | None
    address: int
    owner: object = None  # Keeps the memory from being freed.


def write_unused(copy: Copy, data: bytes) -> None:
    """Write a copy that no kernel uses yet, without waiting. Its context must be current."""
    if copy.device is None:
        ctypes.memmove(copy.address, data, len(data))
        return
    with driver.private_stream() as stream:
        call("cuMemcpyHtoDAsync", copy.address, data, len(data), stream)


def update_copies(copies: Sequence[Copy], data: bytes, stream: int | None) -> None:
    """Write each copy: in order with `stream` on its device, and once idle on other devices."""
    for copy in copies:
        if copy.device is None:
            write_unused(copy, data)
            continue
        in_stream = stream is not None and streams.device_of_stream(stream) is copy.device
        with copy.device.activated():
            if stream is not None and in_stream:
                _refuse_capture(stream)
                # The driver has read pageable memory by the time that the call returns.
                call("cuMemcpyHtoDAsync", copy.address, data, len(data), stream)
            else:
                call("cuCtxSynchronize")
                write_unused(copy, data)


def read_copy(copy: Copy, size: int, stream: int | None) -> bytes:
    """Read after the work on `stream`, or with None after all the work on the device."""
    if copy.device is None:
        return (ctypes.c_char * size).from_address(copy.address).raw  # `string_at` stops at 2 GiB.
    data = bytearray(size)
    with copy.device.activated():
        if stream is None:
            call("cuCtxSynchronize")
            stream = streams.NULL_STREAM
        _refuse_capture(stream)
        call("cuMemcpyDtoHAsync", data, copy.address, size, stream)
        call("cuStreamSynchronize", stream)
    return bytes(data)


def _refuse_capture(stream: int) -> None:
    if streams.is_capturing(stream):
        message = "a variable's set() and get() cannot be captured in a CUDA graph"
        raise LaunchError(message, hint="call them between the graph's launches")
