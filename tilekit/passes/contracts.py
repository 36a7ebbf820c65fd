"""What each pass needs from earlier passes, and what it gives to later ones.

The pipeline calls the passes in a fixed order. These declarations only check that order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Set
from enum import StrEnum
from typing import Concatenate, ParamSpec

from tilekit.errors import TileInternalError
from tilekit.ir.core import Kernel

P = ParamSpec("P")
Pass = Callable[Concatenate[Kernel, P], None]


class Stage(StrEnum):
    """Something that a pass has made true of a kernel."""

    SIMPLIFIED = "duplicate and unused ops are gone"
    HOISTED = "loop invariants are outside their loops"
    VECTORS = "each memory access has its vector width"
    UNITS = "each mma is a product on a chosen unit"
    TMA_RINGS = "the loads that TMA can do fill rings"
    COPY_RINGS = "the loads that cp.async can do fill rings"
    WAITS = "each wgmma is awaited"
    LAYOUTS = "each tile has a layout"
    EXCHANGES = "data moves between warps only through shared buffers"
    ROLES = "the producer and the consumers have their own code"
    RING_DEPTHS = "each TMA ring has its number of slots"
    OFFSETS = "each shared buffer has its offset"
    BARRIERS = "the barriers are in place"
    INVARIANT_READS = "the reads of unchanging arrays are marked"
    NARROW_INTEGERS = "integers are as narrow as their ranges allow"


DECLARED_PASSES: set[str] = set()  # Complete once `pipeline` has been imported.

# Each is called after every pass, with the pass's name and the kernel, which it must not change.
observers: list[Callable[[str, Kernel], None]] = []


def kernel_pass(
    *,
    needs: Set[Stage] = frozenset(),
    gives: Set[Stage] = frozenset(),
    before: Set[Stage] = frozenset(),
) -> Callable[[Pass[P]], Pass[P]]:
    """Declare a function that rewrites a kernel in place.

    The kernel must have reached every stage in `needs` and none in `before`. That is checked only
    in the pipeline, so that a test can run one pass on IR that was written by hand.
    """

    def declare(function: Pass[P]) -> Pass[P]:
        name = function.__name__
        DECLARED_PASSES.add(name)

        @functools.wraps(function)
        def run(kernel: Kernel, /, *args: P.args, **kwargs: P.kwargs) -> None:
            if kernel.stages is not None:
                if missing := needs - kernel.stages:
                    raise TileInternalError(f"compiler bug: {name} runs before {min(missing)}")
                if passed := before & kernel.stages:
                    raise TileInternalError(f"compiler bug: {name} runs after {min(passed)}")
                kernel.stages |= gives
            function(kernel, *args, **kwargs)
            for observer in observers:
                observer(name, kernel)

        return run

    return declare
