"""The facts about an array that a kernel is specialized on. They decide vector widths and TMA."""

from __future__ import annotations

import functools
import math

from tilekit.ir.types import DType, Shape
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.signature.annotations import ArrayAnnotation
from tilekit.signature.types import ArrayType, AxisFacts
from tilekit.usage_errors import UsageOverflowError, UsageTypeError, UsageValueError

ROUND_NUMBER = 16  # Extents and integer arguments are checked for being multiples of this.


@functools.lru_cache(maxsize=4096)
def array_type(
    dtype: DType,
    shape: Shape,
    strides: tuple[int, ...],
    misalignment: int,
    annotation: ArrayAnnotation,
    specialize: bool,
) -> ArrayType:
    """The type of an array whose address is `misalignment` past a multiple of `VECTOR_BYTES`."""
    if misalignment % dtype.alignment:
        message = f"its address is not a multiple of {dtype.alignment}, as {dtype} needs"
        raise UsageValueError(message, hint="make a contiguous copy")
    least, greatest = annotation.index_dtype.bounds
    if not all(least <= number <= greatest for number in (*shape, *strides)):
        message = f"its shape {shape} and strides {strides} do not fit {annotation.index_dtype}"
        raise UsageOverflowError(message, hint="annotate the parameter with IndexedWithInt64")
    if specialize:
        lanes = VECTOR_BYTES // math.gcd(VECTOR_BYTES, dtype.itemsize)
        alignment = math.gcd(VECTOR_BYTES, misalignment, dtype.itemsize if misalignment else 0)
        extent_facts = [_extent_facts(extent, lanes) for extent in shape]
        stride_facts = [_stride_facts(stride, lanes) for stride in strides]
    else:
        alignment = dtype.alignment
        extent_facts, stride_facts = [AxisFacts(minimum=0)] * len(shape), [AxisFacts()] * len(shape)
    for axis in _static_axes(annotation, "static_shape_dims", len(shape)):
        extent_facts[axis] = AxisFacts(constant=shape[axis])
    for axis in _static_axes(annotation, "static_stride_dims", len(shape)):
        stride_facts[axis] = AxisFacts(constant=strides[axis])
    index_dtype = annotation.index_dtype
    return ArrayType(dtype, index_dtype, alignment, tuple(extent_facts), tuple(stride_facts))


def _extent_facts(extent: int, lanes: int) -> AxisFacts:
    if extent == 1:
        return AxisFacts(constant=1)
    divisor = next(n for n in (ROUND_NUMBER, lanes, 1) if extent % n == 0)
    return AxisFacts(divisor=divisor, minimum=min(extent, 1))


def _stride_facts(stride: int, lanes: int) -> AxisFacts:
    if stride == 1:
        return AxisFacts(constant=1)
    return AxisFacts(divisor=1 if stride % lanes else lanes, minimum=1 if stride > 0 else None)


def _static_axes(annotation: ArrayAnnotation, field: str, rank: int) -> list[int]:
    given = getattr(annotation, field)
    axes = [axis % rank for axis in given if -rank <= axis < rank]
    if len(set(axes)) != len(given):
        raise UsageValueError(f"{field}={given} must name distinct axes of an array of rank {rank}")
    return axes


def common_type(first: ArrayType, second: ArrayType, annotation: ArrayAnnotation) -> ArrayType:
    """The facts that hold for both of two arrays in a list."""
    if first.dtype != second.dtype:
        raise UsageTypeError(f"the list mixes arrays of {first.dtype} and {second.dtype}")
    rank = len(first.extents)
    if rank != len(second.extents):
        raise UsageTypeError(f"the list mixes arrays of ranks {rank} and {len(second.extents)}")
    common = first._replace(
        alignment=min(first.alignment, second.alignment),
        extents=tuple(map(_common_facts, first.extents, second.extents)),
        strides=tuple(map(_common_facts, first.strides, second.strides)),
    )
    for field, axes in (
        ("static_shape_dims", common.extents),
        ("static_stride_dims", common.strides),
    ):
        for axis in _static_axes(annotation, field, rank):
            if axes[axis].constant is None:
                raise UsageValueError(
                    f"the list's arrays differ on axis {axis}, which is in {field}"
                )
    return common


def _common_facts(first: AxisFacts, second: AxisFacts) -> AxisFacts:
    if first == second:
        return first
    first, second = as_bounds(first), as_bounds(second)
    divisor = math.gcd(first.divisor, second.divisor)
    if first.minimum is None or second.minimum is None:
        return AxisFacts(divisor=divisor)
    return AxisFacts(divisor=divisor, minimum=min(first.minimum, second.minimum))


def as_bounds(known: AxisFacts) -> AxisFacts:
    """`known`, with a constant restated as a divisor and a minimum."""
    if known.constant is None:
        return known
    return AxisFacts(divisor=known.constant, minimum=known.constant)
