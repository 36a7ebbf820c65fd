"""Conversions between dtypes, by value and by bits."""

from __future__ import annotations

from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir import types
from tilekit.ir.core import Value
from tilekit.ir.modes import BinaryFunction
from tilekit.ir.ops.arithmetic import Cast
from tilekit.ir.types import DType, uint8
from tilekit.language.arguments import constant_enum, describe
from tilekit.language.broadcasting import broadcast_together, positions, reshaped
from tilekit.language.combining import reduced
from tilekit.language.elementwise import rounding_of
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.methods import method_of
from tilekit.language.modes import RoundingMode
from tilekit.language.operands import converted, loose_operand, reinterpreted, typed
from tilekit.language.promotion import dtype_of
from tilekit.language.tile import Tile, TileLike
from tilekit.signature.dtypes import as_dtype, unsigned_like


def _roundings(source: DType, target: DType) -> list[str]:
    """The names of the rounding modes with which one float dtype converts to another."""
    scale = types.float8_e8m0fnu
    if target is scale:
        return ["RZ", "RP"]
    if target.bitwidth <= 8:
        return ["RN"]
    modes = ["RN", "RZ"]
    narrow = source.bitwidth <= 16 and source not in (scale, types.float8_e5m3fnu)
    if target is types.float64 or (target is types.float16 and narrow):
        return [*modes, "RM", "RP", "RA"]
    if target is types.float32 and source is not scale:
        modes += ["RM", "RP"]
    if target.bitwidth == 32 and source not in (scale, types.float64):
        modes.append("RA")
    return modes


@method_of(Tile)
@builtin
def astype(x: TileLike, /, dtype: Any, *, rounding_mode: RoundingMode | None = None) -> Tile:
    """Convert each element to `dtype`.

    Integers wrap, a float loses its fraction on the way to an integer, and anything but zero is
    true. Between floats, `rounding_mode` replaces rounding to the nearest, ties to even.
    """
    given, target = loose_operand(x, "the argument"), as_dtype(dtype)
    if rounding_mode is None and not isinstance(given, Value):
        return Tile(converted(given, target))
    source = dtype_of(given)
    value = converted(given, types.float64 if isinstance(given, float | LooseFloat) else source)
    if not (source.is_float and target.is_float):
        if rounding_mode is not None:
            raise TileTypeError("`rounding_mode` applies only to a conversion between floats")
        return Tile(converted(value, target))
    asked = RoundingMode.RN if rounding_mode is None else rounding_mode
    mode = constant_enum(asked, RoundingMode, "`rounding_mode`")
    if value.dtype is target:
        return Tile(value)
    if mode.name not in (allowed := _roundings(source, target)):
        raise TileTypeError(
            f"{source} does not convert to {target} with rounding mode {mode.name}",
            hint=f"set `rounding_mode` to one of {', '.join(allowed)}",
        )
    rounding = None if mode is RoundingMode.RN else rounding_of(mode)
    return Tile(current().emit(Cast(value, target, rounding)))


def _require_bits(*dtypes: DType) -> None:
    if types.bool_ in dtypes:
        raise TileTypeError("a bool has no fixed bits to reinterpret", hint="use astype()")


@builtin
def bitcast(x: TileLike, /, dtype: Any) -> Tile:
    """Read the bits of each element as another dtype of the same width."""
    value, target = typed(x), as_dtype(dtype)
    _require_bits(value.dtype, target)
    if value.dtype.bitwidth != target.bitwidth:
        raise TileTypeError(
            f"{value.dtype} has {value.dtype.bitwidth} bits, but {target} has {target.bitwidth}",
            hint="pack_to_bytes() and unpack_from_bytes() regroup bits",
        )
    return Tile(reinterpreted(value, target))


def _shifted_by_column(function: BinaryFunction, x: Value, columns: int, width: int) -> Value:
    """Shift column `j` of a matrix, or a copy of its only column, by `j * width` bits."""
    trace = current()
    amounts = trace.binary("mul", positions((1, columns), 1), width)
    return trace.binary(function, *broadcast_together(x, converted(amounts, x.dtype)))


def _regrouped(x: Value, target: DType) -> Value:
    """The bits of `x`, lowest first, as a vector of `target`."""
    old, new, size = x.dtype.bitwidth, target.bitwidth, x.type.size
    _require_bits(x.dtype, target)
    if size * old % new:
        raise TileTypeError(f"the {size * old} bits of {x.type} do not fill a {target}")
    if old == new:
        return reinterpreted(reshaped(x, (size,)), target)
    bits, carrier = reinterpreted(x, unsigned_like(x.dtype)), unsigned_like(target)
    if old > new:
        pieces = _shifted_by_column("shr", reshaped(bits, (size, 1)), old // new, new)
        bits = converted(current().binary("and", pieces, (1 << new) - 1), carrier)
    else:
        columns = new // old
        pieces = reshaped(converted(bits, carrier), (size // columns, columns))
        bits = reduced("or", _shifted_by_column("shl", pieces, columns, old), 1)
    return reinterpreted(reshaped(bits, (bits.type.size,)), target)


@builtin
def pack_to_bytes(x: TileLike, /) -> Tile:
    """The bytes of a tile in row-major, little-endian order, as a vector of uint8."""
    return Tile(_regrouped(typed(x), uint8))


@builtin
def unpack_from_bytes(x: Tile, /, dtype: Any) -> Tile:
    """Read a vector of uint8 as a vector of `dtype`: the inverse of `pack_to_bytes`."""
    value = typed(x)
    if value.dtype is not uint8 or value.type.rank != 1:
        raise TileTypeError(f"unpack_from_bytes() takes a vector of uint8, not {describe(x)}")
    return Tile(_regrouped(value, as_dtype(dtype)))
