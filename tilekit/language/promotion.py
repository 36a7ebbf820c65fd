"""The tile language's rules for mixing dtypes.

Dtypes fall into three categories: bool, then integers, then floats. The higher category wins, and
within one the wider dtype. A Python number is loose: it has a category but no width. A
`LooseFloat` counts as a float32, as in cuTile, so arithmetic never narrows it.
"""

from __future__ import annotations

from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Number
from tilekit.ir.types import DType, bool_, float32, int32, int64, uint64
from tilekit.language.loose_floats import LooseFloat

Operand = Value | Number
LooseOperand = Operand | LooseFloat

_CATEGORIES = {"bool": 0, "int": 1, "uint": 1, "float": 2}
_CAST_HINT = "convert explicitly, with astype()"


def fits(number: Number, dtype: DType) -> bool:
    least, greatest = dtype.bounds
    return least <= number <= greatest


def default_dtype(number: Number) -> DType:
    """The dtype that a Python number takes when nothing else gives it one."""
    if isinstance(number, bool):
        return bool_
    if isinstance(number, float):
        return float32
    for dtype in (int32, int64, uint64):
        if fits(number, dtype):
            return dtype
    raise TileValueError(f"an integer of {number.bit_length()} bits does not fit in any dtype")


def dtype_of(x: LooseOperand) -> DType:
    return x.dtype if isinstance(x, Value | LooseFloat) else default_dtype(x)


def _category(dtype: DType) -> int:
    return _CATEGORIES[dtype.kind]


def _widest(x: DType, y: DType) -> DType | None:
    if x is y:
        return x
    if not (x.arithmetic and y.arithmetic):
        return None
    if _category(x) != _category(y):
        return max(x, y, key=_category)
    if x.kind != y.kind or x.bitwidth == y.bitwidth:
        return None
    return x if x.bitwidth > y.bitwidth else y


def _check_range(number: Number, dtype: DType) -> None:
    if dtype.is_integer and not fits(number, dtype):
        raise TileValueError(f"the constant {number} is out of range for {dtype}")


def promote(x: LooseOperand, y: LooseOperand, *, to_float: bool = False) -> DType:
    """The dtype in which two operands are combined. `to_float` turns integers into float32."""
    x = x.value if isinstance(x, LooseFloat) else x
    y = y.value if isinstance(y, LooseFloat) else y
    if isinstance(y, Value) and not isinstance(x, Value):
        x, y = y, x
    if isinstance(x, Value) and not isinstance(y, Value):
        dtype = max(x.dtype, default_dtype(y), key=_category)
        if not to_float:
            _check_range(y, dtype)
    elif (widest := _widest(dtype_of(x), dtype_of(y))) is not None:
        dtype = widest
    else:
        pair = f"{dtype_of(x)} and {dtype_of(y)}"
        raise TileTypeError(f"{pair} have no common dtype to be promoted to", hint=_CAST_HINT)
    return float32 if to_float and not dtype.is_float else dtype


def check_assignable(x: LooseOperand, dtype: DType, name: str) -> None:
    """Raise unless `x` converts to `dtype` by promotion alone, with no explicit cast."""
    if isinstance(x, Value):
        source, allowed = str(x.dtype), _widest(x.dtype, dtype) is dtype
    elif isinstance(x, LooseFloat):
        source, allowed = "a float", dtype.is_float
    elif dtype.is_bool:
        source, allowed = f"the constant {x}", isinstance(x, int) and x in (0, 1)
    else:
        source, allowed = f"the constant {x}", _category(default_dtype(x)) <= _category(dtype)
    if not allowed:
        message = f"{name} is {source}, which does not convert implicitly to {dtype}"
        raise TileTypeError(message, hint=_CAST_HINT)
    if not isinstance(x, Value | LooseFloat):
        _check_range(x, dtype)
