"""`vectorize`, which makes a ufunc of a function of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.frontend.staging import active_trace, device_only
from tilekit.simt.arrays.array import Array
from tilekit.simt.broadcasting import broadcast_index, lanes_for, unravel
from tilekit.simt.host.layouts import Shape, dense_strides
from tilekit.simt.host.ndarray import DeviceNDArray
from tilekit.simt.kernels import DeviceFunction, ThreadKernel, result_dtype
from tilekit.simt.numbers.scalars import element_dtype, numpy_dtype
from tilekit.simt.overloads import Declarations
from tilekit.simt.positions import grid
from tilekit.simt.signatures import Declared, DeclaredSignature, DeclaredTuple, parse_signatures
from tilekit.simt.whole.base import BLOCK, ArrayFunction, Call, kernel_options
from tilekit.simt.whole.operands import (
    NUMBERS,
    Axes,
    DTypes,
    Operand,
    apart_from,
    as_operand,
    as_output,
    broadcast_shape,
    choose_dtypes,
    dtype_of,
    merge_axes,
)
from tilekit.simt.whole.reduce import Reduce
from tilekit.usage_errors import UsageTypeError, UsageValueError

_MOST_PLANS = 256


class _Plan(NamedTuple):
    """All that a call works out from the dtypes, shapes and strides of its operands."""

    shape: Shape
    dtypes: DTypes  # Of the inputs.
    result: np.dtype
    axes: list[Axes]  # How the kernel sees each input, and then the output.
    kernel: ThreadKernel
    blocks: int


class UFunc(ArrayFunction):
    """A function that is applied to each element of arrays, which broadcast as in NumPy."""

    __slots__ = ("_kernels", "_plans", "_reductions")

    def __init__(self, function: Any, declared: Declarations, options: dict[str, Any]):
        super().__init__(function, declared, options)
        for parameters, result in declared:
            for type in (*parameters.items, *filter(None, [result])):
                if not isinstance(type, Declared) or type.ndim is not None:
                    hint = "guvectorize takes arrays"
                    raise UsageTypeError(f"a ufunc maps numbers to a number, not {type}", hint=hint)
        self._plans: dict[Hashable, _Plan] = {}
        self._kernels: dict[tuple[DeclaredSignature, int], ThreadKernel] = {}
        self._reductions = Reduce(DeviceFunction(self._function, declared))

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return self._function.__code__.co_argcount

    def __call__(self, *args: Any, out: Any = None, stream: Any = None) -> Any:
        """The result is a device array if any operand is one, and otherwise on the host."""
        if active_trace.get() is not None:
            return DeviceFunction(self._function, self._declared).inline(*args)
        if out is None and len(args) == self.nin + 1:
            args, out = args[:-1], args[-1]
        inputs = list(map(as_operand, args))
        output = None if out is None else as_output(out)
        call = Call([*inputs, output], stream)
        key = *map(_summary, inputs), _summary(output)
        plan = self._plans.get(key) or self._make_plan(key, inputs, output)
        if isinstance(output, DeviceNDArray):
            target = output
        else:
            target = call.allocate(plan.shape, plan.result)
        if plan.blocks:
            arguments = [
                _argument(*each, target, call) for each in zip(inputs, plan.dtypes, plan.axes)
            ]
            launch = plan.kernel[plan.blocks, BLOCK, call.stream]
            launch(_seen_as(target, plan.axes[-1]), tuple(arguments))
        return call.result(target, output)

    def reduce(self, arg: Any, stream: Any = None) -> Any:
        """Combine the elements of a vector, in any order. The function must take two numbers."""
        if self.nin != 2:
            raise UsageTypeError(f"only a ufunc of two numbers can reduce, unlike {self.__name__}")
        return self._reductions(arg, init=None, stream=stream)

    def _make_plan(self, key: Hashable, inputs: Sequence[Operand], output: Operand) -> _Plan:
        if len(inputs) != self.nin:
            raise UsageTypeError(f"{self.__name__} takes {self.nin} inputs, not {len(inputs)}")
        signature = self._signature_for(inputs)
        dtypes, result = _dtypes_of(signature.parameters.items), _dtypes_of([signature.result])[0]
        shape = broadcast_shape([np.shape(each) for each in (*inputs, output)])
        if output is not None and output.shape != shape:
            raise UsageValueError(f"the output has the shape {output.shape}, and needs {shape}")
        if output is not None and not np.can_cast(result, output.dtype, "same_kind"):
            raise UsageTypeError(f"an output of {output.dtype} cannot hold a {result}")
        axes = merge_axes(
            shape, [*(_axes_of(x, np.shape(x)) for x in inputs), _axes_of(output, shape)]
        )
        *outer, last = axes[-1].shape
        is_dense = all(each.strides[-1] == 1 for each in axes)
        lanes = lanes_for(math.prod(shape), [*dtypes, result]) if is_dense else 1
        lanes = lanes if last >= 8 * lanes else 1
        threads = math.prod(outer) * -(-last // lanes) if math.prod(shape) else 0
        if (signature, lanes) not in self._kernels:
            body = _elementwise(DeviceFunction(self._function, (signature,)), lanes)
            self._kernels[signature, lanes] = self._kernel(body)
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        kernel, blocks = self._kernels[signature, lanes], -(-threads // BLOCK)
        return self._plans.setdefault(key, _Plan(shape, dtypes, result, axes, kernel, blocks))

    def _signature_for(self, inputs: Sequence[Operand]) -> DeclaredSignature:
        """The declared signature that fits best, or else one with the inputs' own dtypes."""
        if self._declared:
            candidates = [_dtypes_of(each.parameters.items) for each in self._declared]
            signature = self._declared[choose_dtypes(self.__name__, candidates, inputs, "safe")]
        else:
            items = tuple(Declared(element_dtype(dtype_of(each))) for each in inputs)
            signature = DeclaredSignature(DeclaredTuple(items), None)
        if signature.result is not None:
            return signature
        if (result := result_dtype(self._function, signature.parameters)) is None:
            raise UsageTypeError(f"{self.__name__} must return a number")
        return signature._replace(result=Declared(result))


def vectorize(ftylist_or_function: Any = (), **options: Any) -> Any:
    """Make a `UFunc` of a function of numbers, as in `@vectorize(["float32(float32, int32)"])`.

    Without signatures, it compiles for the dtypes of each call. The options are those of `jit`.
    """
    given, checked = ftylist_or_function, kernel_options(options)
    if callable(given) and not hasattr(given, "return_type"):
        return UFunc(given, (), checked)
    declared = parse_signatures(list(given) if isinstance(given, tuple) else given)
    return lambda function: UFunc(function, declared, checked)


def _dtypes_of(types: Sequence[Any]) -> DTypes:
    return tuple(numpy_dtype(type.dtype) for type in types)


def _summary(operand: Operand) -> object:
    if isinstance(operand, DeviceNDArray):
        return operand.dtype, operand.shape, operand.element_strides
    return (
        (operand.dtype, operand.shape, type(operand))
        if hasattr(operand, "dtype")
        else type(operand)
    )


def _axes_of(operand: Operand, shape: Shape) -> Axes:
    """Whatever is not yet on the device will be row-major there."""
    is_resident = isinstance(operand, DeviceNDArray)
    return Axes(shape, operand.element_strides if is_resident else dense_strides(shape, "C"))


def _seen_as(array: DeviceNDArray, axes: Axes) -> DeviceNDArray:
    return array if (array.shape, array.element_strides) == axes else array.restrided(*axes)


def _argument(operand: Operand, dtype: np.dtype, axes: Axes, target: Any, call: Call) -> Any:
    if isinstance(operand, NUMBERS):
        return np.array(operand, dtype)[()]
    if isinstance(operand, np.ndarray):
        return _seen_as(call.upload(operand, dtype), axes)
    return _seen_as(apart_from(operand, target, call.stream, elementwise=True), axes)


def _elementwise(function: Any, lanes: int) -> Callable[..., None]:
    """A kernel in which each thread computes `lanes` neighbours along the last axis."""
    offsets = tuple(range(lanes))

    def kernel(out: Any, inputs: Any) -> None:
        *outer, length = out.shape
        groups = (length + lanes - 1) // lanes
        if (position := grid(1)) >= math.prod([*outer, groups]):
            return
        *row, group = unravel(position, (*outer, groups))
        first = group * lanes
        if first + lanes <= length:
            # With every read before any write, LLVM joins the accesses even if `out` is an input.
            indices = [(*row, first + lane) for lane in offsets]
            operands = [_elements(inputs, index) for index in indices]
            results = [function(*each) for each in operands]
            for index, result in zip(indices, results):
                out[index] = result
        elif lanes > 1:
            for column in range(first, length):
                out[*row, column] = function(*_elements(inputs, (*row, column)))

    return kernel


@device_only
def _elements(inputs: Sequence[Any], index: tuple[Any, ...]) -> list[Any]:
    return [x[broadcast_index(index, x.shape)] if isinstance(x, Array) else x for x in inputs]
