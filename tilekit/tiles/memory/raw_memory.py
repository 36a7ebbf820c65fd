"""An array's memory, addressed by offsets from its first element."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Self

from tilekit.frontend.staging import Staged, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import AtomicFunction
from tilekit.ir.types import DType, bool_, int64
from tilekit.language.broadcasting import broadcast
from tilekit.language.elementwise import select
from tilekit.language.methods import method_of
from tilekit.language.modes import MemoryOrder, MemoryScope
from tilekit.language.operands import converted, literal
from tilekit.language.printing.checks import check_access
from tilekit.language.tile import Tile, TileLike
from tilekit.tiles.memory.access_options import check_latency
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.atomics import update_atomically
from tilekit.tiles.memory.elements import Elements, integers, or_masked


def _atomic(function: AtomicFunction) -> Callable[..., Tile]:
    def method(
        self: RawArrayMemory,
        offset: TileLike,
        update: TileLike,
        /,
        *,
        mask: TileLike | None = None,
        memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
    ) -> Tile:
        elements = _elements(self, offset, mask)
        return update_atomically(function, elements, update, memory_order, memory_scope)

    method.__name__ = method.__qualname__ = f"atomic_{function}_offset"
    method.__doc__ = f"`atomic_{function}` on the elements at `offset` where `mask` holds."
    return method


class RawArrayMemory(Staged):
    """Memory that is addressed in elements from a base, with no shape.

    Only a debug build checks offsets, against the array's `lowest` and `highest`.
    """

    def __init__(self, base: Value, lowest: Value, highest: Value, dtype: DType, name: str):
        self.base, self.lowest, self.highest = base, lowest, highest
        self.dtype, self.name = dtype, name

    def flatten(self) -> Sequence[Value]:
        return self.base, self.lowest, self.highest

    def rebuild(self, values: Sequence[Value]) -> Self:
        base, lowest, highest = values
        return type(self)(base, lowest, highest, self.dtype, self.name)

    def structure(self) -> Hashable:
        return self.dtype

    def __repr__(self) -> str:
        return f"<raw memory[{self.dtype}]>"

    def load_offset(
        self,
        offset: TileLike,
        /,
        *,
        mask: TileLike | None = None,
        padding_value: TileLike | None = 0,
        latency: int | None = None,
    ) -> Tile:
        """Read the elements at `offset`. Where `mask` is false, give `padding_value` instead."""
        check_latency(latency)
        fill = 0 if padding_value is None else padding_value
        return Tile(_elements(self, offset, mask).read(fill))

    def store_offset(
        self,
        offset: TileLike,
        value: TileLike,
        /,
        *,
        mask: TileLike | None = None,
        latency: int | None = None,
    ) -> None:
        """Write `value` to the elements at `offset` where `mask` holds."""
        check_latency(latency)
        _elements(self, offset, mask).write(value)

    def atomic_cas_offset(
        self,
        offset: TileLike,
        expected: TileLike,
        desired: TileLike,
        /,
        *,
        mask: TileLike | None = None,
        memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
    ) -> Tile:
        """`atomic_cas` on the elements at `offset` where `mask` holds."""
        elements = _elements(self, offset, mask)
        return update_atomically("cas", elements, desired, memory_order, memory_scope, expected)

    atomic_xchg_offset = _atomic("xchg")
    atomic_add_offset = _atomic("add")
    atomic_min_offset = _atomic("min")
    atomic_max_offset = _atomic("max")
    atomic_and_offset = _atomic("and")
    atomic_or_offset = _atomic("or")
    atomic_xor_offset = _atomic("xor")


def _elements(memory: RawArrayMemory, offset: object, mask: object) -> Elements:
    offsets = converted(integers(offset, "`offset`"), int64)
    trace, elements = current(), Elements(memory.base, memory.dtype, offsets, raw=True).where(mask)
    if trace.kernel.options.debug:
        above = trace.compare("ge", offsets, broadcast(memory.lowest, offsets.shape))
        below = trace.compare("le", offsets, broadcast(memory.highest, offsets.shape))
        allowed = or_masked(trace.binary("and", above, below), elements.mask)
        subject = f" is out of bounds for array {memory.name}, whose offsets run from "
        check_access(allowed, "offset ", offsets, subject, memory.lowest, " to ", memory.highest)
    return elements


def _span(array: Array) -> tuple[Value, Value]:
    """The lowest and highest offset of any element. For an empty array they are 0 and -1."""
    trace = current()
    lowest = highest = literal(0, int64)
    empty = literal(False, bool_)
    for extent, stride in zip(array.extents, array.element_strides):
        last = trace.binary("sub", converted(extent, int64), 1)
        reach = trace.binary("mul", last, converted(stride, int64))
        lowest = trace.binary("add", lowest, trace.binary("min", reach, 0))
        highest = trace.binary("add", highest, trace.binary("max", reach, 0))
        empty = trace.binary("or", empty, trace.compare("lt", last, 0))
    return select(empty, literal(0, int64), lowest), select(empty, literal(-1, int64), highest)


@method_of(Array)
@builtin
def get_raw_memory(array: Array) -> RawArrayMemory:
    """The array's memory, for kernels that compute their own offsets from its strides."""
    return RawArrayMemory(array.base, *_span(array), array.dtype, array.name)
