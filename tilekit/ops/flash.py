"""Attention: its arguments, its tiles and its launches. The kernels are in `flash_kernels`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilekit as tk
from tilekit.ops import flash_kernels as kernels
from tilekit.ops.arrays import (
    FLOATS,
    INDICES,
    Array,
    autocast,
    dtype_name,
    empty,
    empty_like,
    get_torch,
    is_torch,
    require,
    whole_number,
)
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import checked_starts, ragged_tile_count

_LARGEST_HEAD = 256


def _tiles(q: Array, dropout: float) -> tuple[tuple[int, int], ...]:
    """The queries and keys in a tile: of the forward pass, the queries' gradient and the keys'."""
    size = q.shape[3]
    if dtype_name(q) == "float32":
        return (32, 32), (32, 32), (32, 32)
    if size > 128:
        return (128, 64), (64, 32), (32, 64)
    if size <= 64:
        return (128 if dropout else 64, 128), (128, 64), (64, 128)
    return (128, 128), (128, 64), (32 if dropout else 64, 128)  # Dropout needs registers too.


def _grid(x: Array, starts: Array, tile: int) -> tuple[int, int, int]:
    batch, heads, length, _ = x.shape
    tiles = tk.cdiv(length, tile) if starts is None else ragged_tile_count(length, starts, tile)
    return tiles, heads, batch


def _output(like: Array, starts: Array) -> Array:
    out = empty_like(like)
    if starts is not None:
        out[...] = 0  # No block writes the tokens that are in no sequence.
    return out


@dataclass(frozen=True)
class Attention(Operation):
    scale: float
    causal: bool
    window: int | None
    dropout: float

    def forward(self, q: Array, k: Array, v: Array, starts: Array, seed: Array) -> Any:
        out, lse = _output(q, starts), empty(q, q.shape[:3], "float32")
        tile = _tiles(q, self.dropout)[0]
        options = lse, starts, self.window, seed, self.dropout
        kernels.attend[_grid(q, starts, tile[0])](
            q, k, v, out, self.scale, self.causal, q.shape[3], *tile, *options
        )
        return out, (q, k, v, out, lse, starts, seed)

    def backward(self, saved: Any, needed: Any, d_out: Array) -> Any:
        q, k, v, out, lse, starts, seed = saved
        d_q, d_k, d_v = [_output(x, starts) for x in (q, k, v)]
        _, by_query, by_key = _tiles(q, self.dropout)
        common = empty_like(lse), self.scale, self.causal, q.shape[3]
        options = lse, starts, self.window, seed, self.dropout
        kernels.query_gradients[_grid(q, starts, by_query[0])](
            q, k, v, out, d_out, d_q, *common, *by_query, *options
        )
        kernels.key_gradients[_grid(k, starts, by_key[1])](
            q, k, v, d_out, d_k, d_v, *common, *by_key, *options
        )
        return d_q, d_k, d_v, None, None


def _seed_array(like: Array, seed: int | None) -> Array:
    """In an array, so that a CUDA graph can draw a new seed each time that it is replayed."""
    if seed is None and is_torch(like):
        return get_torch().randint(2**62, (1,), device=like.device)
    seed = np.random.randint(2**62) if seed is None else whole_number("seed", seed)
    out = empty(like, (1,), "int64")
    out[...] = seed if seed < 2**63 else seed - 2**64  # torch's own seeds are unsigned.
    return out


def checked_scale(heads: int, key_heads: int, size: int, scale: float | None) -> float:
    """The factor for the scores, once the heads are known to suit the kernels."""
    if key_heads == 0 or heads % key_heads:
        raise tk.TileValueError(f"{heads} heads cannot share {key_heads} key heads evenly")
    if not 1 <= size <= _LARGEST_HEAD:
        raise tk.TileValueError(f"the head size must be from 1 to {_LARGEST_HEAD}, not {size}")
    if scale is not None and not 0 < scale < math.inf:
        raise tk.TileValueError(f"`scale` must be positive and finite, not {scale}")
    return 1 / math.sqrt(size) if scale is None else float(scale)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
    seed: int | None = None,
    starts: Array = None,
) -> Array:
    """`softmax(q @ k.T * scale) @ v`, on arrays of (batch, heads, length, head size).

    `k` and `v` may have another length, and fewer heads, which groups of queries then share.

    Args:
        causal: Query `i` sees no key past position `i`.
        window: A query sees only keys that are fewer than this many positions from it.
        scale: By default, one over the root of the head size.
        dropout: The chance that a weight is dropped.
        seed: For dropout. By default it is drawn from torch's generator, or from NumPy's.
        starts: For a ragged batch. The arrays are then (tokens, heads, head size), and sequence
            `s` has tokens `starts[s]` to `starts[s + 1]`. Tokens in no sequence give zeros.
    """
    q, k, v = autocast(q, k, v)
    if starts is None:
        require("q", q, FLOATS, ("batch", "heads", "length", "size"))
        require("k", k, [dtype_name(q)], (q.shape[0], "key heads", "length", q.shape[3]))
    else:
        require("starts", starts, INDICES, ("sequences + 1",))
        require("q", q, FLOATS, ("tokens", "heads", "size"))
        require("k", k, [dtype_name(q)], (q.shape[0], "key heads", q.shape[2]))
        if starts.shape[0] < 2:
            raise tk.TileValueError("`starts` must hold the start and the end of a sequence")
    require("v", v, [dtype_name(q)], k.shape)
    scale = checked_scale(q.shape[1], k.shape[1], q.shape[-1], scale)
    if window is not None and window < 1:
        raise tk.TileValueError(f"`window` must be at least 1, not {window}")
    if not 0 <= dropout < 1:
        raise tk.TileValueError(f"`dropout` must be at least 0 and less than 1, not {dropout}")

    if starts is not None:
        starts = checked_starts(starts, q)
        q, k, v = [x.swapaxes(0, 1)[None] for x in (q, k, v)]
    if window is not None:
        longest = max(q.shape[2], k.shape[2])  # A position plus the window must fit int32.
        window = whole_number("window", min(window, longest))
    seeds = _seed_array(q, seed) if dropout else None
    out = run(Attention(scale, bool(causal), window, float(dropout)), q, k, v, starts, seeds)
    return out if starts is None else out[0].swapaxes(0, 1)
