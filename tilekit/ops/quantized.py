"""Products of 8-bit floats and of 4-bit integers, and the kernels that make such operands."""

from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import (
    FLOAT8,
    FLOATS,
    HALVES,
    Array,
    as_rows,
    dtype_name,
    empty,
    name_of,
    require,
)
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import Size, load, load_float32, store
from tilekit.ops.products import tile_position

GROUP = 128  # This many elements along the summed axis share a scale.
_LARGEST_FLOAT8 = 448
_SMALLEST_SCALE = 1e-30  # So that a group of zeros is not divided by zero.


@tk.kernel
def to_float8(x: tk.Array, out: tk.Array, scales: tk.Array, ROWS: Size, SHARING: Size) -> None:
    """`SHARING` rows have one scale: either one row, or all `ROWS`."""
    i, j = tk.bid(0), tk.bid(1)
    tile = load_float32(x, (i, j), (ROWS, GROUP))
    largest = abs(tile).max(1 if SHARING == 1 else None, keepdims=True)
    scale = tk.maximum(largest / _LARGEST_FLOAT8, _SMALLEST_SCALE)
    store(out, (i, j), tile / scale)
    store(scales, (i, j), scale)


def quantize_float8(x: Array, *, weights: bool = False) -> tuple[Array, Array]:
    """A matrix as float8_e4m3fn, and its float32 scales, for `block_scaled_matmul`.

    Each 1 x 128 elements have a scale. With `weights` each 128 x 128 do, and the result is
    column-major, as tensor cores want their right operand.
    """
    require("x", x, FLOATS, ("rows", "columns"))
    x, rows, sharing = (x.T, GROUP, GROUP) if weights else (x, 16, 1)
    groups = tk.cdiv(x.shape[1], GROUP)
    out = empty(x, x.shape, "float8_e4m3fn")
    scales = empty(x, (groups, tk.cdiv(x.shape[0], sharing)), "float32").T
    to_float8[tk.cdiv(x.shape[0], rows), groups](x, out, scales, rows, sharing)
    return (out.T, scales.T) if weights else (out, scales)


@tk.kernel
def multiply_scaled(
    a: tk.Array, a_scales: tk.Array, b: tk.Array, b_scales: tk.Array, out: tk.Array, BM: Size
) -> None:
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], GROUP))
    total = tk.zeros((BM, GROUP), tk.float32)
    for k in range(tk.cdiv(a.shape[1], GROUP)):
        left, right = load(a, (i, k), (BM, GROUP)), load(b, (k, j), (GROUP, GROUP))
        scales = load(a_scales, (i, k), (BM, 1)) * tk.load(b_scales, (k, j), ())
        total += tk.mma(left, right, tk.zeros_like(total)) * scales
    store(out, (i, j), total)


@dataclass(frozen=True)
class BlockScaledMatmul(Operation):
    dtype: str

    def forward(self, a: Array, a_scales: Array, b: Array, b_scales: Array) -> Any:
        out = empty(a, (a.shape[0], b.shape[1]), self.dtype)
        rows = 64 if a.shape[0] <= 64 else 128
        blocks = tk.cdiv(a.shape[0], rows) * b_scales.shape[1]
        multiply_scaled[blocks](a, a_scales, b, b_scales, out, rows)
        return out, ()


def block_scaled_matmul(
    a: Array, a_scales: Array, b: Array, b_scales: Array, *, dtype: Any = "bfloat16"
) -> Array:
    """`a @ b` for float8 matrices with the scales of `quantize_float8`. The result has `dtype`."""
    require("a", a, FLOAT8, ("M", "K"))
    require("b", b, FLOAT8, (a.shape[1], "N"))
    groups = tk.cdiv(a.shape[1], GROUP)
    require("a_scales", a_scales, ["float32"], (a.shape[0], groups))
    require("b_scales", b_scales, ["float32"], (groups, tk.cdiv(b.shape[1], GROUP)))
    if name_of(dtype) not in FLOATS:
        raise tk.TileValueError(f"`dtype` must be one of {FLOATS}, not {dtype!r}")
    return run(BlockScaledMatmul(name_of(dtype)), a, a_scales, b, b_scales)


@tk.kernel
def to_int4(weights: tk.Array, packed: tk.Array, scales: tk.Array, COLUMNS: Size) -> None:
    k, j = tk.bid(0), tk.bid(1)
    tile = load_float32(weights, (k, j), (GROUP, COLUMNS))
    largest = abs(tile).max(0, propagate_nan=True)  # Only the scale can hold a NaN.
    # Rounded down, so that seven steps cannot overflow.
    scale = tk.astype(largest / 7, scales.dtype, rounding_mode=tk.RoundingMode.RZ)
    steps = tk.round(tile / tk.maximum(scale.astype(tk.float32), _SMALLEST_SCALE))
    pairs = (tk.clip(steps, -8, 7) + 8).astype(tk.uint8).reshape((GROUP, COLUMNS // 2, 2))
    store(packed, (k, j), pairs[:, :, 0] | pairs[:, :, 1] << 4)
    store(scales, (k, j), scale)


def quantize_int4(weights: Array) -> tuple[Array, Array]:
    """A (K, N) matrix as (K, N / 2) bytes, and a scale for each 128 x 1, for `int4_matmul`.

    A byte holds an even column in its low half and the next in its high half, each plus 8.
    """
    require("weights", weights, HALVES, ("K", "N"))
    (rows, columns), groups = weights.shape, tk.cdiv(weights.shape[0], GROUP)
    packed = empty(weights, (rows, tk.cdiv(columns, 2)), "uint8")
    scales = empty(weights, (groups, columns))
    to_int4[groups, tk.cdiv(columns, 64)](weights, packed, scales, 64)
    return packed, scales


@tk.kernel
def multiply_int4(
    a: tk.Array, packed: tk.Array, scales: tk.Array, out: tk.Array, BM: Size, BN: Size, BK: Size
) -> None:
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[0], BM), tk.cdiv(out.shape[1], BN))
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        pairs = load(packed, (k, j), (BK, BN // 2))
        steps = tk.stack((pairs & 15, pairs >> 4), axis=2).reshape((BK, BN)).astype(a.dtype) - 8
        weights = steps * load(scales, (k * BK // GROUP, j), (1, BN))
        total = tk.mma(load(a, (i, k), (BM, BK)), weights, total)
    store(out, (i, j), total)


class Int4Matmul(Operation):
    def forward(self, a: Array, packed: Array, scales: Array) -> Any:
        rows, columns = a.shape[0], scales.shape[1]
        out = empty(a, (rows, columns))
        tiles = (16, 64, 128) if rows <= 64 else (256, 128, 64)
        blocks = tk.cdiv(rows, tiles[0]) * tk.cdiv(columns, tiles[1])
        multiply_int4[blocks](a, packed, scales, out, *tiles)
        return out, ()


def int4_matmul(a: Array, packed: Array, scales: Array) -> Array:
    """`a @ weights`, for `a` of (..., K) and the weights that `quantize_int4` gives."""
    require("a", a, HALVES)
    require("scales", scales, [dtype_name(a)], (tk.cdiv(a.shape[-1], GROUP), "N"))
    require("packed", packed, ["uint8"], (a.shape[-1], tk.cdiv(scales.shape[1], 2)))
    return run(Int4Matmul(), as_rows(a), packed, scales).reshape(*a.shape[:-1], scales.shape[1])
