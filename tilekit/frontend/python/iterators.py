"""What `iter`, `enumerate`, `zip`, `map` and `reversed` give: items that get used up."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.limits import MAX_CONSTANT_SIZE
from tilekit.frontend.python.iteration import (
    Counted,
    Enumerated,
    Reversed,
    Zipped,
    counted,
    is_counted,
    items_of,
)
from tilekit.frontend.values.aggregates import describe, leaves
from tilekit.frontend.values.context import context
from tilekit.frontend.values.objects import Generator, OnePass
from tilekit.frontend.values.progress import UNKNOWN, USED_UP, Identity, Paused, forgetting, moved

_END = object()


@dataclass(eq=False, repr=False)
class Stepper(OnePass):
    """An iterator. The trace holds its position, which may differ from one path to another."""

    identity: Identity = field(default_factory=Identity, kw_only=True)

    def __iter__(self) -> Iterator[object]:
        while (item := self.step()) is not _END:
            yield item

    def step(self) -> object:
        """Take the next item, or give `_END`."""
        position = self.position()
        if position is UNKNOWN:
            raise TileTypeError(
                "how much of this iterator is used up depends on a run-time branch or loop",
                hint="keep its items with `tuple(...)`, or make it where it is used",
            )
        return _END if position is USED_UP else self.take(position)

    @abstractmethod
    def take(self, position: Any) -> object: ...

    def position(self) -> object:
        return context().progress.get(self.identity, 0)

    def move_to(self, position: object) -> None:
        trace = context()
        trace.progress = {**trace.progress, self.identity: position}

    def as_counted(self) -> Counted | None:
        """The same items for a run-time loop, if one can run over them."""
        return None

    def enter_loop(self) -> None:
        trace = context()
        trace.progress = forgetting(trace.progress, _identities(self))

    def use_up(self) -> None:
        self.move_to(USED_UP)


@dataclass(eq=False, repr=False)
class Cursor(Stepper):
    source: Any  # A tuple, or something counted.

    def take(self, position: int) -> object:
        is_short_range = isinstance(self.source, range) and not self.source[MAX_CONSTANT_SIZE:]
        items = self.source if is_short_range else items_of(self.source)
        if position >= len(items):
            return _END
        self.move_to(position + 1 if position + 1 < len(items) else USED_UP)
        return items[position]

    def as_counted(self) -> Counted | None:
        return counted(self.source) if is_counted(self.source) and self.position() == 0 else None


@dataclass(eq=False, repr=False)
class Enumeration(Stepper):
    source: Stepper
    start: object

    def take(self, position: int) -> object:
        if (item := self.source.step()) is _END:
            return _END
        self.move_to(position + 1)
        return context().call(operator.add, self.start, position), item

    def as_counted(self) -> Counted | None:
        source = self.source.as_counted()
        return Enumerated(source, self.start) if source and self.position() == 0 else None

    def use_up(self) -> None:
        super().use_up()
        self.source.use_up()


@dataclass(eq=False, repr=False)
class Zip(Stepper):
    sources: tuple[Stepper, ...]
    strict: bool = False

    def take(self, position: int) -> object:
        items: list[object] = []
        for source in self.sources:
            if (item := source.step()) is _END:
                if self.strict and (items or any(s.step() is not _END for s in self.sources)):
                    raise TileValueError("the arguments of a strict zip() differ in length")
                return _END
            items.append(item)
        return tuple(items) or _END

    def as_counted(self) -> Counted | None:
        sources, identities = tuple(s.as_counted() for s in self.sources), _identities(self)
        are_distinct = len(set(identities)) == len(identities)
        if sources and all(sources) and are_distinct and not self.strict and self.position() == 0:
            return Zipped(sources)
        return None


@dataclass(eq=False, repr=False)
class Map(Stepper):
    function: object
    arguments: Zip

    def take(self, position: int) -> object:
        arguments: Any = self.arguments.step()
        return _END if arguments is _END else context().call(self.function, *arguments)


@dataclass(eq=False, repr=False)
class Generated(Stepper):
    """A generator runs to its end when its first item is needed."""

    generator: Generator

    def take(self, position: Any) -> object:
        trace = context()
        if not isinstance(position, Paused):
            before, now = trace.progress, Identity()
            items = trace.drain(self.generator)
            others = [key for key in moved(before, trace.progress) if key.birth < now.birth]
            position = Paused(items, 0, {key: trace.progress[key] for key in others})
            # The generator has advanced other iterators earlier than Python would have. Their
            # positions are unknown until its last item is taken.
            trace.progress = forgetting(before, others)
        if position.taken == len(position.items):
            trace.progress = {**trace.progress, **position.borrowed, self.identity: USED_UP}
            return _END
        self.move_to(position._replace(taken=position.taken + 1))
        return position.items[position.taken]


def _identities(iterator: Stepper) -> list[Identity]:
    return [leaf for leaf in leaves(iterator) if isinstance(leaf, Identity)]


def make_iter(iterable: object, /) -> Stepper:
    iterable = context().language.sequence(iterable)
    if isinstance(iterable, Stepper):
        return iterable
    return Cursor(iterable if is_counted(iterable) else items_of(iterable))


def take_next(iterator: object, default: object = _END, /) -> object:
    if not isinstance(iterator, Stepper):
        raise TileTypeError(f"{describe(iterator)} is not an iterator", hint="call iter() on it")
    if (item := iterator.step()) is not _END:
        return item
    if default is _END:
        raise TileValueError("this iterator is used up", hint="give next() a default")
    return default


def make_enumerate(iterable: object, start: object = 0) -> Stepper:
    return Enumeration(make_iter(iterable), start)


def make_zip(*iterables: object, strict: bool = False) -> Zip:
    return Zip(tuple(map(make_iter, iterables)), strict)


def make_map(function: object, iterable: object, /, *more: object) -> Stepper:
    return Map(function, make_zip(iterable, *more))


def make_reversed(sequence: Any, /) -> Stepper:
    sequence = context().language.sequence(sequence)
    if isinstance(sequence, Stepper) and (whole := sequence.as_counted()):
        sequence.enter_loop()
        sequence.use_up()
        sequence = whole
    if isinstance(sequence, range):
        return Cursor(sequence[::-1])
    return Cursor(Reversed(sequence) if is_counted(sequence) else items_of(sequence)[::-1])
