"""RMS and layer normalization. A tile holds whole rows, so each is read once."""

from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import FLOATS, Array, as_rows, dtype_name, empty, require
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import ENOUGH_BLOCKS, Flag, Size, load_float32, store, sum_of_parts

_LONGEST_ROW = 65536


def standardize(rows: tk.Tile, eps: float, center: bool) -> tuple[tk.Tile, tk.Tile]:
    """Rows with a mean square of 1, and the factor that scaled each."""
    if center:
        rows -= rows.mean(1, keepdims=True)
    factor = tk.rsqrt((rows * rows).mean(1, keepdims=True) + eps)
    return rows * factor, factor


@tk.kernel
def normalize(
    x: tk.Array,
    residual: tk.Array | None,
    weight: tk.Array,
    bias: tk.Array | None,
    out: tk.Array,
    total: tk.Array | None,
    eps: float,
    CENTER: Flag,
    ROWS: Size,
    COLUMNS: Size,
) -> None:
    i = tk.bid(0)
    rows = load_float32(x, (i, 0), (ROWS, COLUMNS))
    if residual is not None and total is not None:
        rows += load_float32(residual, (i, 0), (ROWS, COLUMNS))
        store(total, (i, 0), rows)
        rows = rows.astype(total.dtype).astype(tk.float32)  # What the backward pass will read.
    result = standardize(rows, eps, CENTER)[0] * load_float32(weight, (0,), (COLUMNS,))
    if bias is not None:
        result += load_float32(bias, (0,), (COLUMNS,))
    store(out, (i, 0), result)


@tk.kernel
def normalize_backward(
    x: tk.Array,
    weight: tk.Array,
    d_out: tk.Array,
    d_total: tk.Array | None,
    d_x: tk.Array,
    weight_parts: tk.Array,
    bias_parts: tk.Array | None,
    eps: float,
    CENTER: Flag,
    ROWS: Size,
    COLUMNS: Size,
) -> None:
    """The blocks take turns over the rows. Each leaves one row of the two arrays of parts."""
    block, shape = tk.bid(0), (ROWS, COLUMNS)
    weights = load_float32(weight, (0,), (COLUMNS,))
    d_weights = d_biases = tk.zeros(shape, tk.float32)
    for i in range(block, tk.cdiv(x.shape[0], ROWS), tk.num_blocks(0)):
        normal, factor = standardize(load_float32(x, (i, 0), shape), eps, CENTER)
        upstream = load_float32(d_out, (i, 0), shape)
        # A row of padding has an infinite factor if `eps` is zero.
        is_real = (i * ROWS + tk.arange(ROWS, dtype=tk.int32) < x.shape[0])[:, None]
        d_weights += tk.where(is_real, upstream * normal, 0)
        d_biases += upstream
        weighted = upstream * weights
        d_rows = weighted - normal * (weighted * normal).mean(1, keepdims=True)
        if CENTER:
            d_rows -= weighted.mean(1, keepdims=True)
        d_rows *= factor
        if d_total is not None:
            d_rows += load_float32(d_total, (i, 0), shape)
        store(d_x, (i, 0), d_rows)
    store(weight_parts, (block, 0), d_weights.sum(0))
    if bias_parts is not None:
        store(bias_parts, (block, 0), d_biases.sum(0))


def _tile(x: Array) -> tuple[int, int]:
    columns = int(x.shape[1])
    return 1 if columns > 1024 else 2 if columns > 512 else 4 if columns > 128 else 16, columns


@dataclass(frozen=True)
class Norm(Operation):
    eps: float
    center: bool

    def forward(self, x: Array, residual: Array, weight: Array, bias: Array) -> Any:
        out, tile = empty(x, x.shape), _tile(x)
        total = None if residual is None else empty(residual, x.shape)
        grid = tk.cdiv(x.shape[0], tile[0])
        normalize[grid](x, residual, weight, bias, out, total, self.eps, self.center, *tile)
        return (out, (x, weight, bias)) if total is None else ((out, total), (total, weight, bias))

    def backward(self, saved: Any, needed: Any, d_out: Array, d_total: Array = None) -> Any:
        x, weight, bias = saved
        d_x, tile = empty(x, x.shape), _tile(x)
        blocks = min(tk.cdiv(x.shape[0], tile[0]), ENOUGH_BLOCKS * (4 if tile[1] <= 2048 else 2))
        weight_parts = empty(x, (blocks, tile[1]), "float32")
        bias_parts = None if bias is None else empty(x, (blocks, tile[1]), "float32")
        normalize_backward[blocks](
            x, weight, d_out, d_total, d_x, weight_parts, bias_parts, self.eps, self.center, *tile
        )
        d_weight = sum_of_parts(weight_parts, dtype_name(weight))
        d_bias = None if bias is None else sum_of_parts(bias_parts, dtype_name(bias))
        return d_x, None if d_total is None else d_x, d_weight, d_bias


def _norm(operation: Norm, x: Array, residual: Array, weight: Array, bias: Array) -> Any:
    require("x", x, FLOATS)
    if not 1 <= x.shape[-1] <= _LONGEST_ROW:
        raise tk.TileValueError(f"a row must have 1 to {_LONGEST_ROW} elements, not {x.shape[-1]}")
    require("weight", weight, FLOATS, x.shape[-1:])
    if bias is not None:
        require("bias", bias, FLOATS, x.shape[-1:])
    if residual is None:
        return run(operation, as_rows(x), None, weight, bias).reshape(x.shape)
    require("residual", residual, FLOATS, x.shape)
    out, total = run(operation, as_rows(x), as_rows(residual), weight, bias)
    return out.reshape(x.shape), total.reshape(x.shape)


def rms_norm(x: Array, weight: Array, *, eps: float = 1e-6, residual: Array = None) -> Any:
    """Scale the last axis of `x` to a mean square of 1, and multiply it by `weight`.

    With `residual`, it normalizes `x + residual`, and returns that sum as a second result.
    """
    return _norm(Norm(float(eps), center=False), x, residual, weight, None)


def layer_norm(
    x: Array, weight: Array, bias: Array = None, *, eps: float = 1e-5, residual: Array = None
) -> Any:
    """As `rms_norm`, but the mean is subtracted first, and `bias` is added last."""
    return _norm(Norm(float(eps), center=True), x, residual, weight, bias)
