"""How the tile language types conditions, loops and the variables that control flow merges."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Language, Staged
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.types import DType, TileType, bool_, float32, float64, int32, int64, uint64
from tilekit.language.arguments import describe
from tilekit.language.constructors import construct
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.operands import (
    assigned,
    converted,
    loose_operand,
    loosened,
    operand,
    signed_scalar,
    typed,
)
from tilekit.language.printing import functions as printing
from tilekit.language.promotion import dtype_of, fits
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import as_dtype, find_dtype
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.array_list import ArrayList
from tilekit.tiles.overrides import OVERRIDES


class TileLanguage(Language):
    """A variable has one type wherever paths meet: nothing widens."""

    name = "tile"
    model = "tile"
    array_type = Array
    list_type = ArrayList
    overrides = OVERRIDES | printing.OVERRIDES

    def override(self, function: Any) -> Callable[..., Any] | None:
        """Every spelling of a dtype, apart from its name, is also a cast to that dtype."""
        if function in self.overrides:
            return self.overrides[function]
        dtype = None if isinstance(function, str) else find_dtype(function)
        return None if dtype is None else functools.partial(construct, dtype)

    def wrap(self, value: Value) -> Tile:
        return Tile(value)

    def wrap_loose_float(self, value: Value) -> LooseFloat:
        return LooseFloat.of(value)

    def condition(self, value: object) -> bool | Value:
        if isinstance(value, LooseFloat):
            value = Tile(value.exact)
        given = operand(value, "a condition")
        if not isinstance(given, Value):
            return bool(given)
        if given.shape:
            raise TileTypeError(
                f"a condition must be a scalar, not {describe(value)}",
                hint="choose for each element with where(), or reduce the tile first",
            )
        known = constant_of(given)
        return converted(given, bool_) if known is None else bool(known)

    def range_bounds(self, start: object, stop: object, step: object) -> tuple[Value, Value, Value]:
        bounds = [signed_scalar(bound, "an argument of range()") for bound in (start, stop, step)]
        dtype = int64 if any(bound.dtype is int64 for bound in bounds) else int32
        first, last, stride = (converted(bound, dtype) for bound in bounds)
        return first, last, stride

    def stage(self, number: object) -> Tile:
        if type(number) is float:
            return loosened(number)
        return number if isinstance(number, Tile) else Tile(typed(number))

    def common_operand(self, values: Sequence[object]) -> Callable[[object], Staged] | None:
        if not all(isinstance(x, Tile | int | float | np.number | np.bool_) for x in values):
            return None
        types = {_type_of(value) for value in values}
        if len(types) == 1 or any(each.shape for each in types):
            return None
        floats = {_type_of(x).dtype for x in values if not _is_loose_float(x)}
        floats = {dtype for dtype in floats if dtype.is_float}
        if floats:
            return _conversion_to(floats.pop() if len(floats) == 1 else _widest_float(floats))
        if any(map(_is_loose_float, values)):
            return lambda value: loosened(loose_operand(value))
        dtype = _integer_that_holds(values)
        return None if dtype is None else _conversion_to(dtype)

    def common(self, name: str, values: Sequence[object]) -> Callable[[object], Staged]:
        if any(isinstance(value, Array) for value in values):
            raise TileTypeError(
                f"the type of `{name}` depends on the path taken: "
                f"{' or '.join(map(describe, values))}",
                hint="arrays must agree in dtype, rank, index dtype and memory space",
            )
        fixed = {_type_of(value) for value in values if not _is_loose_float(value)}
        if not fixed:
            return self.stage
        if len(fixed) == 1 and (only := fixed.pop()).dtype.is_float and not only.shape:
            return _conversion_to(only.dtype)
        types = list(dict.fromkeys(map(_type_of, values)))
        if len(types) > 1:
            raise TileTypeError(
                f"the type of `{name}` depends on the path taken: {types[0]} or {types[1]}",
                hint="give it one dtype and shape on every path, with astype() or zeros()",
            )
        return self.stage

    def argument(self, value: object, dtype: DType, name: str) -> Value:
        return assigned(value, dtype, name)


def _is_loose_float(value: object) -> bool:
    return type(value) is float or isinstance(value, LooseFloat)


def _conversion_to(dtype: DType) -> Callable[[object], Staged]:
    return lambda value: Tile(converted(loose_operand(value), dtype))


def _widest_float(dtypes: set[DType]) -> DType:
    return float64 if float64 in dtypes else float32


def _integer_that_holds(values: Sequence[object]) -> DType | None:
    """The dtype of one of these integers and bools, or else a wider one, that holds them all."""
    dtypes = [_type_of(value).dtype for value in values if not isinstance(value, int)]
    numbers = [value for value in values if isinstance(value, int)]
    numbers += [bound for dtype in dtypes for bound in dtype.bounds]
    candidates = [*(dtype for dtype in dtypes if dtype.is_integer), int32, int64, uint64]
    return next((each for each in candidates if all(fits(n, each) for n in numbers)), None)


def _type_of(value: object) -> TileType:
    """The type that `stage` would give, without adding an op."""
    if isinstance(value, Tile):
        return value.value.type
    if isinstance(value, np.generic):
        return TileType(as_dtype(value.dtype))
    return TileType(dtype_of(operand(value)))


TILE = TileLanguage()
