"""The memory-bound examples in Triton.

Row lengths are compile-time constants, since Triton would not otherwise vectorize rows of 1,000.
"""

from functools import partial

import triton
import triton.language as tl

from benchmarks.configurations import cdiv, next_power_of_two, table
from benchmarks.problems import EPSILON


@triton.jit
def add(x, y, out, length, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = at < length
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def multiply_pairs(x, out, length, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = at < length
    tl.store(out + at, tl.load(x + 2 * at, inside) * tl.load(x + 2 * at + 1, inside), inside)


@triton.jit
def softmax(x, out, N: tl.constexpr, COLUMNS: tl.constexpr):
    column = tl.arange(0, COLUMNS)
    at, inside = tl.program_id(0) * N + column, column < N
    row = tl.load(x + at, inside, float("-inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights * (1 / tl.sum(weights)), inside)


@triton.jit
def layer_norm(x, weight, bias, out, eps, N: tl.constexpr, COLUMNS: tl.constexpr):
    column = tl.arange(0, COLUMNS)
    at, inside = tl.program_id(0) * N + column, column < N
    row = tl.load(x + at, inside, 0).to(tl.float32)
    centered = tl.where(inside, row - tl.sum(row) / N, 0)
    normal = centered * tl.rsqrt(tl.sum(centered * centered) / N + eps)
    result = normal * tl.load(weight + column, inside) + tl.load(bias + column, inside)
    tl.store(out + at, result, inside)


@triton.jit
def cumsum(x, out, N: tl.constexpr, COLUMNS: tl.constexpr):
    column = tl.arange(0, COLUMNS)
    at, inside = tl.program_id(0) * N + column, column < N
    tl.store(out + at, tl.cumsum(tl.load(x + at, inside, 0)), inside)


@triton.jit
def transpose(x, out, m, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    inside = (row < m) & (column < n)
    tl.store(out + column * m + row, tl.load(x + row * n + column, inside), inside)


@triton.jit
def locate(m, j, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The columns, offsets and mask of this block's tile `j`."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = j * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return column, row * N + column, (row < m) & (column < N)


@triton.jit
def row_sum(x, out, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for j in range(tl.cdiv(N, COLUMNS)):
        _, at, inside = locate(m, j, N, ROWS, COLUMNS)
        total += tl.load(x + at, inside, 0)
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    tl.store(out + row, tl.sum(total, 1), row < m)


@triton.jit
def rms_norm(x, weight, out, eps, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    column, at, inside = locate(m, 0, N, ROWS, COLUMNS)
    rows = tl.load(x + at, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(rows * rows, 1, keep_dims=True) / N + eps)
    tl.store(out + at, rows * scale * tl.load(weight + column, column < N), inside)


@triton.jit
def rms_norm_long(
    x, weight, out, eps, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    steps = tl.cdiv(N, COLUMNS)
    squares = tl.zeros((ROWS, COLUMNS), tl.float32)
    for j in range(steps):
        _, at, inside = locate(m, j, N, ROWS, COLUMNS)
        part = tl.load(x + at, inside, 0).to(tl.float32)
        squares += part * part
    scale = tl.rsqrt(tl.sum(squares, 1, keep_dims=True) / N + eps)
    for step in range(steps):
        column, at, inside = locate(m, steps - 1 - step, N, ROWS, COLUMNS)
        part = tl.load(x + at, inside).to(tl.float32)
        tl.store(out + at, part * scale * tl.load(weight + column, column < N), inside)


def _elementwise(kernel, *arrays, **tiles):
    length = len(arrays[-1])
    return partial(kernel[(cdiv(length, tiles["TILE"]),)], *arrays, length, **tiles)


def _whole_rows(kernel, scalars, *arrays, **options):
    m, n = arrays[0].shape
    return partial(kernel[(m,)], *arrays, *scalars, n, next_power_of_two(n), **options)


def _row_tiles(kernel, scalars, *arrays, **tiles):
    m, n = arrays[0].shape
    return partial(kernel[(cdiv(m, tiles["ROWS"]),)], *arrays, *scalars, m, n, **tiles)


def _transpose(x, out, **tiles):
    m, n = x.shape
    grid = cdiv(m, tiles["ROWS"]), cdiv(n, tiles["COLUMNS"])
    return partial(transpose[grid], x, out, m, n, **tiles)


_WARPS = table("num_warps", (4,), (8,), (16,))
_ELEMENTWISE = table("TILE num_warps", (1024, 4), (2048, 8), (4096, 8))
_TILES = "ROWS COLUMNS num_warps"
_SHORT_ROWS = table(_TILES, (2, 1024, 4), (4, 1024, 4), (1, 1024, 2), (8, 1024, 8))
_LONG_ROWS = table(
    _TILES, (1, 16384, 32), (1, 32768, 32), (1, 8192, 16), (1, 4096, 8), (1, 2048, 4)
)
_TRANSPOSE = table(_TILES, (64, 64, 8), (64, 64, 4), (32, 128, 8), (128, 128, 8))

KERNELS = {
    "add": (partial(_elementwise, add), _ELEMENTWISE),
    "multiply_pairs": (partial(_elementwise, multiply_pairs), _ELEMENTWISE),
    "softmax": (partial(_whole_rows, softmax, ()), _WARPS),
    "softmax_short": (partial(_whole_rows, softmax, ()), table("num_warps", (2,), (1,), (4,))),
    "softmax_long": (partial(_whole_rows, softmax, ()), table("num_warps", (16,), (8,), (32,))),
    "layer_norm": (partial(_whole_rows, layer_norm, (EPSILON,)), _WARPS),
    "cumsum": (partial(_whole_rows, cumsum, ()), _WARPS),
    "transpose": (_transpose, _TRANSPOSE),
    "row_sum": (partial(_row_tiles, row_sum, ()), _SHORT_ROWS),
    "row_sum_long": (partial(_row_tiles, row_sum, ()), _LONG_ROWS),
    "rms_norm": (partial(_row_tiles, rms_norm, (EPSILON,)), _SHORT_ROWS),
    "rms_norm_long": (partial(_row_tiles, rms_norm_long, (EPSILON,)), _LONG_ROWS),
}
