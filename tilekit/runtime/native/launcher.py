"""`replay(tables, values, stream)`: repeats a launch with other addresses, shapes and numbers."""

from __future__ import annotations

import ctypes
import enum
from typing import NamedTuple

from tilekit.codegen.llvm import FALSE, NULL, Module, Reg, i64
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.tensor_maps import MapArguments
from tilekit.runtime.launch.configuration import MOST_BLOCKS
from tilekit.runtime.native.cpython import NativeFunction

BUFFER_BYTES = 4096

# What `replay` gives.
LAUNCHED = 0
CAPTURED = 1  # Launched into a CUDA graph.
REFUSED = 2  # Nothing was launched: the general path must decide, or report an error.

_CONFIG_BYTES, _STREAM_OFFSET = 56, 32  # In `CUlaunchConfig`, which starts with the grid.
_TENSOR_MAP_ALIGNMENT = 64
_DRIVER_FUNCTIONS = (
    "cuCtxGetCurrent",
    "cuCtxPopCurrent",
    "cuCtxPushCurrent",
    "cuLaunchKernelEx",
    "cuStreamIsCapturing",
    "cuTensorMapEncodeTiled",
)


class Header(NamedTuple):
    """The fixed-size part of a recorded launch. Each field is one word."""

    context: int
    function: int
    config: int  # The address of the `CUlaunchConfig`.
    may_be_captured: bool
    # Unless `share` is 0, the driver gets a one-dimensional grid: `group_size` blocks for every
    # `share` items of the user's grid, in at most `most_groups` groups. If it is 0, the driver
    # gets the user's grid, with `group_size` times the blocks along its first axis.
    share: int
    group_size: int
    most_groups: int
    is_even: bool = False  # As in `Configuration.persistent_grid`.


class Tables(NamedTuple):
    """A recorded launch. All but `buffer` are words."""

    header: bytes
    grid_limits: bytes  # One for each axis that was given. Those are the first values.
    buffer: bytes  # The parameters as they were, and then each tensor map's `MapArguments`.
    offsets: bytes  # Where each parameter is in the buffer.
    patches: bytes  # Records of a `Patch`, the index of a value, a factor, and an offset.
    maps: bytes  # Records of the offsets of a tensor map and of its arguments.
    overlaps: bytes  # Records of the indices of two byte ranges, and whether they overlapped.


class Patch(enum.IntEnum):
    """How a value goes into the buffer."""

    WORD = 0
    FLOAT32 = 1


def define_replay(module: Module, holds_gil: bool = True) -> None:
    code = NativeFunction(module, "replay", "i64", ["ptr", "ptr", "i64"])
    tables_tuple, values, stream = code.parameters
    tables = code.unpacked(tables_tuple, Tables._fields)
    words = code.data(tables["header"])
    header = {name: code.word(words, index) for index, name in enumerate(Header._fields)}
    context, function = (code.bitcast(header[name], "ptr") for name in ("context", "function"))
    _require_same_overlaps(code, tables["overlaps"], values)

    config = code.alloca(f"[{_CONFIG_BYTES} x i8]", 8)
    code.call("ptr", "memcpy", config, code.bitcast(header["config"], "ptr"), i64(_CONFIG_BYTES))
    code.store(stream, code.advance(config, _STREAM_OFFSET))
    _set_grid(code, config, header, tables["grid_limits"], values)

    current = code.variable(NULL)
    _call_driver(code, "cuCtxGetCurrent", current.slot)
    switches = code.icmp("ne", current.get(), context)
    with code.when(switches):
        _call_driver(code, "cuCtxPushCurrent", context)

    buffer = _patched_buffer(code, tables["buffer"], tables["patches"], values)
    failed = _encode_maps(code, buffer, tables["maps"])
    parameters = _parameter_pointers(code, buffer, tables["offsets"])
    capture_status = code.variable(Reg("i32", "0"))
    unknown = _call_driver(code, "cuStreamIsCapturing", stream, capture_status.slot)
    is_captured = code.icmp("ne", capture_status.get(), 0)
    forbidden = code.and_(is_captured, code.icmp("eq", header["may_be_captured"], 0))
    failed = code.binary("or", failed, code.binary("or", unknown, forbidden))
    outcome = code.variable(i64(REFUSED))
    with code.when(code.icmp("eq", failed, FALSE)):
        # A full queue blocks the launch, and emptying it may take a callback into Python.
        thread = code.call("ptr", "PyEval_SaveThread") if holds_gil else None
        refused = _call_driver(code, "cuLaunchKernelEx", config, function, parameters, NULL)
        if thread:
            code.call("void", "PyEval_RestoreThread", thread)
        launched = code.select(is_captured, i64(CAPTURED), i64(LAUNCHED))
        outcome.set(code.select(refused, i64(REFUSED), launched))

    with code.when(switches):
        _call_driver(code, "cuCtxPopCurrent", current.slot)
    code.finish(outcome.get())


def _require_same_overlaps(code: NativeFunction, overlaps: Reg, values: Reg) -> None:
    def starts_before_end(first: Reg, second: Reg) -> Reg:
        return code.icmp("ult", code.word(values, first), code.word(values, code.add(second, 1)))

    with code.each_record(overlaps, 3) as (first, second, expected):
        overlap = code.and_(starts_before_end(first, second), starts_before_end(second, first))
        code.return_if(code.icmp("ne", code.resize(overlap, "i64"), expected), i64(REFUSED))


def _set_grid(
    code: NativeFunction, config: Reg, header: dict[str, Reg], limits: Reg, values: Reg
) -> None:
    axis, total = code.variable(i64(0)), code.variable(i64(1))
    with code.each_record(limits, 1) as (limit,):
        extent = code.word(values, axis.get())
        code.return_if(code.icmp("uge", code.add(extent, -1), limit), i64(REFUSED))
        total.set(code.mul(total.get(), extent))
        with code.when(code.icmp("eq", header["share"], 0)):
            factor = code.select(code.icmp("eq", axis.get(), 0), header["group_size"], i64(1))
            blocks = code.mul(extent, factor)
            code.return_if(code.icmp("ugt", blocks, MOST_BLOCKS), i64(REFUSED))
            code.store(code.resize(blocks, "i32"), code.advance(config, code.mul(axis.get(), 4)))
        axis.set(code.add(axis.get(), 1))
    with code.when(code.icmp("ne", header["share"], 0)):
        code.return_if(code.icmp("ugt", total.get(), MOST_BLOCKS), i64(REFUSED))
        shares, most = _divide_up(code, total.get(), header["share"]), header["most_groups"]
        groups = code.select(code.icmp("ult", shares, most), shares, most)
        fewest = _divide_up(code, shares, _divide_up(code, shares, most))
        groups = code.select(code.icmp("ne", header["is_even"], 0), fewest, groups)
        code.store(code.resize(code.mul(groups, header["group_size"]), "i32"), config)


def _divide_up(code: NativeFunction, positive: Reg, divisor: Reg) -> Reg:
    return code.add(code.binary("udiv", code.add(positive, -1), divisor), 1)


def _patched_buffer(code: NativeFunction, template: Reg, patches: Reg, values: Reg) -> Reg:
    buffer = code.alloca(f"[{BUFFER_BYTES} x i8]", _TENSOR_MAP_ALIGNMENT)
    code.call("ptr", "memcpy", buffer, code.data(template), code.size(template))
    with code.each_record(patches, 4) as (kind, index, factor, offset):
        value, place = code.word(values, index), code.advance(buffer, offset)
        with code.when(code.icmp("eq", kind, Patch.WORD.value)):
            code.store(code.mul(value, factor), place)
        with code.when(code.icmp("eq", kind, Patch.FLOAT32.value)):
            code.store(code.convert("fptrunc", code.bitcast(value, "double"), "float"), place)
    return buffer


def _encode_maps(code: NativeFunction, buffer: Reg, maps: Reg) -> Reg:
    """Encode each tensor map from its arguments, and give whether the driver refused one."""
    failed = code.variable(FALSE)
    with code.each_record(maps, 2) as (offset, arguments_offset):
        arguments = [code.advance(buffer, offset)]
        for name, type, *_ in MapArguments._fields_:
            start = code.add(arguments_offset, getattr(MapArguments, name).offset)
            field = code.advance(buffer, start)
            is_array = issubclass(type, ctypes.Array)
            arguments.append(field if is_array else code.load(f"i{8 * ctypes.sizeof(type)}", field))
        refused = _call_driver(code, "cuTensorMapEncodeTiled", *arguments)
        failed.set(code.binary("or", failed.get(), refused))
    return failed.get()


def _parameter_pointers(code: NativeFunction, buffer: Reg, offsets: Reg) -> Reg:
    pointers = code.alloca(f"[{BUFFER_BYTES} x i8]", 8)  # No parameter is smaller than its pointer.
    count = code.variable(i64(0))
    with code.each_record(offsets, 1) as (offset,):
        code.store(code.advance(buffer, offset), code.word_address(pointers, count.get()))
        count.set(code.add(count.get(), 1))
    return pointers


def _call_driver(code: NativeFunction, name: str, *args: Reg) -> Reg:
    """Call a driver function, and give whether it failed."""
    assert name in _DRIVER_FUNCTIONS
    return code.icmp("ne", code.call("i32", f"driver.{name}", *args), 0)


def driver_imports() -> dict[str, int]:
    """The symbols that `replay` needs besides CPython's."""
    return {f"driver.{name}": driver.function_address(name) for name in _DRIVER_FUNCTIONS}
