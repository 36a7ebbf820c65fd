"""Triton's rules for mixing dtypes.

Integers combine as in C, but are not first widened to 32 bits. A Python number takes the dtype of
a tensor of its own kind or a higher one, where the kinds rise from bool to integer to float.
"""

from __future__ import annotations

from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.core import Value
from tilekit.ir.types import DType, bfloat16, float16, float32, float64
from tilekit.language.elementwise import aligned
from tilekit.language.promotion import Operand, fits
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.tensors import default_dtype, numbers_of


def _kind(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype.is_integer)


def common_integer(x: DType, y: DType) -> DType:
    """The wider of two integer dtypes, or of two equally wide the unsigned one."""
    return max(x, y, key=lambda dtype: (_kind(dtype), dtype.bitwidth, not dtype.is_signed))


def _common_dtype(x: DType, y: DType, divides: bool) -> DType:
    if not (x.is_float or y.is_float):
        if divides and x.is_signed != y.is_signed:
            raise TileTypeError(
                f"{x} and {y} differ in signedness, so one cannot be divided by the other",
                hint="convert one of them, with `.to`",
            )
        return common_integer(x, y)
    for dtype in (float64, float32, float16, bfloat16):
        if dtype in (x, y):
            stays_narrow = not divides and (dtype is float16 or x is y)
            return dtype if dtype.bitwidth > 16 or stays_narrow else float32
    if not (x.is_float and y.is_float):
        raise TileTypeError(f"{x} and {y} have no common dtype", hint="convert one, with `.to`")
    return x if x is y else float16


def _operand(x: object) -> Operand:
    x = unwrapped(x)
    return x if type(x) in (bool, int, float) else numbers_of(x, "an operand")  # type: ignore[return-value]


def promoted(x: object, y: object, divides: bool = False) -> list[Value]:
    """Two operands in the dtype and shape in which they combine."""
    operands = _operand(x), _operand(y)
    left, right = (v.dtype if isinstance(v, Value) else default_dtype(v) for v in operands)
    is_typed = [isinstance(each, Value) for each in operands]
    if is_typed == [True, False] and _kind(right) <= _kind(left):
        right = left
    elif is_typed == [False, True] and _kind(left) <= _kind(right):
        left = right
    dtype = _common_dtype(left, right, divides)
    for number in operands:
        if not isinstance(number, Value) and dtype.is_integer and not fits(number, dtype):
            raise TileValueError(f"the constant {number} is out of range for {dtype}")
    return aligned(dtype, *operands)
