"""Matrix multiplication.

The kernel is a plain loop of loads and `mma`. On an H100 the compiler turns it into a pipeline of
TMA copies and wgmma; on other GPUs into `cp.async` and `mma.sync`.
"""

from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import FLOATS, Array, as_rows, autocast, dtype_name, empty, require
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import ENOUGH_BLOCKS, Flag, Size, load, store, sum_of_parts

_BAND = 16


def tile_position(number: tk.Tile, rows: tk.Tile, columns: tk.Tile) -> tuple[tk.Tile, tk.Tile]:
    """Number the tiles down bands of rows, so that blocks running together share their inputs."""
    first_row = number // (_BAND * columns) * _BAND
    height = tk.minimum(rows - first_row, _BAND)
    within_band = number % (_BAND * columns)
    return first_row + within_band % height, within_band // height


def product_tile(
    a: tk.Array,
    b: tk.Array,
    i: tk.Tile,
    j: tk.Tile,
    tiles: tuple[int, int, int],
    steps: range | None = None,
    tfloat32: bool = False,
) -> tk.Tile:
    """Tile (i, j) of `a @ b` in float32, or the part of its sum that `steps` covers."""
    rows, columns, depth = tiles
    total = tk.zeros((rows, columns), tk.float32)
    for k in range(tk.cdiv(a.shape[1], depth)) if steps is None else steps:
        left, right = load(a, (i, k), (rows, depth)), load(b, (k, j), (depth, columns))
        if tfloat32:
            left, right = left.astype(tk.tfloat32), right.astype(tk.tfloat32)
        total = tk.mma(left, right, total)
    return total


@tk.kernel
def multiply(
    a: tk.Array, b: tk.Array, out: tk.Array, BM: Size, BN: Size, BK: Size, TFLOAT32: Flag = False
) -> None:
    """One block for each tile of `out`. With three axes, each plane gets part of the sum."""
    i, j = tile_position(tk.bid(0), tk.cdiv(out.shape[-2], BM), tk.cdiv(out.shape[-1], BN))
    if out.ndim == 2:
        store(out, (i, j), product_tile(a, b, i, j, (BM, BN, BK), tfloat32=TFLOAT32))
    else:
        part, count = tk.bid(1), tk.cdiv(a.shape[1], BK)
        steps = range(count * part // out.shape[0], count * (part + 1) // out.shape[0])
        store(out, (part, i, j), product_tile(a, b, i, j, (BM, BN, BK), steps, TFLOAT32))


def choose_tiles(rows: int, columns: int, dtype: str, tfloat32: bool = False) -> tuple[int, ...]:
    if dtype == "float32" and not tfloat32:
        return 64, 64, 16
    depth = 32 if dtype == "float32" else 64
    if rows <= 64:
        return 64, 64, 2 * depth
    return 128, 256 if columns > 128 else 128, depth


def product(a: Array, b: Array, tfloat32: bool = False) -> Array:
    (rows, inner), columns = a.shape, b.shape[1]
    tiles = choose_tiles(rows, columns, dtype_name(a), tfloat32)
    blocks = tk.cdiv(rows, tiles[0]) * tk.cdiv(columns, tiles[1])
    if tiles[1] > 128 and 4 * blocks <= ENOUGH_BLOCKS:  # Twice the tiles halve the parts to add up.
        tiles = tiles[0], 128, tiles[2]
        blocks = tk.cdiv(rows, tiles[0]) * tk.cdiv(columns, tiles[1])
    # Few tiles and a long sum, as in the gradient of a weight, would leave most of the GPU idle.
    parts = min(ENOUGH_BLOCKS // max(blocks, 1), inner // (8 * tiles[2]))
    if parts < 2:
        out = empty(a, (rows, columns))
        multiply[blocks](a, b, out, *tiles, tfloat32)
        return out
    out = empty(a, (parts, rows, columns), "float32")
    multiply[blocks, parts](a, b, out, *tiles, tfloat32)
    return sum_of_parts(out, dtype_name(a))


def right_gradient(a: Array, b: Array, d_out: Array, tfloat32: bool = False) -> Array:
    """The gradient of `b` in `a @ b`, laid out as `b` is, which spares autograd a copy."""
    if b.stride(0) < b.stride(1):
        return product(d_out.T, a, tfloat32).T
    return product(a.T, d_out, tfloat32)


@dataclass(frozen=True)
class Matmul(Operation):
    tfloat32: bool

    def forward(self, a: Array, b: Array) -> Any:
        return product(a, b, self.tfloat32), (a, b)

    def backward(self, saved: Any, needed: tuple[bool, ...], d_out: Array) -> Any:
        a, b = saved
        d_a = product(d_out, b.T, self.tfloat32) if needed[0] else None
        return d_a, right_gradient(a, b, d_out, self.tfloat32) if needed[1] else None


def matmul(a: Array, b: Array, *, tfloat32: bool = False) -> Array:
    """`a @ b`, summed in float32. `a` is (..., K) and `b` is (K, N); pass a layer's `weight.T`.

    float32 data runs on tensor cores only with `tfloat32`, which rounds it to 11 digits.
    """
    a, b = autocast(a, b)
    require("a", a, FLOATS)
    require("b", b, [dtype_name(a)], (a.shape[-1], "N"))
    operation = Matmul(bool(tfloat32) and dtype_name(a) == "float32")
    return run(operation, as_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
