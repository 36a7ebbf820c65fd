"""Tells autograd which tensors a replayed launch has written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from tilekit.codegen.llvm import FALSE, TRUE, Reg, i64
from tilekit.runtime.arguments.arrays import is_instance_of
from tilekit.runtime.arguments.reading import Arguments
from tilekit.runtime.arguments.tensors import write_notifier
from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.launch.site import pack_slots
from tilekit.runtime.native.cpython import WORD, NativeFunction


class Written(NamedTuple):
    """The arguments that are, or that hold, tensors which the kernel writes."""

    positions: bytes  # A word for each.
    notify: Callable[[Sequence[Any]], None] | None  # Takes a tuple of those arguments.


def written_tensors(names: Sequence[str], arguments: Arguments, paths: Collection[str]) -> Written:
    """`paths`, such as "out" or "pair.0", name the arrays and lists that are written."""
    views = {p: view for p, view in arguments.views() if p in paths and view.tensor is not None}
    if not views:
        return Written(b"", None)
    routes = [path.split(".") for path in views]
    positions = pack_slots([names.index(name) for name, *_ in routes])
    if all(p in names and p in arguments.arrays and v.owner is v.tensor for p, v in views.items()):
        return Written(positions, write_notifier())  # With no Python code to run.
    return Written(positions, functools.partial(_notify_within, [keys for _, *keys in routes]))


def _notify_within(routes: Sequence[Sequence[str]], holders: Sequence[Any]) -> None:
    arrays = []
    for keys, value in zip(routes, holders):
        for key in keys:
            value = value[int(key)] if key.isdigit() else getattr(value, key)
        arrays += value if isinstance(value, list) else [value]
    tensors = [array.tensor if isinstance(array, DeviceArray) else array for array in arrays]
    write_notifier()([each for each in tensors if is_instance_of(type(each), "torch", "Tensor")])


def note_writes(code: NativeFunction, written: Reg, args: Reg) -> Reg:
    """Call `written.notify` on its items of the array `args`. Gives False after an exception."""
    fields = code.unpacked(written, Written._fields)
    count = code.binary("udiv", code.size(fields["positions"]), WORD)
    succeeded = code.variable(TRUE)
    with code.when(code.icmp("ne", count, 0)):
        holders = code.call("ptr", "PyTuple_New", count)
        succeeded.set(FALSE)
        with code.when(code.icmp("eq", code.is_null(holders), FALSE)):
            with code.count(i64(0), count) as index:
                holder = code.word(args, code.word(code.data(fields["positions"]), index), "ptr")
                code.call("void", "Py_IncRef", holder)
                code.call("i32", "PyTuple_SetItem", holders, index, holder)
            result = code.call("ptr", "PyObject_CallOneArg", fields["notify"], holders)
            succeeded.set(code.icmp("eq", code.is_null(result), FALSE))
            code.release(result)  # It may be null.
            code.release(holders)
    return succeeded.get()
