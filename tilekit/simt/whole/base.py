"""What ufuncs and generalized ufuncs share: their declaration, and the moving of host arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tilekit.runtime.pickling import PickledByValue
from tilekit.simt.host.device_arrays import device_array, to_device
from tilekit.simt.host.layouts import Shape
from tilekit.simt.host.ndarray import DeviceNDArray
from tilekit.simt.kernels import ThreadKernel, jit
from tilekit.simt.overloads import Declarations
from tilekit.simt.whole.operands import Operand
from tilekit.usage_errors import UsageTypeError, UsageValueError

BLOCK = 256


class ArrayFunction(PickledByValue):
    """A function for single threads that is applied to whole arrays."""

    __slots__ = ("_declared", "_function", "_options")

    __name__: str

    def __init__(self, function: Any, declared: Declarations, options: dict[str, Any]):
        self._function = getattr(function, "py_func", function)
        if not isinstance(self._function, FunctionType):
            raise UsageTypeError(f"expected a Python function to apply, not {function!r}")
        for name in ("__name__", "__qualname__", "__doc__"):
            setattr(self, name, getattr(self._function, name))
        self._declared, self._options = declared, options
        count = self._function.__code__.co_argcount
        for signature in declared:
            if len(signature.parameters.items) != count:
                message = f"{self.__name__} has {count} parameters, unlike {signature.parameters}"
                raise UsageTypeError(message)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.__name__}>"

    def _essentials(self) -> tuple[Any, ...]:
        return self._function, self._declared, self._options

    def _restore(self, *essentials: Any) -> None:
        type(self).__init__(self, *essentials)

    def _kernel(self, body: Callable[..., None]) -> ThreadKernel:
        body.__name__ = self.__name__  # The name that profilers show.
        return jit(body, **self._options)


def kernel_options(given: dict[str, Any]) -> dict[str, Any]:
    """The options for `jit`, from those of `vectorize` or `guvectorize`."""
    options = {name: value for name, value in given.items() if name not in ("identity", "nopython")}
    if not given.get("nopython", True):
        raise UsageTypeError("nopython must be True: a kernel has no Python objects")
    if options.pop("target", "cuda") != "cuda":
        raise UsageValueError(f"the target must be 'cuda', not {given['target']!r}")
    jit(**options)  # Check them now.
    return options


class Call:
    """Where one call's arrays live. Results stay on the device if any operand is there."""

    def __init__(self, operands: Sequence[Operand], stream: Any):
        self.stream = stream or None
        self.resident = next((each for each in operands if isinstance(each, DeviceNDArray)), None)

    def allocate(self, shape: Shape, dtype: np.dtype) -> DeviceNDArray:
        if self.resident is None:
            return device_array(shape, dtype, stream=self.stream)
        return self.resident.allocate_beside(shape, dtype, self.stream)

    def upload(self, array: np.ndarray, dtype: np.dtype) -> DeviceNDArray:
        return to_device(
            array.astype(dtype, copy=False), self.stream, to=self.allocate(array.shape, dtype)
        )

    def result(self, computed: DeviceNDArray, output: Operand | None) -> Any:
        """What the caller gets, once a host `output` has been filled."""
        if isinstance(output, np.ndarray):
            computed.copy_to_host(output)
            return output
        if output is not None:
            return output
        return computed.copy_to_host()[()] if self.resident is None else computed
