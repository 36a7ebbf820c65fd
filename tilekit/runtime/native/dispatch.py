"""`dispatch(state, fallback, stream, shape, *args, **kwargs)`: replay a launch, or fall back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tilekit.codegen.llvm import FALSE, NULL, TRUE, Module, Reg, i64
from tilekit.runtime.native.cpython import WORD, NativeFunction, begin_builtin
from tilekit.runtime.native.launcher import CAPTURED, REFUSED, Tables
from tilekit.runtime.native.reader import Readers, read_arguments, to_bytes
from tilekit.runtime.native.written import Written, note_writes

DISPATCH = "tilekit_dispatch"

_OWN_ARGUMENTS = 2  # The state and the fallback, which gets all the others.


class Record(NamedTuple):
    """A launch that can be replayed."""

    tables: Tables
    expected: tuple[tuple[Callable[[], object], object], ...]  # As in `Dependencies`.
    is_current: Callable[[], bool]  # Called if a read in `expected` gives another object.
    current_stream: Callable[[], Any] | None  # None if the arrays come from several libraries.
    on_capture: Callable[[], None]
    keep_alive: tuple[Any, ...]
    written: Written
    result: object  # What the launch returns.


class State(NamedTuple):
    """One kernel's recorded launches."""

    records: dict[bytes, tuple[Record, ...]]  # Records of one key differ in how arrays overlap.
    exact: bytes  # The `Detail` of each parameter.
    readers: Readers
    handle_attributes: dict[type, str]  # Where each class of stream keeps its handle.
    hit_counter: int  # The address of an int64.
    latest_key: list[bytes]  # Has one item.


def define_dispatch(module: Module) -> None:
    _define_stream_handle(module)
    _define_try_record(module)
    _define_try_launch(module)
    code, (state, fallback, stream, shape) = begin_builtin(module, DISPATCH, 4)
    _, arguments, count, keywords = code.parameters
    args, args_count = code.word_address(arguments, 4), code.add(count, -4)
    with code.when(code.is_null(keywords)):
        result = code.call("ptr", "try_launch", state, stream, shape, args, args_count)
        code.return_if(code.icmp("ne", result, NULL), result)
    # An exception such as KeyboardInterrupt may have come up in a call back into Python.
    code.return_if(code.has_error(), NULL)
    passed_on = code.word_address(arguments, _OWN_ARGUMENTS), code.add(count, -_OWN_ARGUMENTS)
    code.finish(code.call("ptr", "PyObject_Vectorcall", fallback, *passed_on, keywords))


def _define_try_launch(module: Module) -> None:
    """Replay a launch and give a new reference to its result, or else give null."""
    code = NativeFunction(module, "try_launch", "ptr", ["ptr", "ptr", "ptr", "ptr", "i64"])
    state_tuple, stream, shape, args, count = code.parameters
    state = code.unpacked(state_tuple, State._fields)
    code.return_if(code.icmp("ne", count, code.size(state["exact"])), NULL)
    was_read, key, values = read_arguments(code, shape, args, state["exact"], state["readers"])
    code.return_if(code.icmp("eq", was_read, FALSE), NULL)
    key_object = _as_latest_key(code, key, state["latest_key"])
    records = code.call("ptr", "PyDict_GetItem", state["records"], key_object)
    code.return_if(code.is_null(records), NULL)

    code.call("void", "Py_IncRef", records)  # Another thread may replace them during the launch.
    with code.count(i64(0), code.size(records)) as index:
        record, words = code.item(records, index), code.word_address(values, 1)
        with code.when(code.call("i1", "try_record", record, stream, words, state_tuple)):
            counter = code.call("ptr", "PyLong_AsVoidPtr", state["hit_counter"])
            code.store(code.add(code.load("i64", counter), 1), counter)
            noted = note_writes(code, code.item(record, Record._fields.index("written")), args)
            # On failure, raise rather than launch again.
            result = code.select(noted, code.item(record, Record._fields.index("result")), NULL)
            code.call("void", "Py_IncRef", result)
            code.release(records)
            code.leave(f"ret {result}")
        with code.when(code.has_error()):
            code.release(records)
            code.leave(f"ret {NULL}")
    code.release(records)
    code.finish(NULL)


def _as_latest_key(code: NativeFunction, key: Reg, holder: Reg) -> Reg:
    """The key as a bytes object, which `holder` owns. A repeated one is not hashed again."""
    latest = code.call("ptr", "PyList_GetItem", holder, i64(0))
    size, differs = code.mul(code.load("i64", key), WORD), code.variable(TRUE)
    with code.when(code.icmp("eq", size, code.size(latest))):
        order = code.call("i32", "memcmp", code.data(latest), code.word_address(key, 1), size)
        differs.set(code.icmp("ne", order, 0))
    with code.when(differs.get()):
        code.return_if(code.is_null(fresh := to_bytes(code, key)), NULL)
        code.call("i32", "PyList_SetItem", holder, i64(0), fresh)
    return code.call("ptr", "PyList_GetItem", holder, i64(0))


def _define_try_record(module: Module) -> None:
    code = NativeFunction(module, "try_record", "i1", ["ptr", "ptr", "ptr", "ptr"])
    record_tuple, stream, values, state = code.parameters
    record, none = code.unpacked(record_tuple, Record._fields), code.imported("_Py_NoneStruct")

    def result_of(function: Reg) -> Reg:
        result = code.call("ptr", "PyObject_CallNoArgs", function)
        code.return_if(code.is_null(result), FALSE)
        return result

    def gives(function: Reg, expected: Reg) -> Reg:
        code.release(result := result_of(function))
        return code.icmp("eq", result, expected)

    position = code.variable(i64(0))
    with code.forever() as stay_while:
        stay_while(code.icmp("slt", position.get(), code.size(record["expected"])))
        pair = code.item(record["expected"], position.get())
        stay_while(gives(code.item(pair, 0), code.item(pair, 1)))
        position.set(code.add(position.get(), 1))
    with code.when(code.icmp("slt", position.get(), code.size(record["expected"]))):
        is_current = gives(record["is_current"], code.imported("_Py_TrueStruct"))
        code.return_if(code.icmp("eq", is_current, FALSE), FALSE)

    chosen = code.variable(stream)
    with code.when(code.icmp("ne", stream, none)):
        code.call("void", "Py_IncRef", stream)
    with code.when(code.icmp("eq", stream, none)):
        code.return_if(code.icmp("eq", record["current_stream"], none), FALSE)
        chosen.set(result_of(record["current_stream"]))
    attributes = code.item(state, State._fields.index("handle_attributes"))
    handle = code.call("i64", "stream_handle", chosen.get(), attributes)
    code.release(chosen.get())
    code.return_if(code.icmp("slt", handle, 0), FALSE)

    outcome = code.call("i64", "replay", record["tables"], values, handle)
    with code.when(code.icmp("eq", outcome, CAPTURED)):
        code.release(result_of(record["on_capture"]))
    code.finish(code.icmp("ne", outcome, REFUSED))


def _define_stream_handle(module: Module) -> None:
    """The handle of an int or of a stream of a known class, or else a negative number."""
    code = NativeFunction(module, "stream_handle", "i64", ["ptr", "ptr"])
    stream, attributes = code.parameters
    type = code.type_of(stream)
    with code.when(code.icmp("eq", type, code.imported("PyLong_Type"))):
        handle = code.call("i64", "PyLong_AsLongLongAndOverflow", stream, code.alloca("i32"))
        code.leave(f"ret {handle}")
    name = code.call("ptr", "PyDict_GetItem", attributes, type)
    code.return_if(code.is_null(name), i64(-1))
    attribute = code.call("ptr", "PyObject_GetAttr", stream, name)
    code.return_if(code.is_null(attribute), i64(-1))
    handle = code.call("i64", "stream_handle", attribute, attributes)
    code.release(attribute)
    code.finish(handle)
