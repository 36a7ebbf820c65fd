"""Cross entropy over a large vocabulary. A block walks along one row of logits."""

import math
from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import FLOATS, INDICES, Array, as_rows, dtype_name, empty, require
from tilekit.ops.operations import Operation, needs_gradient, run
from tilekit.ops.pieces import LOG2_E, LOWEST, Flag, Integer, Size, exp2, span, store
from tilekit.ops.products import product, right_gradient

_REDUCTIONS = ("mean", "sum", "none")


def load_logits(logits: tk.Array, row: tk.Tile, j: Integer, size: int) -> tk.Tile:
    tile = tk.load(logits, (row, j), (1, size), padding_mode=tk.PaddingMode.NEG_INF)
    return tile.reshape((size,)).astype(tk.float32)


def store_gradient(
    logits: tk.Array, out: tk.Array, target: tk.Tile, lse: tk.Tile, factor: tk.Tile, size: int
) -> None:
    """From the end of the row, which is the likeliest to be in the cache."""
    row = tk.bid(0)
    for j in range(tk.cdiv(logits.shape[1], size) - 1, -1, -1):
        softmax = exp2((load_logits(logits, row, j, size) - lse) * LOG2_E)
        slope = tk.where(span(j, size) == target.astype(tk.int32), softmax - 1, softmax)
        store(out, (row, j), tk.where(factor == 0, 0, slope * factor))


@tk.kernel
def row_losses(
    logits: tk.Array,
    targets: tk.Array,
    losses: tk.Array,
    lse: tk.Array,
    ignored: int,
    OVERWRITE: Flag,
    TILE: Size,
) -> None:
    """`lse` gets the logarithm of each row's sum. `OVERWRITE` turns logits into their gradient."""
    row = tk.bid(0)
    target = tk.load(targets, row, ())
    counts = target != ignored
    assert not counts or 0 <= target < logits.shape[1], "a target is not one of the classes"
    chosen = tk.gather(logits, (row, target.astype(tk.int32))).astype(tk.float32)

    largest, total = tk.float32(LOWEST), tk.float32(0)
    for j in range(tk.cdiv(logits.shape[1], TILE)):
        tile = load_logits(logits, row, j, TILE)
        previous, largest = largest, tk.maximum(largest, tile.max())
        total = total * exp2((previous - largest) * LOG2_E) + exp2((tile - largest) * LOG2_E).sum()
    tk.store(losses, row, tk.where(counts, largest - chosen + tk.log(total), 0))
    tk.store(lse, row, largest + tk.log(total))
    if OVERWRITE:
        factor = counts.astype(tk.float32)
        store_gradient(logits, logits, target, largest + tk.log(total), factor, TILE)


@tk.kernel
def row_losses_backward(
    logits: tk.Array,
    targets: tk.Array,
    lse: tk.Array,
    d_losses: tk.Array,
    d_logits: tk.Array,
    ignored: int,
    TILE: Size,
) -> None:
    target, row_lse, factor = (tk.load(x, tk.bid(0), ()) for x in (targets, lse, d_losses))
    store_gradient(logits, d_logits, target, row_lse, tk.where(target == ignored, 0, factor), TILE)


def _tile_size(logits: Array) -> int:
    return 8192 if logits.shape[1] > 4096 else 1024


def _losses(logits: Array, targets: Array, ignored: int, overwrite: bool) -> tuple[Array, Array]:
    losses, lse = empty(logits, targets.shape, "float32"), empty(logits, targets.shape, "float32")
    row_losses[logits.shape[0]](
        logits, targets, losses, lse, ignored, overwrite, _tile_size(logits)
    )
    return losses, lse


@dataclass(frozen=True)
class CrossEntropy(Operation):
    ignored: int

    def forward(self, logits: Array, targets: Array) -> Any:
        losses, lse = _losses(logits, targets, self.ignored, overwrite=False)
        return losses, (logits, targets, lse)

    def backward(self, saved: Any, needed: Any, d_losses: Array) -> Any:
        logits = saved[0]
        d_logits, tile = empty(logits, logits.shape), _tile_size(logits)
        row_losses_backward[logits.shape[0]](*saved, d_losses, d_logits, self.ignored, tile)
        return d_logits, None


@dataclass(frozen=True)
class LinearCrossEntropy(Operation):
    ignored: int
    training: bool

    def forward(self, x: Array, weights: Array, targets: Array) -> Any:
        logits = product(x, weights)
        return _losses(logits, targets, self.ignored, self.training)[0], (x, weights, logits)

    def backward(self, saved: Any, needed: Any, d_losses: Array) -> Any:
        x, weights, d_logits = saved
        factors = d_losses[:, None]  # These scale the small matrices, not the logits' gradient.
        d_x = (product(d_logits, weights.T) * factors).to(x.dtype) if needed[0] else None
        scaled = (x * factors).to(x.dtype)
        return d_x, right_gradient(scaled, weights, d_logits) if needed[1] else None, None


def _reduced(
    operation: CrossEntropy | LinearCrossEntropy, reduction: str, x: Array, *others: Array
) -> Array:
    *weights, targets = others
    require("targets", targets, INDICES, x.shape[:-1])
    if reduction not in _REDUCTIONS:
        raise tk.TileValueError(f"`reduction` must be one of {_REDUCTIONS}, not {reduction!r}")
    losses = run(operation, as_rows(x), *weights, targets.reshape(math.prod(targets.shape)))
    if reduction == "mean":
        return losses.sum() / (targets != operation.ignored).sum(dtype=losses.dtype)
    return losses.sum() if reduction == "sum" else losses.reshape(targets.shape)


def cross_entropy(
    logits: Array, targets: Array, *, ignore_index: int = -100, reduction: str = "mean"
) -> Array:
    """The float32 loss of `logits` (..., classes) against the integer `targets` (...).

    `reduction` is "mean", "sum" or "none". Targets equal to `ignore_index` do not count.
    """
    require("logits", logits, FLOATS)
    return _reduced(CrossEntropy(ignore_index), reduction, logits, targets)


def linear_cross_entropy(
    x: Array, weights: Array, targets: Array, *, ignore_index: int = -100, reduction: str = "mean"
) -> Array:
    """`cross_entropy(matmul(x, weights), targets)`, in half the memory and in less time.

    The logits turn into their own gradient while they are still in the cache.
    """
    require("x", x, FLOATS)
    require("weights", weights, [dtype_name(x)], (x.shape[-1], "classes"))
    operation = LinearCrossEntropy(ignore_index, needs_gradient(x) or needs_gradient(weights))
    return _reduced(operation, reduction, x, weights, targets)
