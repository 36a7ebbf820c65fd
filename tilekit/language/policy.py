"""How the tile language types conditions, loops and the variables that control flow merges."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Language, Staged
from tilekit.ir.arithmetic import constant_of
from tilekit.ir.core import Value
from tilekit.ir.types import DType, TileType, bool_, int32, int64
from tilekit.language.arguments import describe
from tilekit.language.array import Array
from tilekit.language.casts import construct
from tilekit.language.dtypes import as_dtype, find_dtype
from tilekit.language.operands import assigned, converted, operand, signed_scalar, typed
from tilekit.language.overrides import OVERRIDES
from tilekit.language.printing import functions as printing
from tilekit.language.promotion import dtype_of
from tilekit.language.tile import Tile


class TileLanguage(Language):
    """A variable has one type wherever paths meet: nothing widens."""

    name = "tile"
    array_type = Array
    overrides = OVERRIDES | printing.OVERRIDES

    def override(self, function: Any) -> Callable[..., Any] | None:
        """Every spelling of a dtype, apart from its name, is also a cast to that dtype."""
        if function in self.overrides:
            return self.overrides[function]
        dtype = None if isinstance(function, str) else find_dtype(function)
        return None if dtype is None else functools.partial(construct, dtype)

    def wrap(self, value: Value) -> Tile:
        return Tile(value)

    def condition(self, value: object) -> bool | Value:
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
        return number if isinstance(number, Tile) else Tile(typed(number))

    def common(self, name: str, values: Sequence[object]) -> Callable[[object], Staged]:
        if any(isinstance(value, Array) for value in values):
            raise TileTypeError(
                f"the type of `{name}` depends on the path taken: "
                f"{' or '.join(map(describe, values))}",
                hint="arrays must agree in dtype, rank, index dtype and memory space",
            )
        types = list(dict.fromkeys(map(_type_of, values)))
        if len(types) > 1:
            raise TileTypeError(
                f"the type of `{name}` depends on the path taken: {types[0]} or {types[1]}",
                hint="give it one dtype and shape on every path, with astype() or zeros()",
            )
        return self.stage

    def argument(self, value: object, dtype: DType, name: str) -> Value:
        return assigned(value, dtype, name)


def _type_of(value: object) -> TileType:
    """The type that `stage` would give, without adding an op."""
    if isinstance(value, Tile):
        return value.value.type
    if isinstance(value, np.generic):
        return TileType(as_dtype(value.dtype))
    return TileType(dtype_of(operand(value)))


TILE = TileLanguage()
