"""Conversions between dtypes, by value and by bits."""

from __future__ import annotations

from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Cast
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, reinterpreted
from tilekit.triton.language import dtypes
from tilekit.triton.language.dtypes import checked_dtype, pointer_type
from tilekit.triton.language.small_floats import BiasedFloat8
from tilekit.triton.language.tensors import Pointer, tensor, to_tensor


@method_of(tensor, "to")
@method_of(tensor)
@builtin
def cast(
    input: Any,
    dtype: dtypes.dtype,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
) -> tensor:
    """Convert each element to `dtype`, or with `bitcast` read its bits as one.

    A float that narrows is rounded to nearest even, "rtne", or toward zero, "rtz".
    """
    source, target = to_tensor(input), checked_dtype(dtype).scalar
    if source.dtype == target:
        return source
    if isinstance(target, pointer_type):
        return _to_pointer(source, target)
    if isinstance(source, Pointer):
        if target not in (dtypes.int64, dtypes.uint64, dtypes.int1):
            raise TileTypeError(f"a pointer converts to a 64-bit integer or int1, not to {target}")
    elif bitcast:
        if source.dtype.primitive_bitwidth != target.primitive_bitwidth:
            raise TileTypeError(f"{source.dtype} and {target} differ in their numbers of bits")
        return loaded_as(reinterpreted(source.flatten()[0], target.ir), target)
    if target == dtypes.float8e4b15:
        return BiasedFloat8.rounded(source.value)
    if fp_downcast_rounding is None:
        return tensor(converted(source.value, target.ir))
    return tensor(_narrowed(source.value, target, fp_downcast_rounding))


def _narrowed(x: Value, target: dtypes.dtype, rounding: str) -> Value:
    if rounding not in ("rtne", "rtz"):
        raise TileValueError(f"`fp_downcast_rounding` is 'rtne' or 'rtz', not {rounding!r}")
    if not (x.dtype.is_float and target.is_floating() and target.itemsize < x.dtype.itemsize):
        raise TileTypeError("`fp_downcast_rounding` applies only where a float becomes narrower")
    return current().emit(Cast(x, target.ir, "rz" if rounding == "rtz" else None))


def _to_pointer(source: tensor, target: pointer_type) -> Pointer:
    if not isinstance(source, Pointer):
        if not source.dtype.is_int():
            raise TileTypeError(f"{source.dtype} does not convert to a pointer")
        return Pointer.at(source.value, target)
    offsets, old, new = source.offsets, source.element.itemsize, target.element_ty.ir.itemsize
    if offsets is not None and (old < new or source.in_bytes):
        return Pointer(source.base, source.distances(), target, source.name, source.bounds, True)
    if offsets is not None and old > new:
        offsets = current().binary("mul", offsets, old // new)
    return Pointer(source.base, offsets, target, source.name, source.bounds)


def stored_as(x: object, element: dtypes.dtype) -> Value:
    """The IR value that memory of `element`s holds for `x`."""
    data = cast(x, element)
    return data.bits if isinstance(data, BiasedFloat8) else converted(data.value, element.ir)


def loaded_as(value: Value, element: dtypes.dtype) -> tensor:
    """The reverse of `stored_as`."""
    if element == dtypes.float8e4b15:
        return BiasedFloat8(value)
    return Pointer.at(value, element) if isinstance(element, pointer_type) else tensor(value)
