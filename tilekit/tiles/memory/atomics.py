"""Atomic updates of array elements. Each element is updated atomically, in no fixed order."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.modes import AtomicFunction
from tilekit.ir.ops.memory import Atomic
from tilekit.ir.types import bfloat16, float16, float32, float64, int32, int64, uint32, uint64
from tilekit.language.elementwise import select
from tilekit.language.modes import MemoryOrder, MemoryScope
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.memory.access_options import ATOMIC_ORDERS, ordering
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.elements import Elements, indexed
from tilekit.tiles.memory.gathering import Indices

_INTEGERS = (int32, int64, uint32, uint64)
_WORDS = (*_INTEGERS, float32, float64)
_BITWISE = ("and", "or", "xor")
_DTYPES = {
    **dict.fromkeys(("add", "min", "max"), (*_WORDS, float16, bfloat16)),
    **dict.fromkeys(("xchg", "cas"), _WORDS),
    **dict.fromkeys(_BITWISE, _INTEGERS),
}


def update_atomically(
    function: AtomicFunction,
    elements: Elements,
    update: object,
    memory_order: object,
    memory_scope: object,
    expected: object = None,
) -> Tile:
    """Apply an atomic function to `elements`, and give their old values."""
    base, dtype, offsets, mask, raw = elements
    if dtype not in _DTYPES[function]:
        choices = ", ".join(map(str, _DTYPES[function]))
        raise TileTypeError(f"atomic {function} works on {choices}, not on {dtype}")
    if function in _BITWISE and isinstance(update, Tile) and update.dtype is not dtype:
        raise TileTypeError(f"atomic {function} on {dtype} cannot take an update of {update.dtype}")
    values = elements.one_each(update, "the update")
    compared = elements.one_each(expected, "the expected value") if function == "cas" else None
    order, scope = ordering(memory_order, memory_scope, ATOMIC_ORDERS)
    atomic = Atomic(function, base, offsets, mask, values, compared, order, scope, raw=raw)
    old = current().emit(atomic)
    return Tile(old if compared is None or mask is None else select(mask, old, compared))


@builtin
def atomic_cas(
    array: Array,
    indices: Indices,
    expected: TileLike,
    desired: TileLike,
    /,
    *,
    mask: TileLike | None = None,
    check_bounds: bool = True,
    memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
    memory_scope: MemoryScope = MemoryScope.DEVICE,
) -> Tile:
    """Atomically write `desired` to each element that has the bits of `expected`.

    `indices` and `mask` are as in `gather`. Gives the old values, or `expected` where it skips.
    """
    elements = indexed(array, indices, check_bounds, mask)
    return update_atomically("cas", elements, desired, memory_order, memory_scope, expected)


def _atomic(function: AtomicFunction, effect: str) -> Callable[..., Tile]:
    def atomic(
        array: Array,
        indices: Indices,
        update: TileLike,
        /,
        *,
        mask: TileLike | None = None,
        check_bounds: bool = True,
        memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
    ) -> Tile:
        elements = indexed(array, indices, check_bounds, mask)
        return update_atomically(function, elements, update, memory_order, memory_scope)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{function}"
    atomic.__doc__ = (
        f"Atomically {effect}, and give the old values.\n\n"
        "`indices` and `mask` are as in `gather`. An element that is skipped gives zero."
    )
    return builtin(atomic)


atomic_xchg = _atomic("xchg", "replace each element with `update`")
atomic_add = _atomic("add", "add `update` to each element")
atomic_min = _atomic("min", "replace each element with the `minimum` of it and `update`")
atomic_max = _atomic("max", "replace each element with the `maximum` of it and `update`")
atomic_and = _atomic("and", "clear the bits of each element that `update` lacks")
atomic_or = _atomic("or", "set the bits of each element that `update` has")
atomic_xor = _atomic("xor", "flip the bits of each element that `update` has")
