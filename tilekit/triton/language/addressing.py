"""From pointers and masks to the elements that an access touches."""

from __future__ import annotations

from collections.abc import Collection

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Assume, constant_of
from tilekit.ir.types import Shape
from tilekit.language.arguments import describe
from tilekit.language.broadcasting import broadcast
from tilekit.language.printing.checks import check_access
from tilekit.tiles.memory.elements import Elements, or_masked
from tilekit.triton.language.casts import stored_as
from tilekit.triton.language.tensors import Pointer, numbers_of


def check_option(name: str, given: object, choices: Collection[str]) -> None:
    """Raise unless an option is one of `choices`, or is left empty."""
    if given and given not in choices:
        raise TileValueError(f"`{name}` is one of {', '.join(choices)}, not {describe(given)}")


def checked_pointer(pointer: object, writes: bool = False) -> Pointer:
    if not isinstance(pointer, Pointer):
        raise TileTypeError(f"expected a pointer, not {describe(pointer)}")
    if writes and pointer.dtype.const:
        raise TileTypeError(f"`{pointer.name}` is a const pointer, so nothing can be stored there")
    return pointer


def elements_at(pointer: Pointer, mask: object, shape: Shape | None = None) -> Elements:
    """What `pointer`, broadcast to `shape`, points to where `mask` holds."""
    pointer = pointer.counting_elements()
    shape = pointer.shape if shape is None else shape
    offsets = broadcast(pointer.offsets_or_zero(), shape)
    chosen = None if mask is None else numbers_of(mask, "`mask`")
    if chosen is not None and not chosen.dtype.is_bool:
        raise TileTypeError(f"`mask` must hold bools, not {chosen.dtype}")
    chosen = None if chosen is None or constant_of(chosen) else broadcast(chosen, shape, "`mask`")
    if pointer.bounds:
        watch_bounds(pointer.with_offsets(offsets), chosen)
    base, elements = pointer.base, pointer.row_alignment // pointer.element.itemsize
    if elements > 1:  # Only the sum of the two is aligned, but nothing else sees these values.
        base = current().emit(Assume(base, pointer.row_alignment))
        offsets = current().emit(Assume(offsets, elements))
    return Elements(base, pointer.element, offsets, chosen)


def one_each(values: object, pointer: Pointer, elements: Elements, name: str) -> Value:
    """`values` converted to what `pointer` points to, with one for each of `elements`."""
    return broadcast(stored_as(values, pointer.dtype.element_ty), elements.offsets.shape, name)


def watch_bounds(pointer: Pointer, mask: Value | None) -> None:
    """Stop the launch if a pointer that `mask` selects lies outside its allocation."""
    assert pointer.bounds
    trace, (low, high) = current(), pointer.bounds

    def count_from_start(address: Value) -> Value:
        distance = trace.binary("sub", address, broadcast(low, address.shape))
        return trace.binary("floordiv", distance, pointer.element.itemsize)

    position, size = count_from_start(pointer.value), count_from_start(high)
    is_below_end = trace.compare("lt", position, broadcast(size, position.shape))
    allowed = or_masked(trace.binary("and", trace.compare("ge", position, 0), is_below_end), mask)
    subject = f" is out of bounds for the memory of {pointer.name}, which has "
    check_access(allowed, "element ", position, subject, size, " elements")
