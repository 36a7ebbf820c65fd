"""The fast launch path: native code repeats a launch with new addresses, shapes and numbers.

The general path makes every decision. When it launches loaded code on device arrays, its launch
is recorded under a key that holds all those decisions depended on. A later launch with that key
only patches the recorded parameters and calls the driver.
"""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tilekit.codegen.llvm import Module
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.programs import cache
from tilekit.runtime import dynamo
from tilekit.runtime.arguments.reading import Arguments
from tilekit.runtime.gpu.streams import handle_attribute
from tilekit.runtime.launch.gpu_site import DeviceSite
from tilekit.runtime.native.cpython import load_builtins
from tilekit.runtime.native.dispatch import DISPATCH, Record, State, define_dispatch
from tilekit.runtime.native.launcher import define_replay, driver_imports
from tilekit.runtime.native.reader import Detail, define_read
from tilekit.runtime.native.recording import NotReplayable, Recording
from tilekit.runtime.native.written import written_tensors
from tilekit.signature.parameter_list import Rule
from tilekit.targets.host.toolchain import compile_object, fingerprint

_MOST_KEYS = 1024
_MOST_RECORDS_OF_A_KEY = 8

_instances: weakref.WeakSet[Replays] = weakref.WeakSet()


@functools.cache
def _native_functions() -> list[Callable[..., Any]]:
    key = cache.make_key("replay", sys.version, sys.abiflags, fingerprint())
    if (code := cache.read(key)) is None:
        module = Module()
        define_read(module)
        define_replay(module)
        define_dispatch(module)
        cache.write(key, code := compile_object(str(module), optimize=True))
    os.register_at_fork(after_in_child=_forget_records)
    dynamo.excuse_builtin(DISPATCH)
    return load_builtins(code, ["read_launch", DISPATCH], driver_imports())


def _forget_records() -> None:
    """Send a forked process down the general path, which explains why it cannot use CUDA."""
    for replays in _instances:
        replays.clear()


def _detail(rule: Rule) -> Detail:
    if rule.has_constant or rule.has_static_axes:
        return Detail.EXACT
    return Detail.SIGN if rule.notes_sign else Detail.TYPE


class Replays:
    """One kernel's recorded launches. Each replay adds one to the int64 at `hit_counter`."""

    def __init__(self, names: Sequence[str], rules: Sequence[Rule], hit_counter: int):
        self._read, self._dispatch = _native_functions()
        self._names = names
        self._state = State({}, bytes(map(_detail, rules)), {}, {}, hit_counter, [b""])
        _instances.add(self)

    def clear(self) -> None:
        self._state.records.clear()

    def before(self, fallback: Callable[..., None]) -> Callable[..., None]:
        """A function of `(stream, shape, *args)` that calls `fallback` unless it can replay."""
        return functools.partial(self._dispatch, self._state, fallback)

    def record(
        self,
        stream: Any,
        shape: tuple[Any, ...],
        args: tuple[Any, ...],
        arguments: Arguments,
        site: DeviceSite,
        dependencies: Dependencies,
        result: object = None,
    ) -> None:
        """Remember the launch that has just been made at `site`."""
        records, exact, readers, handle_attributes, *_ = self._state
        recording = Recording(readers, arguments)
        try:
            recording.add_shape(shape)
            for name, value, type, detail in zip(self._names, args, arguments.signature, exact):
                recording.add_argument(name, value, type, detail == Detail.EXACT)
            key, values = self._read(shape, exact, readers, *args)
            tables = recording.tables(site, values)
        except NotReplayable:
            return

        query, *others = {view.current_stream for _, view in arguments.views()}
        assert query is not None
        current_stream = None if others else functools.partial(query, site.device.ordinal)
        if stream is None and current_stream is not None:
            stream = current_stream()
        if (attribute := handle_attribute(stream)) is not None:
            handle_attributes[stream.__class__] = attribute

        record = Record(
            tables=tables,
            expected=tuple(dependencies.expected),
            is_current=dependencies.unchanged,
            current_stream=current_stream,
            on_capture=site.executable.keep_loaded,
            keep_alive=(site.started.config, site.tables, recording.identities),
            written=written_tensors(self._names, arguments, site.executable.program.written),
            result=result,
        )
        if len(records) >= _MOST_KEYS:
            records.clear()
        earlier = [other for other in records.get(key, ()) if other.is_current()]
        records[key] = (record, *earlier)[:_MOST_RECORDS_OF_A_KEY]
