"""Lets XLA call a Python function on its buffers, through its foreign function interface.

The structures follow `xla/ffi/api/c_api.h`, as far as the last field that is used here.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

# The oldest version, which has all that is used here. XLA refuses a handler that claims a later one
# than its own, and then fails to start its backend at all.
_API_VERSION = 0, 1
_METADATA_EXTENSION = 1
_INTERNAL_ERROR = 13


def _structure(**fields: Any) -> Any:
    members = {"_fields_": [("struct_size", c_size_t), *fields.items()]}
    return type("Structure", (ctypes.Structure,), members)


def _extensible(**fields: Any) -> Any:
    return _structure(extension_start=c_void_p, **fields)


_Version = _extensible(major=c_int, minor=c_int)
_Metadata = _structure(api_version=_Version, traits=c_uint32)
_MetadataExtension = _structure(type=c_int, next=c_void_p, metadata=POINTER(_Metadata))
_ErrorRequest = _extensible(message=c_char_p, code=c_int)
StreamRequest = _extensible(context=c_void_p, stream=c_void_p)
Api = _extensible(
    api_version=_Version,
    internal_api=c_void_p,
    create_error=CFUNCTYPE(c_void_p, POINTER(_ErrorRequest)),
    get_error_details=c_void_p,
    destroy_error=c_void_p,
    register_handler=c_void_p,
    get_stream=CFUNCTYPE(c_void_p, POINTER(StreamRequest)),
)
Buffer = _extensible(dtype=c_int, data=c_void_p)
Buffers = _extensible(size=c_int64, types=c_void_p, items=POINTER(POINTER(Buffer)))


class Scalar(ctypes.Structure):
    _fields_ = [("dtype", c_int), ("value", POINTER(c_int64))]


Attributes = _extensible(
    size=c_int64, types=c_void_p, names=c_void_p, items=POINTER(POINTER(Scalar))
)
CallFrame = _extensible(
    api=POINTER(Api),
    context=c_void_p,
    stage=c_int,
    inputs=Buffers,
    outputs=Buffers,
    attributes=Attributes,
)
_Handler = CFUNCTYPE(c_void_p, POINTER(CallFrame))

# Takes the call's one attribute, an int64; the addresses of its inputs and then its outputs; and
# the CUDA stream, or None on the CPU.
Callback = Callable[[int, list[int], int | None], None]


def make_handler(callback: Callback, on_gpu: bool) -> Any:
    """A C function that XLA can register. It returns null, or an error that XLA has allocated."""

    def handle(frame_pointer: Any) -> int | None:
        frame = frame_pointer.contents
        if _answer_metadata_query(frame):
            return None
        api, stream = frame.api.contents, None
        if on_gpu:
            request = StreamRequest(ctypes.sizeof(StreamRequest), None, frame.context)
            if failure := api.get_stream(request):
                return failure
            stream = request.stream or 0
        try:
            attribute = frame.attributes.items[0].contents.value[0]
            callback(attribute, _addresses(frame.inputs) + _addresses(frame.outputs), stream)
        except BaseException as error:  # ctypes would drop it, and XLA would use unwritten outputs.
            message = f"{type(error).__name__}: {error}".encode(errors="replace")
            size = ctypes.sizeof(_ErrorRequest)
            return api.create_error(_ErrorRequest(size, None, message, _INTERNAL_ERROR))
        return None

    return _Handler(handle)


def _answer_metadata_query(frame: Any) -> bool:
    """XLA calls a handler with no buffers to ask which version of the interface it follows."""
    if not frame.extension_start:
        return False
    extension = _MetadataExtension.from_address(frame.extension_start)
    if extension.type != _METADATA_EXTENSION:
        return False
    metadata = extension.metadata.contents
    metadata.api_version = _Version(ctypes.sizeof(_Version), None, *_API_VERSION)
    metadata.traits = 0  # Not to be recorded in CUDA graphs, since a launch may need Python.
    return True


def _addresses(buffers: Any) -> list[int]:
    return [buffers.items[n].contents.data or 0 for n in range(buffers.size)]
