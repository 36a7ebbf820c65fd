"""What a `for` loop can run over: items that unroll it, or a count known only at run time."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import EnumMeta
from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.limits import MAX_CONSTANT_SIZE
from tilekit.frontend.staging import Staged
from tilekit.frontend.values.aggregates import describe, reveal
from tilekit.frontend.values.context import context
from tilekit.frontend.values.objects import Aggregate, OnePass, Unrolled
from tilekit.ir.core import Value


class Counted(Aggregate, ABC):
    """Something that a run-time loop iterates over."""

    @abstractmethod
    def length(self) -> object: ...

    @abstractmethod
    def item(self, position: object) -> object: ...

    def bounds(self) -> tuple[Value, Value, Value]:
        return context().language.range_bounds(0, self.length(), 1)

    def loop_variable(self, index: Staged) -> object:
        """The item for an index that runs over `bounds`."""
        return self.item(index)


@dataclass(eq=False)
class Range(Counted):
    start: object
    stop: object
    step: object

    def bounds(self) -> tuple[Value, Value, Value]:
        return context().language.range_bounds(self.start, self.stop, self.step)

    def loop_variable(self, index: Staged) -> object:
        return context().language.range_item(index, (self.start, self.stop, self.step))

    def length(self) -> object:
        trace = context()
        start, stop, step = self.bounds()
        length = trace.binary("ceildiv", trace.binary("sub", stop, start), step)
        return trace.language.wrap(trace.binary("max", length, 0))

    def item(self, position: object) -> object:
        call = context().call
        return call(operator.add, self.start, call(operator.mul, position, self.step))


@dataclass(eq=False)
class Subscripted(Counted):
    container: Staged

    def length(self) -> object:
        return context().call(len, self.container)

    def item(self, position: object) -> object:
        return context().call(operator.getitem, self.container, position)


@dataclass(eq=False)
class Enumerated(Counted):
    source: Any
    start: object

    def length(self) -> object:
        return counted(self.source).length()

    def item(self, position: object) -> object:
        number = context().call(operator.add, position, self.start)
        return number, counted(self.source).item(position)


@dataclass(eq=False)
class Zipped(Counted):
    sources: tuple[Any, ...]

    def length(self) -> object:
        lengths = [counted(source).length() for source in self.sources]
        return functools.reduce(functools.partial(context().call, min), lengths)

    def item(self, position: object) -> object:
        return tuple(counted(source).item(position) for source in self.sources)


@dataclass(eq=False)
class Reversed(Counted):
    source: Any

    def length(self) -> object:
        return counted(self.source).length()

    def item(self, position: object) -> object:
        call = context().call
        last = call(operator.sub, self.length(), 1)
        return counted(self.source).item(call(operator.sub, last, position))


def is_counted(value: object) -> bool:
    return isinstance(value, Counted | range) or isinstance(value, Staged) and value.iterable


def counted(value: Any) -> Counted:
    if isinstance(value, range):
        return Range(value.start, value.stop, value.step)
    return Subscripted(value) if isinstance(value, Staged) else value


def items_of(value: Any) -> tuple[Any, ...]:
    """The items of something whose length is known at compile time."""
    match value:
        case tuple() | list() | dict() | str() | EnumMeta() | OnePass():
            return tuple(value)
        case Unrolled():
            return value.items
        case range():
            if value[MAX_CONSTANT_SIZE:]:
                raise TileValueError(f"{value} is too long to expand at compile time")
            return tuple(value)
        case Range() if not any(isinstance(each, Staged) for each in _revealed_bounds(value)):
            return items_of(range(*_revealed_bounds(value)))
        case Enumerated():
            return _enumerate_items(value.source, value.start)
        case Zipped():
            return tuple(zip(*map(items_of, value.sources)))
        case Reversed():
            return items_of(value.source)[::-1]
    if is_counted(value):
        raise TileTypeError(
            "the number of items here must be known at compile time",
            hint="only a `for` statement can iterate a run-time number of times",
        )
    raise TileTypeError(f"cannot iterate over or unpack {describe(value)}")


def _revealed_bounds(value: Range) -> Any:
    return reveal((value.start, value.stop, value.step))


def _enumerate_items(source: object, start: object) -> tuple[object, ...]:
    call = context().call
    return tuple((call(operator.add, start, n), item) for n, item in enumerate(items_of(source)))


def iterate(value: object) -> object:
    """What `for` keeps on the stack. An iterator gives its items as the loop needs them."""
    value = context().language.sequence(value)
    if is_counted(value) or isinstance(value, OnePass):
        return value
    return Unrolled(items_of(value))


def make_range(*bounds: Any) -> range | Range:
    if not 1 <= len(bounds) <= 3:
        raise TileTypeError(f"range() takes one to three arguments, not {len(bounds)}")
    if all(isinstance(bound, int) for bound in bounds):
        return range(*bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if isinstance(known_step := reveal(step), int) and known_step == 0:
        raise TileValueError("the step of range() must not be zero")
    return Range(start, stop, step)
