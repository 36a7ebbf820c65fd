"""The operands of a ufunc: which signature they choose, and how their axes line up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.runtime.arguments.array_view import overlapping_runs
from tilekit.runtime.arguments.masks import unmasked_array
from tilekit.simt.host.layouts import Shape, view_of
from tilekit.simt.host.ndarray import DeviceNDArray, as_cuda_array, is_cuda_array
from tilekit.usage_errors import UsageTypeError, UsageValueError

Operand = Any  # A `DeviceNDArray`, a NumPy array, or a NumPy or Python number.
DTypes = tuple[np.dtype, ...]

NUMBERS = (int, float, complex, np.generic)
_CASTINGS: Any = ("equiv", "safe", "same_kind", "unsafe")


class Axes(NamedTuple):
    """An array's extents, and its strides in elements."""

    shape: Shape
    strides: tuple[int, ...]


def as_operand(value: Any) -> Operand:
    if isinstance(value, (DeviceNDArray, *NUMBERS)):
        return value
    return as_cuda_array(value) if is_cuda_array(value) else unmasked_array(value)


def as_output(value: Any) -> Operand:
    if isinstance(value, tuple) and len(value) == 1:
        [value] = value
    if not isinstance(value, np.ndarray) and not is_cuda_array(value):
        raise UsageTypeError(f"an output must be an array, not {type(value).__name__}")
    return as_operand(value)


def dtype_of(operand: Operand) -> np.dtype:
    return operand.dtype if hasattr(operand, "dtype") else np.asarray(operand).dtype


def choose_dtypes(
    name: str, candidates: Sequence[DTypes], operands: Sequence[Operand], host_casting: str
) -> int:
    """The position of the first candidate that needs the mildest conversions.

    Arrays count before numbers. A device array must convert safely, and a host array as
    `host_casting` allows.
    """

    limits = [_casting_for(operand, host_casting) for operand in operands]

    def costs(wanted: DTypes) -> tuple[int, ...] | None:
        of_arrays, of_numbers = [0], [0]
        for operand, dtype, limit in zip(operands, wanted, limits):
            if not np.can_cast(given := dtype_of(operand), dtype, limit):
                return None
            cost = [np.can_cast(given, dtype, casting) for casting in _CASTINGS].index(True)
            (of_numbers if isinstance(operand, NUMBERS) else of_arrays).append(cost)
        return sum(of_arrays), sum(of_numbers)

    ranked = [(cost, n) for n, each in enumerate(candidates) if (cost := costs(each)) is not None]
    if not ranked:
        declared = " or ".join(map(_listed, candidates))
        given = _listed([dtype_of(operand) for operand in operands])
        raise UsageTypeError(f"{name} is declared to take {declared}, not {given}")
    return min(ranked)[1]


def _casting_for(operand: Operand, host_casting: str) -> Any:
    if isinstance(operand, NUMBERS):
        return "unsafe"
    return host_casting if isinstance(operand, np.ndarray) else "safe"


def _listed(dtypes: Sequence[np.dtype]) -> str:
    return f"({', '.join(map(str, dtypes))})"


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        message = f"the shapes {', '.join(map(str, shapes))} do not broadcast together"
        raise UsageValueError(message) from None


def merge_axes(shape: Shape, arrays: Sequence[Axes]) -> list[Axes]:
    """Give arrays that broadcast to `shape` the same, fewest axes, and at least one.

    The axes take the order in which the last array, an output, lies in memory. Neighbours merge
    where each array steps through them as through one. An axis along which an array is broadcast
    gets the extent 1.
    """
    padded = [
        (0,) * (len(shape) - len(each.shape))
        + tuple(0 if extent == 1 else stride for extent, stride in zip(*each))
        for each in arrays
    ]
    merged: list[tuple[int, Sequence[int]]] = []  # Each axis's extent, and every array's stride.
    for extent, strides in sorted(zip(shape, zip(*padded)), key=lambda axis: -abs(axis[1][-1])):
        if merged and all(outer == extent * inner for outer, inner in zip(merged[-1][1], strides)):
            merged[-1] = merged[-1][0] * extent, strides
        elif extent != 1:
            merged.append((extent, strides))
    merged = merged or [(1, [0] * len(arrays))]
    return [
        Axes(*zip(*((extent, strides[n]) if strides[n] else (1, 1) for extent, strides in merged)))
        for n in range(len(arrays))
    ]


def apart_from(
    array: DeviceNDArray, output: DeviceNDArray, stream: Any, *, elementwise: bool
) -> DeviceNDArray:
    """`array`, or a copy of it if a write to `output` could change what is yet to be read.

    An `elementwise` function reads each element before it writes the same one.
    """
    if array.owns_memory and output.owns_memory and (elementwise or array is not output):
        return array
    places = [(each.pointer, each.shape, each.strides) for each in (array, output)]
    is_in_place = elementwise and places[0] == places[1]
    if is_in_place or len(overlapping_runs([view_of(array), view_of(output)])) == 2:
        return array
    copy = array.allocate_beside(array.shape, array.dtype, stream)
    copy.copy_to_device(array, stream)
    return copy
