"""How far each iterator has got, on the path that is being traced.

Iterators exist only at compile time. Where paths that disagree about one meet, its position is
`UNKNOWN`, which is an error only if it is used again.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

UNKNOWN, USED_UP = object(), object()


class Identity:
    """Stands for one iterator, and survives when control flow rebuilds the object."""

    _births = itertools.count()

    def __init__(self) -> None:
        self.birth = next(self._births)


class Paused(NamedTuple):
    """The position of a generator that has run, and has items left to give."""

    items: tuple[object, ...]
    taken: int
    borrowed: Progress  # The positions of other iterators once all of its items are taken.


# The position of each iterator. One that is absent is at 0. Paths share a mapping, so it is
# replaced and never changed in place.
Progress = Mapping[Identity, object]


def moved(before: Progress, after: Progress) -> list[Identity]:
    if before is after:
        return []
    return [key for key in {**before, **after} if not _agree(before.get(key), after.get(key))]


def forgetting(progress: Progress, iterators: Iterable[Identity]) -> Progress:
    return {**progress, **dict.fromkeys(iterators, UNKNOWN)}


def merged(start: Progress, ends: Sequence[Progress]) -> Progress:
    """The progress where paths that began at `start` meet."""
    first = ends[0]
    disputed = [key for other in ends[1:] for key in moved(first, other)]
    # The items that a generator made on the way go out of scope here.
    disputed += [key for key in moved(start, first) if isinstance(first.get(key), Paused)]
    return forgetting(first, disputed) if disputed else first


def _agree(first: object, second: object) -> bool:
    return first is second or type(first) is type(second) is int and first == second
