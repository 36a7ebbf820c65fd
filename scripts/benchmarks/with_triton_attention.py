"""The attention example in Triton.

Two things that tilekit's compiler does are done by hand here: the masked steps have a loop of their
own, and the last tiles of queries, which take longest under a causal mask, start first.
"""

import math
from functools import partial

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from benchmarks.configurations import cdiv, table


@triton.jit
def attend(
    state,
    queries,
    k,
    v,
    key_head,
    first_row,
    first_step,
    last_step,
    length,
    scale,
    MASKED: tl.constexpr,
    CAUSAL: tl.constexpr,
    BN: tl.constexpr,
):
    row_max, row_sum, total = state
    BM: tl.constexpr = queries.shape[0]
    D: tl.constexpr = queries.shape[1]
    for j in range(first_step, last_step):
        scores = tl.dot(queries, k.load([key_head, j * BN, 0]).reshape(BN, D).T)
        if MASKED:
            column = j * BN + tl.arange(0, BN)[None, :]
            visible = column < length
            if CAUSAL:
                visible = visible & (column <= first_row + tl.arange(0, BM)[:, None])
            scores = tl.where(visible, scores, float("-inf"))
        new_max = tl.maximum(row_max, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_max[:, None])
        decay = tl.exp2(row_max - new_max)
        row_sum = row_sum * decay + tl.sum(weights, 1)
        row_max = new_max
        values = v.load([key_head, j * BN, 0]).reshape(BN, D)
        total = tl.dot(weights.to(v.dtype), values, total * decay[:, None])
    return row_max, row_sum, total


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    length,
    heads_per_key,
    scale,
    CAUSAL: tl.constexpr,
    RAGGED: tl.constexpr,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    row, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM, tl.program_id(1)
    key_head = head // heads_per_key
    steps, split = tl.cdiv(length, BN), length // BN
    if CAUSAL:
        steps, split = min(steps, tl.cdiv(row + BM, BN)), min(split, row // BN)

    tile = q.load([head, row, 0]).reshape(BM, D)
    row_max = tl.full((BM,), float("-inf"), tl.float32)
    state = row_max, tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    state = attend(state, tile, k, v, key_head, row, 0, split, length, scale, False, CAUSAL, BN)
    if CAUSAL or RAGGED:
        state = attend(
            state, tile, k, v, key_head, row, split, steps, length, scale, True, CAUSAL, BN
        )
    _, row_sum, total = state
    out.store([head, row, 0], (total * (1 / row_sum)[:, None]).to(out.dtype).reshape(1, BM, D))


def _attention(q, k, v, causal, out, BM, BN, **options):
    batch, heads, length, size = q.shape
    descriptors = [
        TensorDescriptor.from_tensor(x.flatten(0, 1), [1, rows, size])
        for x, rows in [(q, BM), (k, BN), (v, BN), (out, BM)]
    ]
    scalars = length, heads // k.shape[1], math.log2(math.e) / math.sqrt(size)
    launch = attention[cdiv(length, BM), batch * heads]
    return partial(
        launch, *descriptors, *scalars, causal, length % BN != 0, size, BM, BN, **options
    )


_TILES = [(128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (128, 64, 4, 2), (64, 64, 4, 3)]

KERNELS = {"attention": (_attention, table("BM BN num_warps num_stages", *_TILES))}
