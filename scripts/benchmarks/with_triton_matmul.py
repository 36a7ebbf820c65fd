"""The matmul examples in Triton, loading and storing through TMA descriptors."""

from functools import partial

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from benchmarks.configurations import cdiv, table, tile_count
from benchmarks.device import DEVICE, multiprocessors
from benchmarks.problems import SCALE_GROUP, expert_of_each_tile


@triton.jit
def tile_position(number, rows, columns, BAND: tl.constexpr = 16):
    first_row = number // (BAND * columns) * BAND
    height = min(rows - first_row, BAND)
    within_band = number % (BAND * columns)
    return first_row + within_band % height, within_band // height


@triton.jit
def load_operand(x, row, column, COLUMN_MAJOR: tl.constexpr):
    if COLUMN_MAJOR:
        return x.load([column, row]).T
    else:
        return x.load([row, column])


@triton.jit
def product_tile(
    a,
    b,
    row,
    column,
    depth,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_T: tl.constexpr = False,
    B_T: tl.constexpr = False,
    IMPRECISE_SUMS: tl.constexpr = None,
    b_first_row=0,
):
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(depth, BK)):
        a_tile = load_operand(a, row, k * BK, A_T)
        b_tile = load_operand(b, b_first_row + k * BK, column, B_T)
        total = tl.dot(a_tile, b_tile, total, max_num_imprecise_acc=IMPRECISE_SUMS)
    return total


@triton.jit
def matmul(
    a,
    b,
    out,
    m,
    n,
    depth,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_T: tl.constexpr,
    B_T: tl.constexpr,
    IMPRECISE_SUMS: tl.constexpr = None,
    bias=None,
    experts=None,
    plain_out=None,
):
    i, j = tile_position(tl.program_id(0), tl.cdiv(m, BM), tl.cdiv(n, BN))
    b_first_row = 0 if experts is None else tl.load(experts + i) * depth
    total = product_tile(
        a, b, i * BM, j * BN, depth, BM, BN, BK, A_T, B_T, IMPRECISE_SUMS, b_first_row
    )
    row, column = i * BM + tl.arange(0, BM)[:, None], j * BN + tl.arange(0, BN)[None, :]
    if bias is not None:
        total = tl.maximum(total + tl.load(bias + column, column < n), 0)
    if plain_out is None:
        out.store([i * BM, j * BN], total.to(out.dtype))
    else:
        tl.store(plain_out + row * n + column, total, (row < m) & (column < n))


@triton.jit
def quantized_matmul(
    a,
    weights,
    out,
    scales,
    m,
    n,
    depth,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr = SCALE_GROUP,
):
    i, j = tile_position(tl.program_id(0), tl.cdiv(m, BM), tl.cdiv(n, BN))
    column, total = j * BN + tl.arange(0, BN)[None, :], tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(depth, BK)):
        scale = tl.load(scales + k * BK // GROUP * n + column, column < n)
        steps = weights.load([k * BK, j * BN]).to(a.dtype)
        total = tl.dot(a.load([i * BM, k * BK]), steps * scale, total)
    out.store([i * BM, j * BN], total.to(out.dtype))


@triton.jit
def gathered_matmul(
    a, rows, b, out, m, n, depth, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    i, j = tile_position(tl.program_id(0), tl.cdiv(m, BM), tl.cdiv(n, BN))
    row = i * BM + tl.arange(0, BM)[:, None]
    starts, total = a + tl.load(rows + row, row < m, 0) * depth, tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(depth, BK)):
        column = k * BK + tl.arange(0, BK)[None, :]
        a_tile = tl.load(starts + column, column < depth, 0)
        total = tl.dot(a_tile, b.load([k * BK, j * BN]), total)
    out.store([i * BM, j * BN], total.to(out.dtype))


@triton.jit
def doubly_gathered_matmul(
    a, a_rows, b, b_rows, out, m, n, depth, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    i, j = tile_position(tl.program_id(0), tl.cdiv(m, BM), tl.cdiv(n, BN))
    row, column = i * BM + tl.arange(0, BM)[:, None], j * BN + tl.arange(0, BN)[None, :]
    a_starts = a + tl.load(a_rows + row, row < m, 0) * depth
    b_starts = b + tl.load(b_rows + column, column < n, 0) * depth
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(depth, BK)):
        along = k * BK + tl.arange(0, BK)
        a_tile = tl.load(a_starts + along[None, :], along[None, :] < depth, 0)
        b_tile = tl.load(b_starts + along[:, None], along[:, None] < depth, 0)
        total = tl.dot(a_tile, b_tile, total)
    out.store([i * BM, j * BN], total.to(out.dtype))


@triton.jit
def persistent_matmul(a, b, out, m, n, depth, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = tl.cdiv(m, BM), tl.cdiv(n, BN)
    for number in tl.range(tl.program_id(0), rows * columns, tl.num_programs(0), flatten=True):
        i, j = tile_position(number, rows, columns)
        total = product_tile(a, b, i * BM, j * BN, depth, BM, BN, BK)
        out.store([i * BM, j * BN], total.to(out.dtype))


@triton.jit
def batched_matmul(a, b, out, depth, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, column, batch = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.program_id(2)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(depth, BK)):
        a_tile = a.load([batch, row, k * BK]).reshape(BM, BK)
        b_tile = b.load([batch, k * BK, column]).reshape(BK, BN)
        total = tl.dot(a_tile, b_tile, total)
    out.store([batch, row, column], total.to(out.dtype).reshape(1, BM, BN))


@triton.jit
def describe(address, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    base = tl.load(address).to(tl.pointer_type(tl.bfloat16))
    return tl.make_tensor_descriptor(base, [rows, columns], [columns, 1], [ROWS, COLUMNS])


@triton.jit
def grouped_matmul(addresses, sizes, groups, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    number = tl.program_id(0)
    for group in range(groups):
        at = 3 * group
        m, n, depth = tl.load(sizes + at), tl.load(sizes + at + 1), tl.load(sizes + at + 2)
        a = describe(addresses + at, m, depth, BM, BK)
        b = describe(addresses + at + 1, depth, n, BK, BN)
        out = describe(addresses + at + 2, m, n, BM, BN)
        rows, columns = tl.cdiv(m, BM), tl.cdiv(n, BN)
        while number < rows * columns:
            i, j = tile_position(number, rows, columns)
            total = product_tile(a, b, i * BM, j * BN, depth, BM, BN, BK)
            out.store([i * BM, j * BN], total.to(out.dtype))
            number += tl.num_programs(0)
        number -= rows * columns


def _is_column_major(x):
    return x.stride(-1) != 1


def _descriptors(a, b, out, tiles):
    def descriptor(x, rows, columns):
        if _is_column_major(x):
            return descriptor(x.mT, columns, rows)
        return TensorDescriptor.from_tensor(x, [1] * (x.ndim - 2) + [rows, columns])

    bm, bn, bk = tiles["BM"], tiles["BN"], tiles["BK"]
    return descriptor(a, bm, bk), descriptor(b, bk, bn), descriptor(out, bm, bn)


def _matmul(a, b, out, **tiles):
    launch = matmul[(tile_count(out.shape, tiles),)]
    arguments = *_descriptors(a, b, out, tiles), *out.shape, a.shape[1]
    return partial(launch, *arguments, A_T=_is_column_major(a), B_T=_is_column_major(b), **tiles)


def _float8_matmul(a, b, out, **tiles):
    """Add each step's product to the total in full precision, as `mma` does by default."""
    return _matmul(a, b, out, IMPRECISE_SUMS=tiles["BK"], **tiles)


def _tfloat32_matmul(a, b, out, **tiles):
    """Store without TMA, whose float32 buffer would take the pipeline's shared memory."""
    return _matmul(a, b, out, plain_out=out, **tiles)


def _linear_relu(a, b, bias, out, **tiles):
    return _matmul(a, b, out, bias=bias, **tiles)


def _quantized_matmul(a, weights, scales, out, **tiles):
    launch = quantized_matmul[(tile_count(out.shape, tiles),)]
    arguments = *_descriptors(a, weights, out, tiles), scales, *out.shape, a.shape[1]
    return partial(launch, *arguments, **tiles)


def _gathered_matmul(a, rows, b, out, **tiles):
    launch = gathered_matmul[(tile_count(out.shape, tiles),)]
    _, *described = _descriptors(a, b, out, tiles)
    return partial(launch, a, rows, *described, *out.shape, a.shape[1], **tiles)


def _doubly_gathered_matmul(a, a_rows, b, b_rows, out, **tiles):
    launch = doubly_gathered_matmul[(tile_count(out.shape, tiles),)]
    *_, described = _descriptors(a, b, out, tiles)
    return partial(launch, a, a_rows, b, b_rows, described, *out.shape, a.shape[1], **tiles)


def _expert_matmul(a, weights, rows, out, **tiles):
    experts = expert_of_each_tile(rows, tiles["BM"])
    return _matmul(a, weights.flatten(0, 1), out, experts=experts, **tiles)


def _persistent_matmul(a, b, out, **tiles):
    launch = persistent_matmul[(multiprocessors(),)]
    return partial(launch, *_descriptors(a, b, out, tiles), *out.shape, a.shape[1], **tiles)


def _batched_matmul(a, b, out, **tiles):
    batch, m, n = out.shape
    launch = batched_matmul[cdiv(m, tiles["BM"]), cdiv(n, tiles["BN"]), batch]
    return partial(launch, *_descriptors(a, b, out, tiles), a.shape[2], **tiles)


def _grouped_matmul(a_list, b_list, out_list, **tiles):
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=DEVICE))
    groups = list(zip(a_list, b_list, out_list))
    addresses = torch.tensor([[x.data_ptr() for x in group] for group in groups], device=DEVICE)
    shapes = [(*out.shape, a.shape[1]) for a, _, out in groups]
    sizes = torch.tensor(shapes, dtype=torch.int32, device=DEVICE)
    return partial(grouped_matmul[(multiprocessors(),)], addresses, sizes, len(groups), **tiles)


def _tiles(*rows):
    return table("BM BN BK num_warps num_stages", *rows)


def _usual_tiles(bk):
    return _tiles(
        (128, 256, bk, 8, 4), (128, 256, bk, 8, 3), (256, 128, bk, 8, 4), (128, 128, bk, 4, 3)
    )


_FLOAT8 = _tiles(
    (64, 128, 128, 4, 4), (128, 128, 128, 8, 4), (128, 128, 256, 8, 3), (64, 256, 128, 8, 4)
)
_TFLOAT32 = _tiles((128, 256, 32, 8, 4), (256, 128, 32, 8, 4), (128, 128, 32, 4, 3))
_QUANTIZED = _tiles(
    (256, 128, 64, 8, 3), (128, 128, 64, 4, 3), (128, 128, 64, 8, 4), (128, 256, 64, 8, 3)
)
_FEW_ROWS = _tiles(
    (16, 32, 128, 4, 4), (16, 64, 128, 4, 4), (16, 32, 128, 4, 6), (16, 64, 128, 8, 6)
)
_FEW_TILES = _tiles((64, 64, 128, 4, 6), (128, 128, 64, 4, 5), (128, 256, 64, 8, 4))
_SMALL_TILES = _tiles((64, 64, 32, 4, 4), (64, 64, 32, 4, 3), (64, 64, 32, 4, 6))
# A loop over output tiles keeps the output's buffer alive beside the pipeline's.
_PERSISTENT = _tiles((128, 256, 64, 8, 3), (256, 128, 64, 8, 3), (128, 128, 64, 4, 5))

KERNELS = {
    "matmul": (_matmul, _usual_tiles(64)),
    "matmul_few_tiles": (_matmul, _FEW_TILES),
    "matmul_small_tiles": (_matmul, _SMALL_TILES),
    "matmul_sm80": (_matmul, _usual_tiles(64)[:1]),  # Triton keeps to the GPU's own path.
    "float8_matmul": (_float8_matmul, _FLOAT8),
    "float8_linear": (_matmul, _usual_tiles(128)),
    "tfloat32_matmul": (_tfloat32_matmul, _TFLOAT32),
    "linear_relu": (_linear_relu, _usual_tiles(64)),
    "quantized_matmul": (_quantized_matmul, _QUANTIZED),
    "quantized_rows": (_quantized_matmul, _FEW_ROWS),
    "gathered_matmul": (_gathered_matmul, _usual_tiles(64)),
    "doubly_gathered_matmul": (_doubly_gathered_matmul, _usual_tiles(64)),
    "batched_matmul": (_batched_matmul, _usual_tiles(64)),
    "expert_matmul": (_expert_matmul, _usual_tiles(64)),
    "grouped_matmul": (_grouped_matmul, _PERSISTENT),
    "persistent_matmul": (_persistent_matmul, _PERSISTENT),
}
