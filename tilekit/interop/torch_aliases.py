"""Keeps tensors overlapping in a graph, which may give an operator copies of those it writes.

Each copy is of a base, the tensor that a view was taken from. The views of one base therefore stay
together if all are declared as written. But `detach()` and `view(dtype)` make a second base for the
same memory, and such copies have to be put back in one buffer while the kernel runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import is_fake


class Member(NamedTuple):
    """One of the tensors in a storage. The numbers are positions among a launch's parts."""

    tensor: int
    offset: int
    is_base: bool


Family = tuple[Member, ...]  # The tensors in one storage, if they have several bases.


def declare_aliases(parts: list[Any], written: set[int]) -> tuple[Family, ...]:
    """Add to `written` all that shares a storage with it, and to `parts` what `reunited` needs."""
    in_storage = defaultdict(list)
    for n, part in enumerate(parts):
        if isinstance(part, torch.Tensor) and is_fake(part):  # Real tensors are never copied.
            in_storage[part.untyped_storage()._cdata].append(n)
    families = []
    for positions in in_storage.values():
        if written.isdisjoint(positions):
            continue
        bases = {id(base): base for base in (_base_of(parts[n]) for n in positions)}
        if len(bases) > 1:
            first_base = len(parts)
            parts += bases.values()
            positions += range(first_base, len(parts))
            members = [Member(n, len(parts) + i, n >= first_base) for i, n in enumerate(positions)]
            parts += [parts[n].storage_offset() for n in positions]
            families.append(tuple(members))
        written.update(positions)
    return tuple(families)


@contextmanager
def reunited(parts: list[Any], family: Family) -> Iterator[None]:
    """Replace the family's tensors with views of one buffer, and afterwards copy that back."""
    given = {member: parts[member.tensor] for member in family}
    if len({tensor.untyped_storage()._cdata for tensor in given.values()}) == 1:
        yield
        return
    storage = parts[family[0].tensor].new_empty(0).untyped_storage()  # It grows with each `set_`.
    for member, tensor in given.items():
        layout = parts[member.offset], tensor.shape, tensor.stride()
        parts[member.tensor] = tensor.new_empty(0).set_(storage, *layout)
    bases = [(tensor, parts[member.tensor]) for member, tensor in given.items() if member.is_base]
    for base, shared in bases:
        shared.copy_(base)
    yield
    for base, shared in bases:
        base.copy_(shared)


def _base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base
