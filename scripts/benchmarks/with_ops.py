"""The kernels of `tilekit.ops` that no example has, and that cuTile cannot compile."""

import math
from functools import partial

import torch
from torch import Tensor

from benchmarks.configurations import cdiv, table
from benchmarks.device import DEVICE, Launch
from tilekit.ops.flash_kernels import attend


def _attention(q: Tensor, k: Tensor, v: Tensor, p: float, out: Tensor, **tiles: int) -> Launch:
    batch, heads, length, size = q.shape
    launch = attend[cdiv(length, tiles["BM"]), heads, batch]
    dropout = {"seed": torch.ones(1, dtype=torch.int64, device=DEVICE), "dropout": p}
    return partial(launch, q, k, v, out, 1 / math.sqrt(size), False, size, **tiles, **dropout)


KERNELS = {"attention_dropout": (_attention, table("BM BN", (128, 128), (64, 128), (128, 64)))}
