"""Raises `OutOfResources` for a configuration that does not fit, so that autotuners skip it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from tilekit.arch import Arch
from tilekit.errors import Location, TileSharedMemoryError, located
from tilekit.frontend.staging import current
from tilekit.ir.core import Kernel
from tilekit.ir.ops.control import AnyLoop, For
from tilekit.ir.ops.memory import Gather
from tilekit.triton.errors import OutOfResources

# The `num_stages` of each `tl.range` in a kernel, by the file and line of the call and its callers.
_stages = WeakKeyDictionary[Kernel, dict[str, int]]()


@contextmanager
def reporting_resources() -> Iterator[None]:
    """Give Triton's name to a lack of shared memory."""
    try:
        yield
    except TileSharedMemoryError as error:
        shortage = OutOfResources(error.required, error.limit, "shared memory")
        shortage.location, shortage.hint = error.location, error.hint
        raise shortage from None


def _line(location: Location | None) -> str:
    return " ".join(map(str, location.chain() if location else ()))


def note_stages(count: int) -> None:
    """Remember that the loop on the current line asks for `count` stages."""
    _stages.setdefault(current().kernel, {})[_line(current().location)] = count


def check_stages(kernel: Kernel, arch: Arch) -> None:
    """Refuse a loop that asks for more stages of one load than shared memory holds.

    Only what Triton would always stage counts: an inner loop's only load, of whole words.
    """
    asked = _stages.get(kernel)
    for loop in kernel.body.find(For) if asked else ():
        loads = [op for op in loop.body.ops if isinstance(op, Gather) and op.order == "weak"]
        if asked and len(loads) == 1 and not loop.body.find(AnyLoop):
            tile = loads[0].result.type
            required = (asked.get(_line(loop.location), 1) - 1) * tile.nbytes
            if tile.dtype.itemsize >= 4 and required > arch.shared_limit:
                with located(loop.location):
                    raise OutOfResources(required, arch.shared_limit, "shared memory")
