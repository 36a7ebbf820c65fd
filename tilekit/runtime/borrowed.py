"""Device arrays that a kernel reads from a global or a closure, and not from an argument."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, NoReturn

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.aggregates import describe
from tilekit.frontend.values.context import context
from tilekit.ir.ops.memory import Advance
from tilekit.ir.ops.variables import VariableAddress
from tilekit.ir.types import int64
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.arguments.arrays import read_array
from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.site import Executable, pack_slots
from tilekit.runtime.variable_copies import Copy, write_unused
from tilekit.usage_errors import UsageTypeError, UsageValueError


class Borrowed:
    """Such an array in the role of a device variable: a loaded module holds a pointer to it."""

    space = "borrowed"

    def __init__(self, array: object, view: ArrayView):
        self.array, self.view = array, view
        self.start, end = view.byte_range
        self.nbytes = end - self.start

    def attach(self, executable: Executable, symbol: str, device: Device | None) -> None:
        """Fill in `symbol` in code that has just been loaded on `device`, or on the host."""
        if self.nbytes and self.view.device != (device and device.ordinal):
            raise UsageValueError("the kernel captures an array that is on another device")
        with nullcontext() if device is None else driver.beside_graph_capture():
            write_unused(Copy(device, executable.symbol_address(symbol)), pack_slots([self.start]))
        executable.variables[self] = self.start

    def describe(self, with_value: bool = True) -> NoReturn:
        message = "compiled code that captures a device array cannot be saved"
        raise UsageTypeError(message, hint="pass the array as an argument")


def borrow(array: Any) -> Staged | None:
    """`array` as the kernel that is being traced sees it, or None if it is not an array."""
    trace = context()
    if (view := read_array(array)) is None:
        return None
    if not isinstance(array, DeviceArray):
        if view.device is None or view.read_only:
            raise TileTypeError(
                f"a kernel cannot capture {describe(array)} that is read-only or on the host",
                hint="pass it as an argument",
            )
        trace.dependencies.read_through(_placement, array)  # A tensor can be resized in place.
    variables = trace.kernel.variables
    known = (name for name, each in variables.items() if getattr(each, "array", None) is array)
    name = next(known, f"(captured {len(variables)})")
    borrowed = variables.setdefault(name, Borrowed(array, view))
    start = trace.emit(VariableAddress(name, "borrowed", borrowed.nbytes))
    base = trace.emit(Advance(start, trace.constant(view.pointer - borrowed.start, int64)))
    extents, strides = (
        [trace.constant(n, int64) for n in row] for row in (view.shape, view.strides)
    )
    return trace.language.array_type(base, extents, strides, view.dtype, "(captured)")


def _placement(array: object) -> object:
    view = read_array(array)
    return view and (view.pointer, view.dtype, view.shape, view.strides)
