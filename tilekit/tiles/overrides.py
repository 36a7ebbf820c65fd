"""What Python's operators and built-in functions mean in a tile kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.ir.types import bool_
from tilekit.language.arguments import describe, unwrap_constant
from tilekit.language.elementwise import evaluate
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import find_dtype
from tilekit.tiles.compute import arithmetic, bitwise, comparisons, derived, math_functions
from tilekit.tiles.compute.casts import astype
from tilekit.tiles.compute.matrices import matmul
from tilekit.tiles.compute.shapes import ravel
from tilekit.tiles.memory.array_list import ArrayList

Function = Callable[..., Any]


def _equality(compare: Function, compare_objects: Function) -> Function:
    """A comparison that also takes dtypes, which are equal however they are spelled."""

    def override(x: Any, y: Any) -> Any:
        dtypes = find_dtype(x), find_dtype(y)
        if dtypes == (None, None) or isinstance(x, Tile) or isinstance(y, Tile):
            return compare(x, y)
        return compare_objects(*dtypes)

    return override


def _invert(x: Any) -> Any:
    if isinstance(x, bool):  # Python gives -1 or -2, where a bool tile gives its opposite.
        raise TileTypeError(
            "`~` on a constant bool is ambiguous", hint="use `not` or bitwise_not()"
        )
    return bitwise.bitwise_not(x)


def _logical_not(x: Any) -> Any:
    return bitwise.bitwise_not(astype(x, bool_)) if isinstance(x, Tile) else not x


def _length(x: Any) -> Any:
    if isinstance(x, ArrayList):
        return Tile(x.length)
    raise TileTypeError(f"{describe(x)} has no len()", hint="use `.shape[0]`")


def _on_constants(function: Function, hint: str) -> Function:
    """A Python function whose arguments must be constants, and whose result is loosely typed."""

    def override(*arguments: Any) -> Any:
        constants = [unwrap_constant(argument) for argument in arguments]
        for constant in constants:
            if isinstance(constant, Tile):
                message = f"{function.__name__}() takes a constant, not {describe(constant)}"
                raise TileTypeError(message, hint=hint)
        try:
            return function(*constants)
        except (ValueError, OverflowError) as error:
            raise TileTypeError(f"{function.__name__}() cannot convert this: {error}") from None

    return override


def _to_float(*arguments: Any) -> Any:
    if len(arguments) == 1 and isinstance(arguments[0], LooseFloat):
        return arguments[0]
    return _on_constants(float, "convert a tile with astype(float32)")(*arguments)


def _math(on_numbers: Function, on_tiles: Function) -> Function:
    def override(*arguments: Any) -> Any:
        if any(isinstance(argument, Tile) for argument in arguments):
            return on_tiles(*arguments)
        return evaluate(on_numbers, *arguments)

    return override


_MATH = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf exp exp2 expm1 floor
    hypot log log10 log1p log2 sin sinh sqrt tan tanh trunc""".split()

OVERRIDES: dict[Any, Function] = {
    operator.add: arithmetic.add,
    operator.sub: arithmetic.sub,
    operator.mul: arithmetic.mul,
    operator.truediv: arithmetic.truediv,
    operator.floordiv: arithmetic.floordiv,
    operator.mod: arithmetic.mod,
    operator.pow: arithmetic.pow,
    operator.neg: arithmetic.negative,
    operator.pos: arithmetic.positive,
    operator.abs: arithmetic.abs,
    operator.matmul: matmul,
    operator.and_: bitwise.bitwise_and,
    operator.or_: bitwise.bitwise_or,
    operator.xor: bitwise.bitwise_xor,
    operator.lshift: bitwise.bitwise_lshift,
    operator.rshift: bitwise.bitwise_rshift,
    operator.invert: _invert,
    operator.not_: _logical_not,
    operator.eq: _equality(comparisons.equal, operator.is_),
    operator.ne: _equality(comparisons.not_equal, operator.is_not),
    operator.lt: comparisons.less,
    operator.le: comparisons.less_equal,
    operator.gt: comparisons.greater,
    operator.ge: comparisons.greater_equal,
    abs: arithmetic.abs,
    divmod: arithmetic.divmod,
    min: arithmetic.minimum,
    max: arithmetic.maximum,
    len: _length,
    Tile.flatten: ravel,  # In a kernel it has NumPy's meaning, and not that of `Staged`.
    int: _on_constants(int, "convert a tile with astype(int32)"),
    float: _to_float,
    math.isnan: _math(math.isnan, comparisons.isnan),
    math.isinf: _math(math.isinf, derived.isinf),
    math.isfinite: _math(math.isfinite, derived.isfinite),
    **{
        getattr(math, name): _math(getattr(math, name), getattr(math_functions, name))
        for name in _MATH
    },
}
