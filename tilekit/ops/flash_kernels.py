"""The kernels of flash attention. The matrix of scores never reaches memory.

Arrays are (batch, heads, length, head size), or (batch, heads, length) with a number for each
query. A grid is (tiles along the length, heads, batch). Ragged sequences lie end to end in a batch
of one, and `starts` says where each begins.
"""

import math
from typing import Any

import tilekit as tk
from tilekit.ops.pieces import (
    LOG2_E,
    LOWEST,
    Flag,
    Integer,
    Size,
    exp2,
    find_segment,
    load,
    span,
    store,
)


def own_sequence(starts: tk.Array | None, rows: int, *arrays: Any) -> Any:
    """This block's tile, the number of its sequence, and `arrays` cut down to that sequence."""
    if starts is None:
        return tk.bid(0), tk.bid(2), arrays
    sequence, i, start, stop = find_segment(starts, tk.bid(0), rows)
    return i, sequence, [None if x is None else x.slice(2, start, stop) for x in arrays]


def reach(causal: bool, window: Integer | None) -> tuple[Any, Any]:
    """How many positions a query sees behind and ahead of its own. None is no limit."""
    behind = None if window is None else window - 1
    return behind, 0 if causal else behind


def tiles_in_reach(i: tk.Tile, rows: int, size: int, length: tk.Tile, limits: Any) -> range:
    """The tiles of `size` positions that tile `i`, of `rows` positions, can see."""
    behind, ahead = limits
    first = 0 if behind is None else tk.maximum(i * rows - behind, 0) // size
    end = length if ahead is None else tk.minimum((i + 1) * rows + ahead, length)
    return range(first, tk.cdiv(end, size))


def masked(scores: tk.Tile, i: Integer, j: Integer, length: tk.Tile, limits: Any) -> tk.Tile:
    """Tile (i, j) of the scores, with -inf for the columns that are out of a row's reach."""
    (rows, columns), (behind, ahead) = scores.shape, limits
    is_cut = (j + 1) * columns > length
    if ahead is not None:
        is_cut |= (j + 1) * columns - 1 > i * rows + ahead
    if behind is not None:
        is_cut |= j * columns < (i + 1) * rows - 1 - behind
    if is_cut:  # Most tiles are wholly visible, and skip this.
        row, column = span(i, rows)[:, None], span(j, columns)[None, :]
        visible = column < length
        if ahead is not None:
            visible &= column <= row + ahead
        if behind is not None:
            visible &= column >= row - behind
        scores = tk.where(visible, scores, -math.inf)
    return scores


def dot(a: tk.Tile, b: tk.Tile) -> tk.Tile:
    return tk.mma(a, b, tk.zeros((a.shape[0], b.shape[1]), tk.float32))


def start_softmax(rows: int, size: int) -> tuple[tk.Tile, tk.Tile, tk.Tile]:
    """Each row's largest exponent, its sum of weights and its weighted sum of values, so far."""
    row_max = tk.full((rows, 1), LOWEST, tk.float32)
    return row_max, tk.zeros_like(row_max), tk.zeros((rows, size), tk.float32)


def exponents(scores: tk.Tile, scale: Any, dtype: Any) -> tk.Tile:
    """The scaled scores, as powers of 2, for data of `dtype`.

    A row's largest is subtracted next. For 16-bit data the two steps fuse into one instruction,
    in which huge scores do not quite cancel. Steps that round differently stay apart.
    """
    rounding = tk.RoundingMode.RZ if dtype == tk.float32 else None
    return tk.mul(scores, scale * LOG2_E, rounding_mode=rounding)


def continue_softmax(state: Any, scores: tk.Tile, scale: Any, dtype: Any) -> tuple[tk.Tile, Any]:
    """The weights of more keys, and `state` rescaled to suit them. The caller adds their values."""
    row_max, row_sum, total = state
    new_max = tk.maximum(row_max, exponents(scores.max(1, keepdims=True), scale, dtype))
    weights, decay = exp2(exponents(scores, scale, dtype) - new_max), exp2(row_max - new_max)
    return weights, (new_max, row_sum * decay + weights.sum(1, keepdims=True), total * decay)


def finish_softmax(state: Any) -> tuple[tk.Tile, tk.Tile]:
    """The result, which is zero for a row that saw no key, and log2 of each row's whole sum."""
    row_max, row_sum, total = state
    row_sum = tk.where(row_sum == 0, 1, row_sum)
    return total * (1 / row_sum), (row_max + tk.log2(row_sum))[:, 0]


def survivors(seed: tk.Array, dropout: Any, stream: tk.Tile, query: tk.Tile, key: tk.Tile) -> Any:
    """Which weights dropout keeps. Every kernel draws the same ones, so no mask is stored."""
    return tk.random.bernoulli(tk.load(seed, 0, ()), (stream, query, key), 1 - dropout)


@tk.kernel
def attend(
    q: tk.Array,
    k: tk.Array,
    v: tk.Array,
    out: tk.Array,
    scale: float,
    CAUSAL: Flag,
    D: Size,
    BM: Size,
    BN: Size,
    lse: tk.Array | None = None,
    starts: tk.Array | None = None,
    window: int | None = None,
    seed: tk.Array | None = None,
    dropout: float = 0.0,
) -> None:
    """A block keeps `BM` queries, and walks over the keys. `lse` is for the backward pass."""
    i, sequence, (q, k, v, out, lse) = own_sequence(starts, BM, q, k, v, out, lse)
    if starts is not None and not 0 <= i * BM < q.shape[2]:
        return
    head, batch, limits = tk.bid(1), tk.bid(2), reach(CAUSAL, window)
    key_head = head // (q.shape[1] // k.shape[1])

    queries, state = load(q, (batch, head, i, 0), (BM, D)), start_softmax(BM, D)
    for j in tiles_in_reach(i, BM, BN, k.shape[2], limits):
        scores = dot(queries, load(k, (batch, key_head, j, 0), (BN, D)).T)
        scores = masked(scores, i, j, k.shape[2], limits)
        weights, (row_max, row_sum, total) = continue_softmax(state, scores, scale, q.dtype)
        if seed is not None:
            stream = sequence * q.shape[1] + head
            weights = tk.where(
                survivors(seed, dropout, stream, span(i, BM)[:, None], span(j, BN)), weights, 0
            )
        values = load(v, (batch, key_head, j, 0), (BN, D))
        state = row_max, row_sum, tk.mma(weights.astype(v.dtype), values, total)

    result, log_sums = finish_softmax(state)
    store(out, (batch, head, i, 0), result if seed is None else result * (1 / (1 - dropout)))
    if lse is not None:
        store(lse, (batch, head, i), log_sums)


@tk.kernel
def query_gradients(
    q: tk.Array,
    k: tk.Array,
    v: tk.Array,
    out: tk.Array,
    d_out: tk.Array,
    d_q: tk.Array,
    delta: tk.Array,
    scale: float,
    CAUSAL: Flag,
    D: Size,
    BM: Size,
    BN: Size,
    lse: tk.Array,
    starts: tk.Array | None,
    window: int | None,
    seed: tk.Array | None,
    dropout: float,
) -> None:
    """Walks as `attend` does. It also leaves in `delta` each row of `out` times its gradient."""
    arrays = q, k, v, out, d_out, d_q, delta, lse
    i, sequence, (q, k, v, out, d_out, d_q, delta, lse) = own_sequence(starts, BM, *arrays)
    if starts is not None and not 0 <= i * BM < q.shape[2]:
        return
    head, batch, limits = tk.bid(1), tk.bid(2), reach(CAUSAL, window)
    key_head = head // (q.shape[1] // k.shape[1])

    queries, upstream, results = (load(x, (batch, head, i, 0), (BM, D)) for x in (q, d_out, out))
    deltas = (results.astype(tk.float32) * upstream).sum(1)
    store(delta, (batch, head, i), deltas)
    log_sums, total = load(lse, (batch, head, i), (BM,)), tk.zeros((BM, D), tk.float32)
    for j in tiles_in_reach(i, BM, BN, k.shape[2], limits):
        keys, values = (load(x, (batch, key_head, j, 0), (BN, D)) for x in (k, v))
        scores = masked(dot(queries, keys.T), i, j, k.shape[2], limits)
        d_weights = dot(upstream, values.T)
        weights = exp2(exponents(scores, scale, q.dtype) - log_sums[:, None])
        if seed is not None:
            stream = sequence * q.shape[1] + head
            kept = survivors(seed, dropout, stream, span(i, BM)[:, None], span(j, BN))
            d_weights = tk.where(kept, d_weights * (1 / (1 - dropout)), 0)
        total = tk.mma((weights * (d_weights - deltas[:, None])).astype(k.dtype), keys, total)
    store(d_q, (batch, head, i, 0), total * scale)


@tk.kernel
def key_gradients(
    q: tk.Array,
    k: tk.Array,
    v: tk.Array,
    d_out: tk.Array,
    d_k: tk.Array,
    d_v: tk.Array,
    delta: tk.Array,
    scale: float,
    CAUSAL: Flag,
    D: Size,
    BM: Size,
    BN: Size,
    lse: tk.Array,
    starts: tk.Array | None,
    window: int | None,
    seed: tk.Array | None,
    dropout: float,
) -> None:
    """A block keeps `BN` keys, and walks over the queries of every head that shares them.

    Its scores are transposed, with a row for each key, so the reach is the other way round.
    """
    arrays = q, k, v, d_out, d_k, d_v, delta, lse
    j, sequence, (q, k, v, d_out, d_k, d_v, delta, lse) = own_sequence(starts, BN, *arrays)
    if starts is not None and not 0 <= j * BN < k.shape[2]:
        return
    key_head, batch, limits = tk.bid(1), tk.bid(2), reach(CAUSAL, window)[::-1]
    group = q.shape[1] // k.shape[1]

    keys, values = (load(x, (batch, key_head, j, 0), (BN, D)) for x in (k, v))
    d_keys = d_values = tk.zeros((BN, D), tk.float32)
    for head in range(key_head * group, (key_head + 1) * group):
        for i in tiles_in_reach(j, BN, BM, q.shape[2], limits):
            queries, upstream = (load(x, (batch, head, i, 0), (BM, D)) for x in (q, d_out))
            log_sums, deltas = (load(x, (batch, head, i), (BM,)) for x in (lse, delta))
            scores = masked(dot(keys, queries.T), j, i, q.shape[2], limits)
            d_weights = dot(values, upstream.T)
            used = weights = exp2(exponents(scores, scale, q.dtype) - log_sums)
            if seed is not None:
                stream = sequence * q.shape[1] + head
                kept = survivors(seed, dropout, stream, span(i, BM), span(j, BN)[:, None])
                factors = tk.where(kept, 1 / (1 - dropout), 0)
                used, d_weights = weights * factors, d_weights * factors
            d_values = tk.mma(used.astype(v.dtype), upstream, d_values)
            d_keys = tk.mma((weights * (d_weights - deltas)).astype(q.dtype), queries, d_keys)
    store(d_k, (batch, key_head, j, 0), d_keys * scale)
    store(d_v, (batch, key_head, j, 0), d_values)
