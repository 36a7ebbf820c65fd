"""Grouped matrix multiplication, as in a mixture of experts."""

from typing import Any

import tilekit as tk
from tilekit.ops.arrays import (
    FLOATS,
    INDICES,
    Array,
    autocast,
    dtype_name,
    empty_like,
    require,
    zeros,
)
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import Size, checked_starts, find_segment, load, ragged_tile_count, store
from tilekit.ops.products import choose_tiles, tile_position


@tk.kernel
def multiply_groups(
    a: tk.Array, b: tk.Array, starts: tk.Array, out: tk.Array, BM: Size, BN: Size, BK: Size
) -> None:
    columns = tk.cdiv(out.shape[1], BN)
    number, j = tile_position(tk.bid(0), tk.num_blocks(0) // columns, columns)
    group, i, start, stop = find_segment(starts, number, BM)
    a, out = a.slice(0, start, stop), out.slice(0, start, stop)
    if i < 0 or i * BM >= a.shape[0]:
        return
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[1], BK)):
        total = tk.mma(load(a, (i, k), (BM, BK)), load(b, (group, k, j), (BK, BN)), total)
    store(out, (i, j), total)


@tk.kernel
def weight_gradients(
    a: tk.Array, d_out: tk.Array, starts: tk.Array, d_b: tk.Array, BM: Size, BN: Size, BK: Size
) -> None:
    """The sum runs over the rows of a group. The grid is (row tiles, column tiles, groups)."""
    i, j, group = tk.bid(0), tk.bid(1), tk.bid(2)
    start, stop = tk.load(starts, group, ()), tk.load(starts, group + 1, ())
    a, d_out = a.slice(0, start, stop), d_out.slice(0, start, stop)
    total = tk.zeros((BM, BN), tk.float32)
    for k in range(tk.cdiv(a.shape[0], BK)):
        total = tk.mma(load(a, (k, i), (BK, BM)).T, load(d_out, (k, j), (BK, BN)), total)
    store(d_b, (group, i, j), total)


def _product(a: Array, b: Array, starts: Array) -> Array:
    rows, columns = a.shape[0], b.shape[2]
    out = zeros(a, (rows, columns))
    tiles = choose_tiles(rows // b.shape[0], columns, dtype_name(a))
    blocks = ragged_tile_count(rows, starts, tiles[0]) * tk.cdiv(columns, tiles[1])
    multiply_groups[blocks](a, b, starts, out, *tiles)
    return out


class GroupedMatmul(Operation):
    def forward(self, a: Array, b: Array, starts: Array) -> Any:
        return _product(a, b, starts), (a, b, starts)

    def backward(self, saved: Any, needed: tuple[bool, ...], d_out: Array) -> Any:
        a, b, starts = saved
        d_a = _product(d_out, b.swapaxes(1, 2), starts) if needed[0] else None
        if not needed[1]:
            return d_a, None, None
        (groups, rows, columns), d_b = b.shape, empty_like(b)
        tiles = choose_tiles(rows, columns, dtype_name(a))
        grid = tk.cdiv(rows, tiles[0]), tk.cdiv(columns, tiles[1]), groups
        weight_gradients[grid](a, d_out, starts, d_b, *tiles)
        return d_a, d_b, None


def grouped_matmul(a: Array, b: Array, starts: Array) -> Array:
    """Multiply rows `starts[g]` to `starts[g + 1]` of `a` (M, K) by `b[g]`, of (groups, K, N).

    `starts` must not decrease. Rows in no group give zeros.
    """
    a, b = autocast(a, b)
    require("a", a, FLOATS, ("M", "K"))
    require("b", b, [dtype_name(a)], ("groups", a.shape[1], "N"))
    require("starts", starts, INDICES, (b.shape[0] + 1,))
    if b.shape[0] == 0:
        raise tk.TileValueError("`b` must have at least one group")
    return run(GroupedMatmul(), a, b, checked_starts(starts, a))
