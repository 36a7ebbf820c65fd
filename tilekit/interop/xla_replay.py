"""A handler for XLA that repeats a recorded launch in native code, without Python or its lock.

In a compiled JAX function only the addresses change from step to step. The first step goes through
the Python handler, which records the launch for its call and its GPU.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from tilekit.codegen.llvm import FALSE, NULL, Module, Reg, i64
from tilekit.interop import xla_ffi
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.programs import cache
from tilekit.runtime.gpu import driver
from tilekit.runtime.launch.gpu_site import DeviceSite
from tilekit.runtime.native.cpython import WORD, NativeFunction
from tilekit.runtime.native.launcher import REFUSED, Patch, Tables, define_replay, driver_imports
from tilekit.runtime.native.recording import NotReplayable, tables_for
from tilekit.targets.host.toolchain import LinkedObject, compile_object, fingerprint

_BUCKETS = 1024
_MOST_BUFFERS = 256
_GRID_AXES = 3  # The values of a replay are the grid, and then the address of each buffer.


class _Entry(NamedTuple):
    """The words of one recorded launch, in the linked list of its bucket."""

    next: int
    call: int
    context: int
    tables: int  # The address of a `Tables`, which native code only reads.
    x: int
    y: int
    z: int


class NativeHandler:
    """`function` is the C function for XLA. It calls `fallback` unless it can replay."""

    def __init__(self, fallback: Any):
        self._buckets = (ctypes.c_int64 * _BUCKETS)()
        self._recorded: dict[tuple[int, int], tuple[Tables, Any, Any]] = {}
        self._lock, self._fallback = threading.Lock(), fallback
        key = cache.make_key("xla handler", sys.version, fingerprint())
        if (code := cache.read(key)) is None:
            define_replay(module := Module(), holds_gil=False)
            _define_handler(module)
            cache.write(key, code := compile_object(str(module), optimize=True))
        imports = driver_imports() | {
            "driver.cuStreamGetCtx": driver.function_address("cuStreamGetCtx"),
            "fallback": ctypes.cast(fallback, ctypes.c_void_p).value or 0,
            "buckets": ctypes.addressof(self._buckets),
        }
        self._linked = LinkedObject(code, "handle", imports)
        self.function = ctypes.cast(self._linked.address("handle"), type(fallback))

    def record(self, call: int, site: DeviceSite, buffers: Mapping[str, int]) -> None:
        """Remember the launch just made at `site`. `buffers` has each array's position, by path."""
        if max(buffers.values(), default=0) >= _MOST_BUFFERS:
            return
        sources = {path: (Patch.WORD, _GRID_AXES + n) for path, n in buffers.items()}
        try:
            tables = tables_for(site, sources, _GRID_AXES, overlaps=(), may_be_captured=True)
        except NotReplayable:
            return
        context, bucket = int(site.device.context), call % _BUCKETS
        with self._lock:
            if (call, context) not in self._recorded:
                grid = site.started.configuration.grid
                entry = _Entry(self._buckets[bucket], call, context, id(tables), *grid)
                words = (ctypes.c_int64 * len(entry))(*entry)
                self._recorded[call, context] = tables, words, site.started.config
                self._buckets[bucket] = ctypes.addressof(words)  # Last, since XLA may be reading.


def _define_handler(module: Module) -> None:
    _define_try_replay(module)
    code = NativeFunction(module, "handle", "ptr", ["ptr"])
    (frame,) = code.parameters
    code.return_if(code.call("i1", "try_replay", frame), NULL)
    code.finish(code.call("ptr", "fallback", frame))


def _define_try_replay(module: Module) -> None:
    code = NativeFunction(module, "try_replay", "i1", ["ptr"])
    (frame,) = code.parameters

    def field(address: Reg, structure: Any, name: str, type: str = "ptr") -> Reg:
        return code.load(type, place(address, structure, name))

    def place(address: Reg, structure: Any, name: str) -> Reg:
        return code.advance(address, getattr(structure, name).offset)

    # A question about the handler itself comes with no attributes or buffers.
    is_question = code.icmp("ne", field(frame, xla_ffi.CallFrame, "extension_start"), NULL)
    code.return_if(is_question, FALSE)
    attributes = field(place(frame, xla_ffi.CallFrame, "attributes"), xla_ffi.Attributes, "items")
    call = code.load("i64", field(code.load("ptr", attributes), xla_ffi.Scalar, "value"))

    request = code.alloca(f"[{ctypes.sizeof(xla_ffi.StreamRequest)} x i8]", WORD)
    filled = {
        "struct_size": i64(ctypes.sizeof(xla_ffi.StreamRequest)),
        "extension_start": NULL,
        "context": field(frame, xla_ffi.CallFrame, "context"),
    }
    for name, value in filled.items():
        code.store(value, place(request, xla_ffi.StreamRequest, name))
    get_stream = field(field(frame, xla_ffi.CallFrame, "api"), xla_ffi.Api, "get_stream")
    code.return_if(code.icmp("ne", code.call_pointer("ptr", get_stream, request), NULL), FALSE)
    stream, context = field(request, xla_ffi.StreamRequest, "stream", "i64"), code.variable(i64(0))
    status = code.call("i32", "driver.cuStreamGetCtx", stream, context.slot)
    code.return_if(code.icmp("ne", status, 0), FALSE)

    bucket = code.and_(call, _BUCKETS - 1)
    current = code.variable(code.word(code.imported("buckets"), bucket, "ptr"))

    def entry(name: str, type: str = "i64") -> Reg:
        return code.word(current.get(), _Entry._fields.index(name), type)

    with code.forever() as stay_while:
        code.return_if(code.is_null(current.get()), FALSE)
        is_other_call = code.icmp("ne", entry("call"), call)
        stay_while(code.or_(is_other_call, code.icmp("ne", entry("context"), context.get())))
        current.set(entry("next", "ptr"))

    values = code.alloca(f"[{_GRID_AXES + _MOST_BUFFERS} x i64]", WORD)
    for axis, name in enumerate("xyz"):
        code.store(entry(name), code.word_address(values, axis))
    count = code.variable(i64(_GRID_AXES))
    for side in ("inputs", "outputs"):
        buffers = place(frame, xla_ffi.CallFrame, side)
        with code.count(i64(0), field(buffers, xla_ffi.Buffers, "size", "i64")) as index:
            buffer = code.word(field(buffers, xla_ffi.Buffers, "items"), index, "ptr")
            address = field(buffer, xla_ffi.Buffer, "data", "i64")
            code.return_if(code.icmp("ne", code.and_(address, VECTOR_BYTES - 1), 0), FALSE)
            code.store(address, code.word_address(values, count.get()))
            count.set(code.add(count.get(), 1))
    outcome = code.call("i64", "replay", entry("tables", "ptr"), values, stream)
    code.finish(code.icmp("ne", outcome, REFUSED))
