"""Sorts, lookups, and other ways to put elements in a new order."""

from __future__ import annotations

import math
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin
from tilekit.ir.core import Value
from tilekit.language.arguments import checked_axis, checked_shape, constant_int
from tilekit.language.broadcasting import reshaped
from tilekit.language.methods import method_of
from tilekit.language.operands import reinterpreted
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import unsigned_like
from tilekit.tiles.compute import lookups, sorting
from tilekit.triton.language import arithmetic
from tilekit.triton.language.casts import cast
from tilekit.triton.language.tensors import numbers_of, tensor, to_tensor


def _axis(dim: object, x: tensor) -> int:
    return checked_axis(-1 if dim is None else dim, x.ndim)


def _first_sorted(x: object, dim: object, descending: object, count: int | None) -> tensor:
    source = to_tensor(x)
    axis = _axis(dim, source)
    if count and count > source.shape[axis]:
        raise TileTypeError(f"`k` is {count}, but the axis has only {source.shape[axis]} elements")
    first = sorting.first_sorted(numbers_of(x), axis, bool(descending), count or source.shape[axis])
    return cast(tensor(first), source.dtype)


@method_of(tensor)
@builtin
def sort(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """The elements in order along `dim`, by default the last axis. NaN comes last."""
    return _first_sorted(x, dim, descending, None)


bitonic_merge = sort


@method_of(tensor)
@builtin
def topk(x: Any, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """The `k` greatest elements along `dim`, in order."""
    (count,) = checked_shape(constant_int(k, "`k`"), "`k`")
    return _first_sorted(x, dim, descending, count)


@method_of(tensor)
@builtin
def flip(x: Any, dim: int | None = None) -> tensor:
    """The elements in reverse order along `dim`, by default the last axis."""
    source = to_tensor(x)
    shape, axis = source.shape, _axis(dim, source)

    def reverse(value: Value) -> Value:
        carrier = value.dtype if value.dtype.is_bool else unsigned_like(value.dtype)
        bits = reshaped(reinterpreted(value, carrier), (source.numel,))
        for bit in range(shape[axis].bit_length() - 1):  # Reversal inverts each bit of an index.
            bits = sorting.partners(bits, math.prod(shape[axis + 1 :]) << bit)
        return reinterpreted(reshaped(bits, shape), value.dtype)

    return source.rearranged(reverse)


@method_of(tensor)
@builtin
def gather(src: Any, index: Any, axis: int) -> tensor:
    """The elements of `src` at `index` along `axis`. An index is taken modulo the extent."""
    chosen = Tile(numbers_of(index, "`index`"))
    return to_tensor(src).rearranged(lambda x: lookups.take_along_axis(Tile(x), chosen, axis).value)


@method_of(tensor)
@builtin
def histogram(input: Any, num_bins: int, mask: Any = None) -> tensor:
    """How many of the integers are 0, 1, ..., `num_bins` - 1, where `mask` holds."""
    chosen = None if mask is None else Tile(numbers_of(mask, "`mask`"))
    return tensor(lookups.histogram(Tile(numbers_of(input)), num_bins, mask=chosen).value)


@builtin
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[Any, Any]:
    """Where row-major place (`i`, `j`) lies if each `size_g` rows are walked column by column."""
    place, per_group = to_tensor(i) * size_j + j, to_tensor(size_g) * size_j
    first_row, within = place // per_group * size_g, place % per_group
    rows = arithmetic.minimum(size_i - first_row, size_g)
    return first_row + within % rows, within // rows
