"""The kernels of `tilekit.ops` that cuTile cannot compile."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.configurations import UNTUNED, cdiv, next_power_of_two, table
from benchmarks.device import DEVICE, Launch
from benchmarks.problems import EPSILON
from tilekit.ops import matmul
from tilekit.ops.flash_kernels import attend
from tilekit.ops.norms import normalize

_ATTENTION = table("BM BN", (128, 128), (192, 128), (128, 64), (256, 64), (64, 128))
_DROPOUT = table("BM BN", (128, 128), (64, 128), (128, 64))


def _attention(
    fitted: Callable[[int], int],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    out: Tensor,
    **options: Any,
) -> Launch:
    batch, heads, length, size = q.shape
    launch = attend[cdiv(length, options["BM"]), heads, batch]
    return partial(launch, q, k, v, out, 1 / math.sqrt(size), causal, fitted(size), **options)


def _dropout(q: Tensor, k: Tensor, v: Tensor, p: float, out: Tensor, **tiles: int) -> Launch:
    seed = torch.ones(1, dtype=torch.int64, device=DEVICE)
    return _attention(int, q, k, v, False, out, seed=seed, dropout=p, **tiles)


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor, ROWS: int) -> Launch:
    launch, center = normalize[cdiv(len(x), ROWS)], bias is not None
    return partial(launch, x, None, weight, bias, out, None, EPSILON, center, ROWS, x.shape[1])


def _rms_norm(x: Tensor, weight: Tensor, out: Tensor, ROWS: int) -> Launch:
    return _layer_norm(x, weight, None, out, ROWS)


def kernels(pads: bool) -> dict[str, Any]:
    attention = partial(_attention, next_power_of_two if pads else int), _ATTENTION
    return {
        "layer_norm": (_layer_norm, table("ROWS", (1,))),
        "rms_norm": (_rms_norm, table("ROWS", (2,), (4,), (1,), (8,))),
        "matmul_split": (lambda a, b, _: partial(matmul, a, b), UNTUNED),
        "attention": attention,
        "attention_fitted": attention,
        "attention_dropout": (_dropout, _DROPOUT),
    }
