"""`guvectorize`, which makes a generalized ufunc of a function of sub-arrays."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import active_trace
from tilekit.simt.broadcasting import broadcast_index, unravel
from tilekit.simt.host.layouts import Shape
from tilekit.simt.host.ndarray import DeviceNDArray
from tilekit.simt.kernels import DeviceFunction
from tilekit.simt.numbers.scalars import numpy_dtype
from tilekit.simt.overloads import Declarations
from tilekit.simt.positions import grid
from tilekit.simt.signatures import DeclaredSignature, parse_signatures
from tilekit.simt.whole.base import ArrayFunction, Call, kernel_options
from tilekit.simt.whole.operands import (
    Axes,
    DTypes,
    Operand,
    apart_from,
    as_operand,
    as_output,
    broadcast_shape,
    choose_dtypes,
    merge_axes,
)
from tilekit.usage_errors import UsageTypeError, UsageValueError

Core = tuple[str, ...]  # The names of an operand's last axes, which the function sees whole.

_BLOCK = 128  # Small, since each thread has much to do and there may be few of them.
_CORES = r"\((\w+(,\w+)*,?)?\)(,\((\w+(,\w+)*,?)?\))*"


class GUFunc(ArrayFunction):
    """A function that is applied to the last axes of arrays, while the others broadcast."""

    __slots__ = ("_cores", "_dtypes", "_kernels", "nin", "signature")

    def __init__(self, function: Any, declared: Declarations, options: dict[str, Any], layout: str):
        super().__init__(function, declared, options)
        inputs, outputs = _parse_layout(layout)
        self.signature, self.nin, self._cores = layout, len(inputs), inputs + outputs
        self._dtypes = [self._checked_dtypes(each) for each in declared]
        self._kernels = [self._kernel(_looping(self._function, each)) for each in declared]

    def _essentials(self) -> tuple[Any, ...]:
        return *super()._essentials(), self.signature

    @property
    def nout(self) -> int:
        """The number of outputs."""
        return len(self._cores) - self.nin

    def __call__(self, *args: Any, out: Any = None, stream: Any = None) -> Any:
        """Outputs may follow the inputs. They stay on the device if any operand is there."""
        if active_trace.get() is not None:
            hint = "call the undecorated function"
            raise TileTypeError(f"a kernel cannot call the gufunc {self.__name__}", hint=hint)
        inputs, outputs = self._split(args, out)
        call = Call([*inputs, *outputs], stream)
        candidates = [dtypes[: self.nin] for dtypes in self._dtypes]
        chosen = choose_dtypes(self.__name__, candidates, inputs, "same_kind")
        loop, shapes = self._shapes(inputs, outputs)
        arrays = [
            _on_device(*each, call) for each in zip(inputs + outputs, shapes, self._dtypes[chosen])
        ]
        targets = arrays[self.nin :]
        for target, dtype in zip(targets, self._dtypes[chosen][self.nin :]):
            if target.dtype != dtype:
                raise UsageTypeError(f"an output must be an array of {dtype}, not {target.dtype}")
            arrays[: self.nin] = [
                apart_from(x, target, call.stream, elementwise=False) for x in arrays[: self.nin]
            ]
        if count := math.prod(loop):
            views = self._merged(loop, arrays, self._declared[chosen])
            self._kernels[chosen][-(-count // _BLOCK), _BLOCK, call.stream](views)
        results = tuple(map(call.result, targets, outputs))
        return results[0] if len(results) == 1 else results

    def _checked_dtypes(self, signature: DeclaredSignature) -> DTypes:
        types: Any = signature.parameters.items
        if signature.result is not None:
            raise UsageTypeError(
                f"a gufunc writes to its outputs, and returns no {signature.result}"
            )
        if len(types) != len(self._cores):
            raise UsageTypeError(f"{signature.parameters} does not fit {self.signature}")
        for position, (type, core) in enumerate(zip(types, self._cores)):
            # An operand without core axes can be a vector of one element, and an input a number.
            ranks = [len(core)] if core else [0, 1, None] if position < self.nin else [0, 1]
            if getattr(type, "ndim", -1) not in ranks:
                raise UsageTypeError(f"{type} does not fit ({','.join(core)}) in {self.signature}")
        return tuple(numpy_dtype(type.dtype) for type in types)

    def _split(self, args: Sequence[Any], out: Any) -> tuple[list[Operand], list[Operand]]:
        """The inputs and the outputs, with None for each output that is to be made."""
        if len(args) not in (self.nin, len(self._cores)):
            counts = f"{self.nin} inputs, which {self.nout} outputs may follow"
            raise UsageTypeError(f"{self.__name__} takes {counts}, not {len(args)} arguments")
        outputs = args[self.nin :]
        if out is not None:
            if outputs:
                raise UsageValueError("the outputs are given both by position and as `out`")
            outputs = out if isinstance(out, tuple) else (out,)
        if outputs and len(outputs) != self.nout:
            raise UsageValueError(f"{self.__name__} has {self.nout} outputs, not {len(outputs)}")
        inputs = list(map(as_operand, args[: self.nin]))
        return inputs, list(map(as_output, outputs)) or [None] * self.nout

    def _shapes(self, inputs: list[Operand], outputs: list[Operand]) -> tuple[Shape, list[Shape]]:
        """The shape that the threads loop over, and the shape of each operand."""
        extents: dict[str, int] = {}
        loops = []
        for operand, core in zip(inputs + outputs, self._cores):
            if operand is None:
                continue
            split = len(shape := np.shape(operand)) - len(core)
            if split < 0 or any(extents.setdefault(k, n) != n for k, n in zip(core, shape[split:])):
                shapes = ", ".join(str(np.shape(x)) for x in inputs + outputs if x is not None)
                raise UsageValueError(f"the shapes {shapes} do not fit {self.signature}")
            loops.append(shape[:split])
        loop, of_outputs = broadcast_shape(loops), []
        for output, core in zip(outputs, self._cores[self.nin :]):
            if unknown := set(core) - set(extents):
                raise UsageValueError(f"no operand tells the extent `{min(unknown)}` of an output")
            of_outputs.append(needed := (*loop, *map(extents.__getitem__, core)))
            if output is not None and output.size != math.prod(needed):
                raise UsageValueError(f"an output has the shape {output.shape}, and needs {needed}")
        return loop, [*map(np.shape, inputs), *of_outputs]

    def _merged(self, loop: Shape, arrays: list[Any], signature: Any) -> tuple[Any, ...]:
        """Views with the same loop axes, and then those that the function sees."""
        splits = [array.ndim - len(core) for array, core in zip(arrays, self._cores)]
        outer = [Axes(x.shape[:n], x.element_strides[:n]) for x, n in zip(arrays, splits)]
        views = []
        for array, split, axes, type in zip(
            arrays, splits, merge_axes(loop, outer), signature.parameters.items
        ):
            unit = (1,) * (type.ndim == 1 and split == array.ndim)
            shape = *axes.shape, *array.shape[split:], *unit
            views.append(
                array.restrided(shape, (*axes.strides, *array.element_strides[split:], *unit))
            )
        return tuple(views)


def guvectorize(ftylist: Any, signature: str, **options: Any) -> Callable[[Any], GUFunc]:
    """Make a `GUFunc`, as in `@guvectorize(["void(f4[:], f4[:])"], "(n)->()")`.

    One thread makes each call of the function, which writes to its last parameters.
    """
    checked = kernel_options(options)
    declared = parse_signatures(list(ftylist) if isinstance(ftylist, tuple) else ftylist)
    return lambda function: GUFunc(function, declared, checked, signature)


def _parse_layout(layout: str) -> tuple[list[Core], list[Core]]:
    text = "".join(str(layout).split())
    if not re.fullmatch(f"{_CORES}->{_CORES}", text):
        hint = 'write it as in "(m,n),(n)->(m)"'
        raise UsageValueError(f"{layout!r} is not the layout of a gufunc", hint=hint)
    inputs, outputs = (
        [tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", side)]
        for side in text.split("->")
    )
    return inputs, outputs


def _on_device(operand: Operand, shape: Shape, dtype: np.dtype, call: Call) -> DeviceNDArray:
    if operand is None:
        return call.allocate(shape, dtype)
    if not isinstance(operand, DeviceNDArray):
        return call.upload(np.asarray(operand), dtype)
    return operand


def _looping(function: Any, signature: DeclaredSignature) -> Callable[..., None]:
    """A kernel in which each thread calls `function` once."""
    apply, last = DeviceFunction(function, (signature,)), signature.parameters.items[-1]
    core_rank: Any = getattr(last, "ndim", 0)

    def kernel(arrays: Any) -> None:
        rank = arrays[-1].ndim - core_rank
        loop = arrays[-1].shape[:rank]
        if (position := grid(1)) < math.prod(loop):
            index = unravel(position, loop)
            apply(*[x[broadcast_index(index, x.shape[:rank])] for x in arrays])

    return kernel
