"""Matrix products."""

from __future__ import annotations

import os

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.types import (
    FLOAT8_OPERANDS,
    DType,
    bfloat16,
    float16,
    float32,
    float64,
    int32,
    tfloat32,
)
from tilekit.language.arguments import constant_int
from tilekit.language.broadcasting import common_shape
from tilekit.language.elementwise import select
from tilekit.language.operands import converted, literal
from tilekit.tiles.compute.matrices import mma
from tilekit.triton.language import dtypes
from tilekit.triton.language.tensors import numbers_of, tensor

# How each precision multiplies float32: the dtype of the parts that an operand is split into, and
# how many parts it has.
_SPLITS = {
    "ieee": (float32, 1),
    "tf32": (tfloat32, 1),
    "tf32x3": (tfloat32, 2),
    "bf16x3": (bfloat16, 2),
    "bf16x6": (bfloat16, 3),
}


@builtin
def dot(
    input: tensor,
    other: tensor,
    acc: tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtypes.dtype = dtypes.float32,
) -> tensor:
    """`input @ other + acc`, for matrices or batches of them.

    Args:
        input_precision: For float32: "tf32", "tf32x3", "bf16x3", "bf16x6" or "ieee". The default
            is `TRITON_F32_DEFAULT`, or else "tf32".
        allow_tf32: False makes the default "ieee".
        max_num_imprecise_acc: For float8. With any number, each product joins `acc` in float32.
        out_dtype: float16 makes float16 and float8 operands accumulate in float16.
    """
    x, y = numbers_of(input, "`input`"), numbers_of(other, "`other`")
    if x.dtype is not y.dtype and not (x.dtype in FLOAT8_OPERANDS and y.dtype in FLOAT8_OPERANDS):
        raise TileTypeError(f"dot() needs operands of one dtype, not {input!r} and {other!r}")
    if not x.type.rank == y.type.rank >= 2 or x.shape[-1] != y.shape[-2]:
        raise TileTypeError(f"{input!r} and {other!r} cannot be multiplied as matrices")
    shape = (*common_shape(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1])
    dtype = _accumulator_dtype(x.dtype, dtypes.checked_dtype(out_dtype, "`out_dtype`"))
    total = literal(0, dtype, shape) if acc is None else numbers_of(acc, "`acc`")
    precision = _precision(input_precision, allow_tf32)
    if x.dtype is float32:
        return tensor(_multiply_parts(x, y, total, *_SPLITS[precision]))
    is_fast = x.dtype in FLOAT8_OPERANDS and max_num_imprecise_acc is None
    if x.dtype in FLOAT8_OPERANDS and not is_fast:
        if constant_int(max_num_imprecise_acc, "`max_num_imprecise_acc`") > x.shape[-1]:
            raise TileValueError(f"`max_num_imprecise_acc` must be at most K, {x.shape[-1]}")
    return tensor(_multiply(x, y, total, is_fast))


def _accumulator_dtype(operand: DType, asked: dtypes.dtype) -> DType:
    if not operand.is_float:
        return int32
    if asked == dtypes.bfloat16:
        raise TileTypeError("dot() cannot give bfloat16", hint="convert its result, with `.to`")
    if operand is float64:
        return float64
    return float16 if asked == dtypes.float16 and operand not in (float32, bfloat16) else float32


def _precision(given: str | None, allow_tf32: bool | None) -> str:
    if given is not None and allow_tf32 is not None:
        raise TileTypeError("dot() takes `input_precision` or `allow_tf32`, but not both")
    if given is None:
        # Read once for each compilation, as in Triton, so that launches need not look it up.
        given = os.environ.get("TRITON_F32_DEFAULT")
    name = given or ("tf32" if allow_tf32 is None or allow_tf32 else "ieee")
    if not isinstance(name, str) or name.lower() not in _SPLITS:
        raise TileValueError(f"`input_precision` is one of {', '.join(_SPLITS)}, not {name!r}")
    return name.lower()


def _multiply(x: Value, y: Value, total: Value, is_fast: bool = False) -> Value:
    return mma(tensor(x), tensor(y), tensor(total), use_fast_acc=is_fast).value


def _multiply_parts(x: Value, y: Value, total: Value, dtype: DType, count: int) -> Value:
    """Multiply float32 operands as sums of `count` parts, leaving out the least products."""
    lefts, rights = _parts(x, dtype, count), _parts(y, dtype, count)
    if count == 1:
        return _multiply(lefts[0], rights[0], total)
    trace = current()
    zero = product = literal(0, float32, total.shape)
    for smallness in reversed(range(1, count)):
        for left in range(smallness + 1):
            product = _multiply(lefts[left], rights[smallness - left], product)
    # What is left of an infinity after its first part is a NaN, which must not reach the result.
    product = select(trace.compare("eq", product, product), product, zero)
    return trace.binary("add", _multiply(lefts[0], rights[0], product), total)


def _parts(x: Value, dtype: DType, count: int) -> list[Value]:
    parts = [converted(x, dtype)]
    while len(parts) < count:
        x = current().binary("sub", x, converted(parts[-1], float32))
        parts.append(converted(x, dtype))
    return parts
