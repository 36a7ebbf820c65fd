"""Cross entropy over a large vocabulary. A block walks along one row of logits."""

import math
from dataclasses import dataclass
from typing import Any

import tilekit as tk
from tilekit.ops.arrays import (
    FLOATS,
    INDICES,
    Array,
    as_rows,
    autocast,
    dtype_name,
    empty,
    require,
    whole_number,
)
from tilekit.ops.operations import Operation, needs_gradient, run
from tilekit.ops.pieces import LOG2_E, LOWEST, Flag, Integer, Size, exp2, span, store
from tilekit.ops.products import product, right_gradient

_REDUCTIONS = ("mean", "sum", "none")


def load_logits(logits: tk.Array, row: tk.Tile, j: Integer, size: int) -> tk.Tile:
    tile = tk.load(logits, (row, j), (1, size), padding_mode=tk.PaddingMode.NEG_INF)
    return tile.reshape((size,)).astype(tk.float32)


def store_gradient(
    logits: tk.Array, out: tk.Array, target: tk.Tile, lse: Any, factor: tk.Tile, size: int
) -> None:
    """From the end of the row, which is the likeliest to be in the cache."""
    row, (largest, log_total) = tk.bid(0), lse
    for j in range(tk.cdiv(logits.shape[1], size) - 1, -1, -1):
        softmax = exp2((load_logits(logits, row, j, size) - largest) * LOG2_E - log_total)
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
    """`OVERWRITE` turns the logits into their gradient.

    `lse` gets each row's largest logit, and log2 of its sum of exponentials relative to that. Were
    the two added, a huge logit would swallow the other term.
    """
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
    tk.store(lse, (row, 0), largest)
    tk.store(lse, (row, 1), tk.log2(total))
    if OVERWRITE:
        factor = counts.astype(tk.float32)
        store_gradient(logits, logits, target, (largest, tk.log2(total)), factor, TILE)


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
    target, factor = (tk.load(x, tk.bid(0), ()) for x in (targets, d_losses))
    row_lse = [tk.load(lse, (tk.bid(0), n), ()) for n in (0, 1)]
    store_gradient(logits, d_logits, target, row_lse, tk.where(target == ignored, 0, factor), TILE)


def _tile_size(logits: Array) -> int:
    return 8192 if logits.shape[1] > 4096 else 1024


def _losses(logits: Array, targets: Array, ignored: int, overwrite: bool) -> tuple[Array, Array]:
    rows = logits.shape[0]
    losses, lse = empty(logits, (rows,), "float32"), empty(logits, (rows, 2), "float32")
    row_losses[rows](logits, targets, losses, lse, ignored, overwrite, _tile_size(logits))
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
        losses, _ = _losses(logits, targets, self.ignored, self.training)
        return losses, (x, weights, targets, logits)

    def backward(self, saved: Any, needed: Any, d_losses: Array) -> Any:
        x, weights, targets, d_logits = saved
        # These scale the small matrices, not the logits' gradient. A mean of no rows gives inf.
        factors = d_losses.masked_fill(targets == self.ignored, 0)[:, None]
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
    return _reduced(
        CrossEntropy(whole_number("ignore_index", ignore_index)), reduction, logits, targets
    )


def linear_cross_entropy(
    x: Array, weights: Array, targets: Array, *, ignore_index: int = -100, reduction: str = "mean"
) -> Array:
    """`cross_entropy(matmul(x, weights), targets)`, in half the memory and in less time.

    The logits turn into their own gradient while they are still in the cache.
    """
    x, weights = autocast(x, weights)
    require("x", x, FLOATS)
    require("weights", weights, [dtype_name(x)], (x.shape[-1], "classes"))
    training = needs_gradient(x) or needs_gradient(weights)
    operation = LinearCrossEntropy(whole_number("ignore_index", ignore_index), training)
    return _reduced(operation, reduction, x, weights, targets)
