"""Device variables: arrays that outlive launches, and that kernels reach without an argument."""

from __future__ import annotations

import base64
import math
import threading
import weakref
from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from tilekit.errors import TileValueError
from tilekit.frontend.staging import Stageable, Staged, current
from tilekit.ir.modes import VariableSpace
from tilekit.ir.ops.arithmetic import Assume
from tilekit.ir.ops.variables import VARIABLE_ALIGNMENT, VariableAddress
from tilekit.ir.types import int32, int64
from tilekit.runtime import target
from tilekit.runtime.arguments.array_view import row_major_strides
from tilekit.runtime.arguments.masks import refuse_masked
from tilekit.runtime.device_array import DeviceArray, checked_shape
from tilekit.runtime.gpu import driver, streams
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.site import Executable, pack_slots
from tilekit.runtime.variable_copies import Copy, read_copy, update_copies, write_unused
from tilekit.signature import elements
from tilekit.signature.dtypes import as_dtype, numpy_type
from tilekit.signature.parameters import refuse_compound
from tilekit.usage_errors import UsageTypeError, UsageValueError


class Variable(Stageable, ABC):
    """An array that starts as zeros. It has a copy wherever a kernel that uses it is loaded."""

    space: ClassVar[VariableSpace]

    def __init__(self, shape: Any, dtype: Any, name: str | None = None):
        if name is not None and not (isinstance(name, str) and name):
            raise UsageTypeError(f"the name of a variable must be text or None, not {name!r}")
        self.shape, self.name = checked_shape(shape), name
        self.dtype = elements.find_element(dtype) or as_dtype(dtype)
        if 0 in self.shape:
            raise UsageValueError(f"a variable's extents must be positive, unlike {self.shape}")
        is_compound = isinstance(self.dtype, elements.CompoundDType)
        if not is_compound and (numpy_type(self.dtype) is None or self.dtype.bitwidth < 8):
            raise UsageTypeError(f"a variable cannot hold {self.dtype}")
        self._host_dtype = elements.as_numpy(self.dtype)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self._data: bytes | None = None  # What `set` last gave, with which new copies start.
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"{self.space}_memory({self.shape}, {self.dtype}, name={self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_description, (self.describe(),)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Kernels are not copied either, so they must still share the variable.

    def set(self, values: Any, stream: Any = None) -> None:
        """Give later launches `values`, which broadcast to the shape. Earlier ones see the old.

        With no `stream` this waits for the GPU, and so is in order with every stream.
        """
        data = self._encode(values)
        with self._lock:
            update_copies(self._copies(), data, streams.stream_handle(stream))
            self._data = data

    def get(self, stream: Any = None) -> np.ndarray:
        """A copy of the values, after the launches on `stream`, or by default on every stream."""
        with self._lock:
            data = self._current_data(streams.stream_handle(stream))
        if data is None:
            return np.zeros(self.shape, self._host_dtype)
        return np.frombuffer(data, self._host_dtype).reshape(self.shape).copy()

    def stage(self, spelling: str | None) -> Staged:
        trace, name = current(), self._name_in_kernel(spelling)
        refuse_compound(f"the variable {name!r}", self.dtype)
        address = trace.emit(VariableAddress(name, self.space, self.nbytes))
        index = int32 if math.prod(self.shape) <= int32.bounds[1] else int64
        extents, strides = (
            [trace.constant(number, index) for number in numbers]
            for numbers in (self.shape, row_major_strides(self.shape))
        )
        base = trace.emit(Assume(address, VARIABLE_ALIGNMENT))
        return trace.language.array_type(base, extents, strides, self.dtype, name)

    def describe(self, with_value: bool = True) -> dict[str, Any]:
        """What `from_description` needs, as JSON can hold it."""
        dtype = elements.description_of(self.dtype)
        description = {"space": self.space, "shape": self.shape, "dtype": dtype, "name": self.name}
        if with_value:
            with self._lock:
                data = self._data_to_save()
            if data is not None:
                description["value"] = base64.b64encode(data).decode()
        return description

    def attach(self, executable: Executable, symbol: str, device: Device | None) -> None:
        """Fill in `symbol` in code that has just been loaded on `device`, or on the host."""
        guard = nullcontext() if device is None else driver.beside_graph_capture()
        with self._lock, guard:
            in_module = Copy(device, executable.symbol_address(symbol))
            executable.variables[self] = self._attach(executable, in_module).address

    @abstractmethod
    def _attach(self, executable: Executable, in_module: Copy) -> Copy:
        """Give the copy that `executable` will use."""

    @abstractmethod
    def _copies(self) -> list[Copy]: ...

    def _current_data(self, stream: int | None) -> bytes | None:
        return self._data

    def _data_to_save(self) -> bytes | None:
        """The bytes that a pickle or a serialized kernel keeps. None stands for zeros."""
        return self._data or bytes(self.nbytes)

    def _name_in_kernel(self, spelling: str | None) -> str:
        """Register the variable with the kernel, under its `name` or else its first `spelling`."""
        variables = current().kernel.variables
        for name, variable in variables.items():
            if variable is self:
                return name
        name = self.name or spelling or self.space
        if name in variables and self.name is not None:
            message = f"the kernel uses two different variables that are both called {name!r}"
            raise TileValueError(message, hint=f"qualify one of the names, as in 'other.{name}'")
        while name in variables:
            name += "_"
        variables[name] = self
        return name

    def _encode(self, values: Any) -> bytes:
        refuse_masked(values)
        try:
            given = values.copy_to_host() if isinstance(values, DeviceArray) else values
            array = np.asarray(given, self._host_dtype)
            if array.dtype.kind not in "SUMV" and np.asarray(given).dtype.kind in "OSU":
                raise TypeError("they are not numbers")
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            raise UsageTypeError(f"{self!r} cannot take these values: {error}") from None
        try:
            return np.broadcast_to(array, self.shape).tobytes()
        except ValueError:
            raise UsageValueError(f"{self!r} cannot take values of shape {array.shape}") from None


class ConstantVariable(Variable):
    """A variable with a copy in each module, which kernels only read."""

    space = "constant"

    def __init__(self, shape: Any, dtype: Any, name: str | None = None):
        super().__init__(shape, dtype, name)
        self._in_modules = weakref.WeakKeyDictionary[Executable, Copy]()

    def _attach(self, executable: Executable, in_module: Copy) -> Copy:
        if self._data is not None:
            write_unused(in_module, self._data)
        self._in_modules[executable] = in_module
        return in_module

    def _copies(self) -> list[Copy]:
        return [copy._replace(owner=module) for module, copy in self._in_modules.items()]


class GlobalVariable(Variable):
    """A variable with a copy on each device, to which modules hold pointers."""

    space = "global"

    def __init__(self, shape: Any, dtype: Any, name: str | None = None):
        super().__init__(shape, dtype, name)
        self._allocations: dict[Device | None, DeviceArray] = {}

    def _attach(self, executable: Executable, in_module: Copy) -> Copy:
        device = in_module.device
        if device not in self._allocations:
            allocation = DeviceArray((self.nbytes,), np.uint8)
            write_unused(Copy(device, allocation.pointer), self._data or bytes(self.nbytes))
            self._allocations[device] = allocation
        copy = Copy(device, self._allocations[device].pointer)
        write_unused(in_module, pack_slots([copy.address]))
        return copy

    def _copies(self) -> list[Copy]:
        return [Copy(device, array.pointer) for device, array in self._allocations.items()]

    def _current_data(self, stream: int | None) -> bytes | None:
        if not self._allocations:
            return self._data
        device = streams.device_of_stream(stream) if target.uses_gpu() else None
        if device not in self._allocations:
            return self._data
        return read_copy(Copy(device, self._allocations[device].pointer), self.nbytes, stream)

    def _data_to_save(self) -> bytes | None:
        """The copy on the current device, or if no kernel has used one there, on another."""
        if not (copies := {copy.device: copy for copy in self._copies()}):
            return self._data
        current = driver.current_device() if target.uses_gpu() else None
        return read_copy(copies.get(current, next(iter(copies.values()))), self.nbytes, None)


def constant_memory(shape: Any, dtype: Any, name: str | None = None) -> Any:
    """A zeroed array in constant memory, which kernels read and `.set(values)` writes.

    A kernel of either language uses it like an array argument. It may use 64 KB of them in all.
    """
    return ConstantVariable(shape, dtype, name)


def global_memory(shape: Any, dtype: Any, name: str | None = None) -> Any:
    """A zeroed array in global memory, with `.set(values)` and `.get()` on the host.

    A kernel of either language uses it like an array argument, and sees what others have written.
    """
    return GlobalVariable(shape, dtype, name)


def from_description(description: dict[str, Any]) -> Variable:
    """A new variable, with the value that was described, or else zeros."""
    cls = {"constant": ConstantVariable, "global": GlobalVariable}[description["space"]]
    dtype = elements.from_description(description["dtype"])
    variable: Variable = cls(description["shape"], dtype, description["name"])
    if "value" in description:
        data = base64.b64decode(description["value"])
        variable.set(np.frombuffer(data, elements.as_numpy(variable.dtype)).reshape(variable.shape))
    return variable
