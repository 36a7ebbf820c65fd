"""The passes that every kernel gets, before those for tiles or for threads."""

from __future__ import annotations

import importlib

from tilekit.arch import Arch
from tilekit.ir.core import Kernel
from tilekit.ir.verifier import verify
from tilekit.passes.contracts import DECLARED_PASSES
from tilekit.passes.prepare.failures import stop_after_failures
from tilekit.passes.prepare.padding import pad_tiles
from tilekit.passes.prepare.simplify import (
    accumulate_in_products,
    fuse_multiply_adds,
    simplify,
)
from tilekit.passes.prepare.variables import check_constant_accesses, check_constant_size
from tilekit.passes.threads.kernels import prepare_thread_kernel


def pass_names() -> list[str]:
    importlib.import_module("tilekit.passes.pipeline")  # Importing a pass is what declares it.
    return sorted(DECLARED_PASSES)


def run_passes(kernel: Kernel, arch: Arch) -> None:
    """Rewrite what the front end emitted, in place, until it is ready to be lowered."""
    verify(kernel, "the front end")
    kernel.stages = frozenset()
    pad_tiles(kernel)
    stop_after_failures(kernel)
    simplify(kernel)
    if kernel.variables:
        check_constant_accesses(kernel)
    check_constant_size(kernel)
    accumulate_in_products(kernel)
    fuse_multiply_adds(kernel)
    if kernel.model == "thread":
        prepare_thread_kernel(kernel, arch)
    else:
        # These passes are slow to import, and a thread kernel needs none of them.
        from tilekit.passes.pipeline import prepare_tile_kernel

        prepare_tile_kernel(kernel, arch)
    verify(kernel, "the passes")
