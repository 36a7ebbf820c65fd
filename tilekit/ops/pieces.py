"""Pieces that several kernels share."""

import math
from typing import TypeAlias

import tilekit as tk
from tilekit.ops.arrays import Array, empty

Size: TypeAlias = tk.Constant[int]
Flag: TypeAlias = tk.Constant[bool]
Integer: TypeAlias = tk.Tile | int
Index: TypeAlias = tuple[Integer, ...]

LOG2_E = math.log2(math.e)
# A running maximum starts at the least float32: -inf would give NaN while all it has seen is -inf.
LOWEST = -(2 - 2**-23) * 2**127
ENOUGH_BLOCKS = 132  # As many as an H100 has multiprocessors. Fixed, so that sums keep their order.


def load(x: tk.Array, index: Index, shape: tuple[int, ...]) -> tk.Tile:
    """A tile of the last axes of `x`, with zeros past its edges. `index` covers every axis."""
    ones = (1,) * (x.ndim - len(shape))
    return tk.load(x, index, ones + shape, padding_mode=tk.PaddingMode.ZERO).reshape(shape)


def load_float32(x: tk.Array, index: Index, shape: tuple[int, ...]) -> tk.Tile:
    return load(x, index, shape).astype(tk.float32)


def store(x: tk.Array, index: Index, tile: tk.Tile) -> None:
    """The reverse of `load`, rounding to the dtype of `x`."""
    tk.store(x, index, tile.astype(x.dtype).reshape((1,) * (x.ndim - tile.ndim) + tile.shape))


def span(i: Integer, size: int) -> tk.Tile:
    """The positions that tile `i` covers along an axis."""
    return i * size + tk.arange(size, dtype=tk.int32)


def exp2(x: tk.Tile) -> tk.Tile:
    """One instruction, where `tk.exp` takes several."""
    return tk.exp2(x, flush_to_zero=True)


@tk.kernel
def copy_starts(starts: tk.Array, out: tk.Array, rows: int) -> None:
    at = span(tk.bid(0), 256)
    start, stop = (tk.gather(starts, at + end, padding_value=rows) for end in (0, 1))
    tk.assert_((start >= 0) & (start <= stop), "`starts` decreases, or is out of range")
    tk.scatter(out, at, start.astype(tk.int32))


def checked_starts(starts: Array, x: Array) -> Array:
    """As int32, in the library of `x`. An assertion in a kernel of products would slow it down."""
    out = empty(x, starts.shape, "int32")
    copy_starts[tk.cdiv(starts.shape[0], 256)](starts, out, x.shape[0])
    return out


def ragged_tile_count(rows: int, starts: Array, tile: int) -> int:
    """How many tiles cover the segments that begin at `starts`, at most."""
    return rows // tile + starts.shape[0] - 1


def find_segment(starts: tk.Array, number: tk.Tile, rows: int) -> tuple[tk.Tile, ...]:
    """The segment that has tile `number`, the tile's index in it, and its start and stop.

    Segment `s` numbers its tiles from `starts[s] // rows + s`. That leaves room for a partial tile
    at the end of each, and the host never has to read `starts`.
    """

    def start(segment: tk.Tile) -> tk.Tile:
        return tk.load(starts, segment, ())

    low, high = tk.int32(0), starts.shape[0] - 1
    while high - low > 1:
        middle = (low + high) // 2
        if start(middle) // rows + middle <= number:
            low = middle
        else:
            high = middle
    return low, number - start(low) // rows - low, start(low), start(low + 1)


@tk.kernel
def add_parts(parts: tk.Array, out: tk.Array, PARTS: Size, COLUMNS: Size) -> None:
    j, total = tk.bid(0), tk.zeros((PARTS, COLUMNS), tk.float32)
    for i in range(tk.cdiv(parts.shape[0], PARTS)):
        total += load(parts, (i, j), (PARTS, COLUMNS))
    store(out, (j,), total.sum(0))


def sum_of_parts(parts: Array, dtype: str) -> Array:
    """Add up what several blocks computed, in a fixed order, as atomics would not."""
    size = math.prod(parts.shape[1:])
    out = empty(parts, parts.shape[1:], dtype)
    rows, columns = (128, 16) if parts.shape[0] > 32 else (1, 1024)
    grid = tk.cdiv(size, columns)
    add_parts[grid](parts.reshape(parts.shape[0], size), out.reshape(size), rows, columns)
    return out
