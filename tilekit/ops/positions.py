"""Rotary position embedding."""

from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import FLOATS, Array, empty_like, require
from tilekit.ops.operations import Operation, needs_gradient, run
from tilekit.ops.pieces import Flag, Size, load_float32, store

_ROWS = 32


@tk.kernel
def rotate(
    x: tk.Array,
    cos: tk.Array,
    sin: tk.Array,
    out: tk.Array,
    INTERLEAVED: Flag,
    BACKWARD: Flag,
    PAIRS: Size,
) -> None:
    """The grid is (tiles of positions x heads, batch). Heads vary fastest, and share angles."""
    (i, head), batch = divmod(tk.bid(0), x.shape[1]), tk.bid(1)
    angles = (i, 0) if cos.ndim == 2 else (batch, i, 0)
    cosines, sines = (load_float32(table, angles, (_ROWS, PAIRS)) for table in (cos, sin))
    if BACKWARD:
        sines = -sines

    def turned(first: tk.Tile, second: tk.Tile) -> tuple[tk.Tile, tk.Tile]:
        return first * cosines - second * sines, first * sines + second * cosines

    if INTERLEAVED:
        pairs = load_float32(x, (batch, head, i, 0), (_ROWS, 2 * PAIRS)).reshape((_ROWS, PAIRS, 2))
        pairs = tk.stack(turned(pairs[:, :, 0], pairs[:, :, 1]), axis=2)
        store(out, (batch, head, i, 0), pairs.reshape((_ROWS, 2 * PAIRS)))
    else:
        halves = [load_float32(x, (batch, head, i, j), (_ROWS, PAIRS)) for j in (0, 1)]
        for j, half in enumerate(turned(*halves)):
            store(out, (batch, head, i, j), half)


@dataclass(frozen=True)
class Rotary(Operation):
    interleaved: bool

    def rotated(self, x: Array, cos: Array, sin: Array, backward: bool) -> Array:
        (batch, heads, length, size), out = x.shape, empty_like(x)
        grid = tk.cdiv(length, _ROWS) * heads, batch
        rotate[grid](x, cos, sin, out, self.interleaved, backward, size // 2)
        return out

    def forward(self, x: Array, cos: Array, sin: Array) -> Any:
        return self.rotated(x, cos, sin, False), (cos, sin)

    def backward(self, saved: Any, needed: Any, d_out: Array) -> Any:
        return self.rotated(d_out, saved[0], saved[1], True), None, None


def rotary(x: Array, cos: Array, sin: Array, *, interleaved: bool = False) -> Array:
    """Turn pairs of features of `x`, of (batch, heads, length, size), by their position's angles.

    `cos` and `sin` are (length, size / 2), or (batch or 1, length, size / 2). Feature `n` is paired
    with `n + size / 2`, or with its neighbour if `interleaved`.
    """
    require("x", x, FLOATS, ("batch", "heads", "length", "size"))
    batch, _, length, size = x.shape
    if size % 2 or size == 0:
        raise tk.TileValueError(f"a head of size {size} cannot be cut into pairs")
    require("cos", cos, FLOATS)
    require("sin", sin, FLOATS, cos.shape)
    if cos.ndim == 3 and cos.shape[0] == 1:
        cos, sin = cos[0], sin[0]
    require("cos", cos, FLOATS, (batch, length, size // 2)[-max(cos.ndim, 2) :])
    if needs_gradient(cos) or needs_gradient(sin):
        raise tk.TileUnsupportedFeatureError("rotary() has no gradient for `cos` and `sin`")
    return run(Rotary(bool(interleaved)), x, cos, sin)
