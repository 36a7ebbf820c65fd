"""Attention for one new token of each sequence, against keys and values that lie in pages.

One query cannot keep a GPU busy. So the heads that share a key head form the rows of one tile, and
several blocks each take a part of the sequence. A second kernel joins the parts.
"""

import math
from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import FLOATS, INDICES, Array, dtype_name, empty, require
from tilekit.ops.flash import checked_scale
from tilekit.ops.flash_kernels import continue_softmax, dot, finish_softmax, start_softmax
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import ENOUGH_BLOCKS, Size, exp2, load, span, store

_KEYS = 64
_MOST_PARTS = 32
_ENTRIES = 512


@tk.kernel
def attend_to_part(
    q: tk.Array,
    k: tk.Array,
    v: tk.Array,
    table: tk.Array,
    lengths: tk.Array,
    parts: tk.Array,
    lse: tk.Array,
    scale: float,
    PAGE: Size,
    ROWS: Size,
    D: Size,
) -> None:
    """`q` is (batch, key heads, heads in a group, size). The grid is (tiles of q, parts, batch)."""
    (i, head), part, batch = divmod(tk.bid(0), q.shape[1]), tk.bid(1), tk.bid(2)
    length = tk.minimum(tk.load(lengths, batch, ()), table.shape[1] * PAGE).astype(tk.int32)
    count, features = tk.cdiv(length, _KEYS), tk.arange(D, dtype=tk.int32)

    queries, state = load(q, (batch, head, i, 0), (ROWS, D)), start_softmax(ROWS, D)
    for j in range(count * part // parts.shape[2], count * (part + 1) // parts.shape[2]):
        tokens = span(j, _KEYS)[:, None]
        pages = tk.gather(table, (batch, tokens // PAGE))
        # The rest of a last page may hold anything, and a weight of zero would not hide a NaN.
        keys, values = (
            tk.gather(x, (pages, tokens % PAGE, head, features), mask=tokens < length)
            for x in (k, v)
        )
        scores = tk.where(span(j, _KEYS) < length, dot(queries, keys.T), -math.inf)
        weights, (row_max, row_sum, total) = continue_softmax(state, scores, scale, tk.float32)
        state = row_max, row_sum, tk.mma(weights.astype(v.dtype), values, total)
    result, log_sums = finish_softmax(state)
    store(parts, (batch, head, part, i, 0), result)
    store(lse, (batch, head, part, i), log_sums)


def check_pages(table: tk.Array, lengths: tk.Array, batch: tk.Tile, pages: int, page: int) -> None:
    length = tk.load(lengths, batch, ())
    assert 0 <= length <= table.shape[1] * page, "a length does not fit in its row of `table`"
    used = tk.cdiv(length.astype(tk.int32), page)
    for j in range(tk.cdiv(used, _ENTRIES)):
        numbers = load(table, (batch, j), (_ENTRIES,))
        is_unused = span(j, _ENTRIES) >= used
        tk.assert_(is_unused | (numbers >= 0) & (numbers < pages), "a page is not in the cache")


@tk.kernel
def join_parts(
    parts: tk.Array,
    lse: tk.Array,
    out: tk.Array,
    table: tk.Array,
    lengths: tk.Array,
    pages: int,
    PAGE: Size,
    D: Size,
) -> None:
    """The grid is (heads + 1, batch). Assertions would slow the products down, so they are here."""
    if tk.bid(0) == out.shape[1]:
        check_pages(table, lengths, tk.bid(1), pages, PAGE)
        return
    (head, member), batch = divmod(tk.bid(0), parts.shape[3]), tk.bid(1)
    every = tk.arange(_MOST_PARTS, dtype=tk.int32)[:, None]
    log_sums = tk.gather(lse, (batch, head, every, member), padding_value=-math.inf)
    results = tk.gather(parts, (batch, head, every, member, tk.arange(D, dtype=tk.int32)))
    shares = exp2(log_sums - log_sums.max())
    store(out, (batch, tk.bid(0), 0), (results * shares).sum(0) / shares.sum())


@dataclass(frozen=True)
class PagedAttention(Operation):
    scale: float

    def forward(self, q: Array, k: Array, v: Array, table: Array, lengths: Array) -> Any:
        (batch, heads, size), (_, page, key_heads, _) = q.shape, k.shape
        group = heads // key_heads
        count = tk.cdiv(4 * ENOUGH_BLOCKS, max(batch * key_heads, 1))
        count = max(1, min(count, _MOST_PARTS, table.shape[1] * page // (4 * _KEYS)))
        parts = empty(q, (batch, key_heads, count, group, size), "float32")
        lse, out = empty(parts, parts.shape[:4]), empty(q, q.shape)
        grouped = q.reshape(batch, key_heads, group, size)
        rows = min(16 * tk.cdiv(max(group, 1), 16), 32 if dtype_name(q) == "float32" else 128)
        attend_to_part[key_heads * tk.cdiv(group, rows), count, batch](
            grouped, k, v, table, lengths, parts, lse, self.scale, page, rows, size
        )
        join_parts[heads + 1, batch](parts, lse, out, table, lengths, k.shape[0], page, size)
        return out, ()


def paged_attention(
    q: Array, k: Array, v: Array, table: Array, lengths: Array, *, scale: float | None = None
) -> Array:
    """Attend from `q` (batch, heads, size) to caches of (pages, page size, key heads, size).

    Sequence `b` has `lengths[b]` tokens, in the pages that row `b` of `table` lists.
    """
    require("q", q, FLOATS, ("batch", "heads", "size"))
    require("k", k, [dtype_name(q)], ("pages", "page size", "key heads", q.shape[2]))
    require("v", v, [dtype_name(q)], k.shape)
    require("table", table, INDICES, (q.shape[0], "pages"))
    require("lengths", lengths, INDICES, q.shape[:1])
    if k.shape[1] == 0:
        raise tk.TileValueError("a page must hold at least one token")
    scale = checked_scale(q.shape[1], k.shape[2], q.shape[2], scale)
    return run(PagedAttention(scale), q, k, v, table, lengths)
