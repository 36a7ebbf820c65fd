"""Keeps tensors overlapping in a graph, which may give an operator a separate copy of each.

Where tensors share a storage, the operator gets only their base, the tensor that they are views
of, and takes the views again itself. `detach()` and `view(dtype)` make a second base for the same
memory. Copies of such bases are put back in one buffer while the kernel runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import is_fake


class Base(NamedTuple):
    """Positions among a launch's parts: of a base, and of its offset in the shared storage."""

    tensor: int
    offset: int


class View(NamedTuple):
    """Positions among a launch's parts. At first, `slot` holds the view's offset in `base`."""

    slot: int
    base: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Family(NamedTuple):
    """The tensors of a launch that share one storage."""

    bases: tuple[Base, ...]
    views: tuple[View, ...]


def declare_aliases(parts: list[Any], written: set[int]) -> tuple[Family, ...]:
    """Replace the tensors that share a written storage with their bases and layouts."""
    in_storage = defaultdict(list)
    for n, part in enumerate(parts):
        if isinstance(part, torch.Tensor) and is_fake(part):  # Real tensors are never copied.
            in_storage[part.untyped_storage()._cdata].append(n)
    shared = [slots for slots in in_storage.values() if len(slots) > 1 and written & set(slots)]
    families = tuple(_take_apart(parts, slots) for slots in shared)
    written.difference_update(*shared)
    written.update(base.tensor for family in families for base in family.bases)
    return families


def _take_apart(parts: list[Any], slots: list[int]) -> Family:
    def appended(*items: Any) -> tuple[int, ...]:
        parts.extend(items)
        return tuple(range(len(parts) - len(items), len(parts)))

    bases: dict[int, Base] = {}
    views = []
    for slot in slots:
        view = parts[slot]
        base = view if view._base is None or view._base.dtype != view.dtype else view._base
        if id(base) not in bases:
            bases[id(base)] = Base(*appended(base, base.storage_offset()))
        parts[slot] = view.storage_offset() - base.storage_offset()
        layout = appended(*view.shape), appended(*view.stride())
        views.append(View(slot, bases[id(base)].tensor, *layout))
    return Family(tuple(bases.values()), tuple(views))


@contextmanager
def reunited(parts: list[Any], family: Family) -> Iterator[None]:
    """Put the family's views back in their slots, as views of one storage."""
    with ExitStack() as stack:
        if len({parts[base.tensor].untyped_storage()._cdata for base in family.bases}) > 1:
            stack.enter_context(_in_one_buffer(parts, family.bases))
        for view in family.views:
            base = parts[view.base]
            shape, strides = ([parts[n] for n in each] for each in (view.shape, view.strides))
            offset = base.storage_offset() + parts[view.slot]
            parts[view.slot] = base.as_strided(shape, strides, offset)
        yield


@contextmanager
def _in_one_buffer(parts: list[Any], bases: tuple[Base, ...]) -> Iterator[None]:
    """Replace the copies of `bases` with views of one buffer, and afterwards copy that back."""
    copies = {base: parts[base.tensor] for base in bases}
    storage = parts[bases[0].tensor].new_empty(0).untyped_storage()  # It grows with each `set_`.
    for base, copy in copies.items():
        layout = parts[base.offset], copy.shape, copy.stride()
        parts[base.tensor] = copy.new_empty(0).set_(storage, *layout)
    for base, copy in copies.items():
        parts[base.tensor].copy_(copy)
    yield
    for base, copy in copies.items():
        copy.copy_(parts[base.tensor])
