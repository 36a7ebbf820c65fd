"""Matrix multiplication."""

from __future__ import annotations

import math

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import allowed_in_static_eval, builtin, current
from tilekit.ir import types
from tilekit.ir.core import Value
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import (
    FLOAT8_OPERANDS,
    DType,
    Shape,
    bfloat16,
    float16,
    float32,
    float64,
    int32,
)
from tilekit.language.arguments import constant_bool
from tilekit.language.broadcasting import broadcast, common_shape, reshaped
from tilekit.language.operands import converted, literal, typed
from tilekit.language.promotion import promote
from tilekit.language.tile import Tile

_BYTES = (types.int8, types.uint8)

# The accumulators that go with each operand dtype, the most exact first.
_ACCUMULATORS: dict[DType, tuple[DType, ...]] = {
    **dict.fromkeys((*FLOAT8_OPERANDS, float16), (float32, float16)),
    **dict.fromkeys((bfloat16, types.tfloat32, float32), (float32,)),
    float64: (float64,),
    **dict.fromkeys(_BYTES, (int32,)),
}

# How many elements may share a scale, for each dtype of elements and of scales.
_SCALED_BLOCKS: dict[tuple[DType, DType], tuple[int, ...]] = {
    (types.float8_e4m3fn, types.float8_e8m0fnu): (32,),
    (types.float8_e5m2, types.float8_e8m0fnu): (32,),
    (types.float4_e2m1fn, types.float8_e8m0fnu): (16, 32),
    (types.float4_e2m1fn, types.float8_e4m3fn): (16,),
    (types.float4_e2m1fn, types.float8_e5m3fnu): (16, 32),
}


def _accumulators(dtype: DType) -> tuple[DType, ...]:
    if dtype not in _ACCUMULATORS:
        raise TileTypeError(
            f"matrices of {dtype} cannot be multiplied",
            hint=f"convert them to one of {', '.join(map(str, _ACCUMULATORS))}",
        )
    return _ACCUMULATORS[dtype]


def _product_shape(x: Value, y: Value) -> Shape:
    if min(x.type.rank, y.type.rank) < 2 or x.shape[-1] != y.shape[-2]:
        raise TileTypeError(
            f"tiles of shapes {x.shape} and {y.shape} cannot be multiplied as matrices",
            hint="their shapes must be (..., M, K) and (..., K, N)",
        )
    return (*common_shape(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1])


def _multiply(x: Value, y: Value, accumulator: Value, fast: bool = False) -> Value:
    shape = _product_shape(x, y)
    if accumulator.shape != shape:
        raise TileTypeError(f"`acc` has shape {accumulator.shape}, but the product has {shape}")
    batch = shape[:-2]
    count = math.prod(batch)

    def stacked(matrices: Value) -> Value:
        matrix = matrices.shape[-2:]
        if count == 1:
            return reshaped(matrices, matrix)
        return reshaped(broadcast(matrices, batch + matrix), (count, *matrix))

    return reshaped(current().emit(Mma(stacked(x), stacked(y), stacked(accumulator), fast)), shape)


@builtin
def mma(x: Tile, y: Tile, /, acc: Tile, *, use_fast_acc: bool = False) -> Tile:
    """`x @ y + acc` in the dtype of `acc`, on tensor cores where the dtypes and shapes allow.

    `x` and `y` have one dtype, though int8 may meet uint8, and float8_e4m3fn float8_e5m2. Their
    leading axes broadcast.

    float16 and float8 accumulate in float32 or float16; bfloat16, tfloat32 and float32 in float32;
    float64 in float64; 8-bit integers in int32. `use_fast_acc` lets float8 products add up in
    reduced precision.
    """
    left, right, accumulator = typed(x), typed(y), typed(acc, "`acc`")
    can_mix = any(left.dtype in kin and right.dtype in kin for kin in (_BYTES, FLOAT8_OPERANDS))
    if left.dtype is not right.dtype and not can_mix:
        raise TileTypeError(
            f"mma() needs operands of one dtype, not {left.dtype} and {right.dtype}",
            hint="convert one of them, with astype()",
        )
    if accumulator.dtype not in (allowed := _accumulators(left.dtype)):
        choices = " or ".join(map(str, allowed))
        raise TileTypeError(f"{left.dtype} accumulates in {choices}, not in {accumulator.dtype}")
    fast = constant_bool(use_fast_acc, "`use_fast_acc`")
    if fast and left.dtype not in FLOAT8_OPERANDS:
        raise TileTypeError(f"`use_fast_acc` applies only to float8, not to {left.dtype}")
    return Tile(_multiply(left, right, accumulator, fast))


@allowed_in_static_eval
@builtin
def matmul(x: Tile, y: Tile, /) -> Tile:
    """`x @ y`, as in NumPy, for vectors, matrices and batches, in the promoted dtype."""
    left, right = typed(x), typed(y)
    dtype = promote(left, right)
    accumulator_dtype = _accumulators(dtype)[0]
    from_row, from_column = left.type.rank == 1, right.type.rank == 1
    left = converted(reshaped(left, (1, *left.shape)) if from_row else left, dtype)
    right = converted(reshaped(right, (*right.shape, 1)) if from_column else right, dtype)
    product = _multiply(left, right, literal(0, accumulator_dtype, _product_shape(left, right)))
    *shape, rows, columns = product.shape
    if not from_row:
        shape.append(rows)
    if not from_column:
        shape.append(columns)
    return Tile(converted(reshaped(product, tuple(shape)), dtype))


def _decoded(x: Value, scales: Value, axis_from_end: int) -> Value:
    """Each element times the scale of its block along K. bfloat16 holds every such product."""
    if x.type.rank not in (2, 3):
        raise TileTypeError(f"mma_scaled() takes tiles of 2 or 3 axes, not of shape {x.shape}")
    blocks = _SCALED_BLOCKS.get((x.dtype, scales.dtype))
    if blocks is None:
        pairs = ", ".join(f"{element} by {scale}" for element, scale in _SCALED_BLOCKS)
        raise TileTypeError(f"{x.dtype} cannot be scaled by {scales.dtype}", hint=f"scale {pairs}")
    axis = x.type.rank + axis_from_end
    before, depth, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if scales.shape not in [(*before, depth / block, *after) for block in blocks]:
        raise TileTypeError(
            f"scales of shape {scales.shape} do not fit a tile of shape {x.shape}",
            hint=f"give one scale for every {' or '.join(map(str, blocks))} elements along K",
        )
    count = scales.shape[axis]
    elements = reshaped(converted(x, float32), (*before, count, depth // count, *after))
    factors = reshaped(converted(scales, float32), (*before, count, 1, *after))
    products = current().binary("mul", elements, broadcast(factors, elements.shape))
    return converted(reshaped(products, x.shape), bfloat16)


@builtin
def mma_scaled(x: Tile, x_scale: Tile, y: Tile, y_scale: Tile, /, acc: Tile) -> Tile:
    """`mma` in float32, after scaling each block of 16 or 32 elements along K by its own factor.

    For `x` of shape (..., M, K) and blocks of B, `x_scale` has shape (..., M, K // B), and
    `y_scale` (..., K // B, N). float8 takes float8_e8m0fnu scales in blocks of 32. float4_e2m1fn
    takes float8_e8m0fnu or float8_e5m3fnu scales, or float8_e4m3fn ones in blocks of 16.
    """
    left, left_scales, right, right_scales = map(typed, (x, x_scale, y, y_scale))
    if left.dtype is not right.dtype or left_scales.dtype is not right_scales.dtype:
        raise TileTypeError("mma_scaled() needs operands of one dtype, and scales of one dtype")
    return mma(Tile(_decoded(left, left_scales, -1)), Tile(_decoded(right, right_scales, -2)), acc)
