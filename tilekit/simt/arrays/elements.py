"""Reads and writes one element of an array, whatever its dtype and alignment.

A compound element is accessed part by part. LLVM joins the parts into wide accesses, as far as
the array's address and strides allow.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.control import For, Yield
from tilekit.ir.ops.thread_memory import ReadElement, WriteElement
from tilekit.ir.types import DTYPES, DType, TileType, int64
from tilekit.language.operands import converted, literal, reinterpreted
from tilekit.signature.dtypes import unsigned_like
from tilekit.signature.elements import RowDType
from tilekit.simt.arrays.array import Array
from tilekit.simt.numbers.compounds import Compound, convert, from_parts
from tilekit.simt.numbers.scalars import Scalar

Indices = tuple[Value, ...]


def read_value(array: Array, indices: Indices) -> Scalar | Compound:
    dtype = array.dtype
    if isinstance(dtype, RowDType):
        parts = (_read_part(array, indices, dtype.part, n) for n in range(dtype.count))
        return from_parts(dtype, parts)
    return Scalar(_read_part(array, indices, dtype, 0))


def write_value(array: Array, indices: Indices, value: object) -> None:
    element = convert(value, array.dtype, f"an element of `{array.name}`")
    for position, part in enumerate(element.flatten()):
        pieces = _split(part, _piece_dtype(array, part.dtype))
        for number, piece in enumerate(pieces, position * len(pieces)):
            current().add(WriteElement(*_place(array, indices, piece.dtype, number), piece))


def for_each(
    extents: Sequence[Value], action: Callable[[Indices], None], outer: Indices = ()
) -> None:
    """Emit loops that apply `action` to all indices within `extents`."""
    if not extents:
        action(outer)
        return
    trace = current()
    with trace.region(TileType(int64)) as body:
        for_each(extents[1:], action, (*outer, body.arguments[0]))
        trace.add(Yield())
    trace.add(For(literal(0, int64), extents[0], literal(1, int64), (), body))


def _read_part(array: Array, indices: Indices, dtype: DType, position: int) -> Value:
    trace, piece = current(), _piece_dtype(array, dtype)
    count = dtype.itemsize // piece.itemsize
    pieces = [
        trace.emit(ReadElement(*_place(array, indices, piece, position * count + number), piece))
        for number in range(count)
    ]
    if count == 1:
        return pieces[0]
    shifted = (
        trace.binary("shl", converted(bits, unsigned_like(dtype)), number * piece.bitwidth)
        for number, bits in enumerate(pieces)
    )
    return reinterpreted(functools.reduce(functools.partial(trace.binary, "or"), shifted), dtype)


def _split(part: Value, piece: DType) -> list[Value]:
    if piece is part.dtype:
        return [part]
    bits = reinterpreted(part, unsigned_like(part.dtype))
    shifts = range(0, part.dtype.bitwidth, piece.bitwidth)
    return [converted(current().binary("shr", bits, shift), piece) for shift in shifts]


def _piece_dtype(array: Array, part: DType) -> DType:
    """A GPU faults on a misaligned access, so a field of packed records goes in smaller pieces."""
    return part if array.alignment >= part.itemsize else DTYPES[f"uint{8 * array.alignment}"]


def _place(
    array: Array, indices: Indices, piece: DType, number: int
) -> tuple[Value, Indices, Indices]:
    """The operands of an `ElementAccess` to the element's piece of this `number`."""
    if piece is array.dtype:
        return array.base, indices, array.element_strides
    factor = array.unit // piece.itemsize
    strides = (current().binary("mul", stride, factor) for stride in array.element_strides)
    return array.base, (*indices, literal(number, int64)), (*strides, literal(1, int64))
