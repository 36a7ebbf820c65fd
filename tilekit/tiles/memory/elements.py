"""Addresses single elements of an array, for gathers, scatters and atomics."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.modes import BinaryFunction
from tilekit.ir.ops.arithmetic import Select, constant_of
from tilekit.ir.ops.memory import Gather, Scatter
from tilekit.ir.types import DType, Shape, int64
from tilekit.language.arguments import constant_bool, describe
from tilekit.language.broadcasting import along_axis, broadcast, broadcast_together, positions
from tilekit.language.operands import assigned, converted, literal, one_for_each_axis, typed
from tilekit.language.printing.checks import check_in_bounds
from tilekit.language.promotion import fits
from tilekit.tiles.memory.array import Array, checked_array


class Elements(NamedTuple):
    """The elements at `base[offsets]` where `mask` holds, or all of them if it is None."""

    base: Value
    dtype: DType
    offsets: Value
    mask: Value | None = None
    raw: bool = False

    def where(self, mask: object) -> Elements:
        """Those of the elements that a user's mask also selects."""
        if mask is None:
            return self
        chosen = checked_mask(mask, self.offsets.shape)
        return self._replace(mask=chosen if self.mask is None else _join("and", self.mask, chosen))

    def one_each(self, values: object, name: str) -> Value:
        """A value of the memory's dtype for each element."""
        return broadcast(assigned(values, self.dtype, name), self.offsets.shape, name)

    def read(self, padding_value: object) -> Value:
        fill = self.one_each(padding_value, "`padding_value`")
        return current().emit(Gather(self.base, self.offsets, self.mask, fill, raw=self.raw))

    def write(self, values: object) -> None:
        stored = self.one_each(values, "the stored value")
        current().add(Scatter(self.base, self.offsets, self.mask, stored, raw=self.raw))


def _join(function: BinaryFunction, x: Value, y: Value) -> Value:
    return current().binary(function, *broadcast_together(x, y))


def checked_mask(mask: object, shape: Shape) -> Value:
    chosen = typed(mask, "`mask`")
    if not chosen.dtype.is_bool:
        raise TileTypeError(f"`mask` must hold bools, not {chosen.dtype}")
    return broadcast(chosen, shape, "`mask`")


def integers(x: object, name: str) -> Value:
    value = typed(x, name)
    if not value.dtype.is_integer:
        raise TileTypeError(f"{name} must hold integers, unlike {describe(x)}")
    return value


def _offsets(index: Value, stride: Value) -> Value:
    wide = converted(index, int64)
    return wide if constant_of(stride) == 1 else _join("mul", wide, converted(stride, int64))


def is_index_of(index: Value, extent: Value) -> Value:
    """Whether `0 <= index < extent`."""
    trace = current()
    narrow = all(fits(bound, extent.dtype) for bound in index.dtype.bounds)
    dtype = extent.dtype if narrow else int64
    index, extent = broadcast_together(converted(index, dtype), converted(extent, dtype))
    return trace.binary("and", trace.compare("ge", index, 0), trace.compare("lt", index, extent))


def in_bounds(array: Array, indices: Sequence[Value]) -> Value:
    """Whether each element that `indices` name lies inside an array of one axis or more."""
    return reduce(partial(_join, "and"), map(is_index_of, indices, array.extents))


def elements_at(array: Array, indices: Sequence[Value], *, checked: bool = True) -> Elements:
    """The elements that one tile of indices for each axis names. The tiles broadcast together."""
    if not indices:
        return Elements(array.base, array.dtype, literal(0, int64))
    offsets = reduce(partial(_join, "add"), map(_offsets, indices, array.element_strides))
    mask = in_bounds(array, indices) if checked else None
    return Elements(array.base, array.dtype, offsets, mask)


def indexed(array: object, indices: object, check_bounds: object, mask: object = None) -> Elements:
    """The elements that the arguments of a gather, a scatter or an atomic name."""
    source = checked_array(array)
    items = one_for_each_axis(indices, source.ndim, "`indices`")
    values = [integers(item, "each index") for item in items]
    checked = constant_bool(check_bounds, "`check_bounds`")
    elements = elements_at(source, values, checked=checked).where(mask)
    if not checked:
        watch_bounds(source, values, elements.mask)
    return elements


def watch_bounds(array: Array, indices: Sequence[Value], mask: Value | None = None) -> None:
    """In a debug build, report an unchecked access that leaves the array."""
    if current().kernel.options.debug and indices:
        allowed = or_masked(in_bounds(array, indices), mask)
        check_in_bounds(array, [broadcast(index, allowed.shape) for index in indices], allowed)


def or_masked(allowed: Value, mask: Value | None) -> Value:
    """`allowed`, or true for an element that `mask` leaves out, since it is never accessed."""
    return allowed if mask is None else _join("or", allowed, current().compare("eq", mask, False))


def coordinate(position: Value, step: int, dtype: DType) -> Value:
    """`position * step` as `dtype`, or the least value of `dtype` if the product does not fit.

    A product that wrapped round could land inside an array. The least value is outside every one.
    """
    trace, (least, greatest) = current(), dtype.bounds
    wide = converted(position, dtype) if position.dtype.bitwidth < dtype.bitwidth else position
    product = trace.binary("mul", converted(wide, dtype), step)
    if step == 1 and wide.dtype is dtype:
        return product
    is_above = trace.compare("ge", wide, -(-least // step))
    fits = trace.binary("and", is_above, trace.compare("le", wide, greatest // step))
    return trace.emit(Select(fits, product, literal(least, dtype)))


def run_from(start: Value, length: int, axis: int, rank: int) -> Value:
    """The indices `start`, `start + 1`, ... along one of `rank` axes."""
    steps = converted(positions((length,), 0), start.dtype)
    return along_axis(_join("add", start, steps), axis, rank)
