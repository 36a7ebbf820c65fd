"""What `num_warps` changes.

The compiler gives a thread 16 elements of the largest tile. A launch that asks for so few warps
that each thread would hold 32 or more gets 32. With only two outcomes, most of an autotuner's
configurations share their code, and it can still find the better one.
"""

from __future__ import annotations

import dataclasses

from tilekit.arch import WARP
from tilekit.ir.core import Kernel
from tilekit.ir.ops.tiles import Mma

_ELEMENTS_PER_WARP = 32 * WARP
_MOST_WARPS = 16  # A larger tile fills a multiprocessor, or is spread over several.


def follow_num_warps(kernel: Kernel, asked: int) -> None:
    largest = max((x.type.size for op in kernel.body.walk() for x in op.results), default=1)
    warps = largest // _ELEMENTS_PER_WARP
    # Tensor cores decide the warps for themselves, unless one warp can do all the work.
    most = 1 if kernel.body.find(Mma) else _MOST_WARPS
    if asked <= warps <= most and kernel.options.num_worker_warps is None:
        kernel.options = dataclasses.replace(kernel.options, num_worker_warps=warps)
