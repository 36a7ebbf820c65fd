"""Joins the gathers or scatters of neighbouring elements into one, which can move whole vectors.

    even, odd = gather(x, 2 * i), gather(x, 2 * i + 1)

becomes one gather of twice as many elements, which is then split in registers. The same addresses
are accessed. Complex numbers, rotary embeddings and arrays of points are laid out like this.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Cast, Compare, Iota, Select, constant_of
from tilekit.ir.ops.control import Yield
from tilekit.ir.ops.memory import Gather, Scatter
from tilekit.ir.ops.tiles import Broadcast, Rearrangement, Reduce, Reshape
from tilekit.ir.types import TileType, int64
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.passes.analysis.aliasing import Aliasing, is_global
from tilekit.passes.analysis.coalescing import moved_tile
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass

_Indexed = Gather | Scatter
_WIDTHS = (8, 4, 2)
_LARGEST_JOINED = 32768  # Elements. A larger tile would not fit in a block's registers.


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.VECTORS})
def join_neighbours(kernel: Kernel) -> None:
    if sum(isinstance(op, _Indexed) for op in kernel.body.walk()) < 2:
        return
    aliasing = Aliasing(kernel)
    facts = Facts(kernel, aliasing.flow)
    sums = _Sums(facts)
    for op in aliasing.flow.parent:
        sums.visit(op)
    groups: dict[Op, Sequence[_Indexed]] = {}
    for region in dict.fromkeys(aliasing.flow.region.values()):
        for group in _groups(region, sums, facts):
            if _can_meet(group, region, aliasing):
                groups.update(dict.fromkeys(group, group))
    parts: dict[Op, Value] = {}
    waiting: set[Op] = set()

    def join(op: Op, builder: Builder) -> Sequence[Value] | None:
        if (group := groups.get(op)) is None:
            return None
        if isinstance(op, Gather):
            if op is group[0]:
                kernel.remark(op, f"this gather also reads for {len(group) - 1} more")
                offsets, mask = _addresses(group, builder)
                fill = _repeated(op.fill, len(group), builder)
                whole = builder.emit(Gather(op.base, offsets, mask, fill, raw=op.raw))
                parts.update(zip(group, _split(whole, len(group), builder)))
            return [builder.emit(Reshape(parts[op], op.result.shape))]
        waiting.add(op)
        if isinstance(op, Scatter) and waiting.issuperset(group):
            kernel.remark(op, f"this scatter also writes for {len(group) - 1} more")
            values = _interleaved([moved_tile(each) for each in group], builder)
            builder.add(Scatter(op.base, *_addresses(group, builder), values, raw=op.raw))
        return []

    if groups:
        rewrite(kernel.body, join)
        remove_dead_code(kernel)


class _Sum(NamedTuple):
    """A value as `rest + constant`. Equal numbers for `rest` stand for equal tiles."""

    rest: int
    constant: int
    divisor: int  # Of every element of `rest`.


class _Sums:
    """Takes the constant term out of each integer, and out of comparisons that it cannot change."""

    def __init__(self, facts: Facts):
        self.facts = facts
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[Value, _Sum] = {}

    def __getitem__(self, value: Value) -> _Sum:
        whole = self._known.get(value)
        return whole or _Sum(self._number(value), 0, self.facts[value].element_divisor)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def visit(self, op: Op) -> None:
        if op.pure and len(op.results) == 1 and (found := self._of(op)):
            self._known[op.result] = found

    def _of(self, op: Op) -> _Sum | None:
        terms = [self[operand] for operand in op.operands]

        def same_op(constant: int, divisor: int) -> _Sum:
            key = op.name, repr(op.attributes), *(term.rest for term in terms)
            return _Sum(self._number(key), constant, divisor)

        match op:
            case Rearrangement():
                return same_op(terms[0].constant, terms[0].divisor)
            case Binary(function="add") if op.x.dtype.is_integer:
                for number, term in zip(map(constant_of, (op.y, op.x)), terms):
                    if number is not None and 0 < number < max(_WIDTHS):
                        return term._replace(constant=term.constant + int(number))
                x, y = terms
                return same_op(x.constant + y.constant, math.gcd(x.divisor, y.divisor))
            # A constant below the divisor only sets low bits, so it cannot carry or overflow.
            case Cast() if op.x.dtype.is_integer and op.dtype is int64:
                if terms[0].constant < min(terms[0].divisor, max(_WIDTHS)):
                    return same_op(terms[0].constant, terms[0].divisor)
            case Compare(predicate="lt" | "ge") if op.x.dtype.is_integer:
                x, limit = terms
                if not limit.constant and x.constant < math.gcd(x.divisor, limit.divisor, 16):
                    return same_op(0, 1)
            case Binary(function="and") if op.x.dtype.is_bool:
                return same_op(0, 1)
        return None


def _groups(region: Region, sums: _Sums, facts: Facts) -> Iterator[Sequence[_Indexed]]:
    """Accesses under one mask that together cover aligned vectors, by rising address."""
    alike: defaultdict[Hashable, dict[int, _Indexed]] = defaultdict(dict)
    for op in region.ops:
        if isinstance(op, _Indexed) and not op.is_ordered and op.offsets.type.size > 1:
            offsets, fill = sums[op.offsets], op.fill if isinstance(op, Gather) else None
            mask = op.mask and sums[op.mask].rest
            key = op.base, op.raw, moved_tile(op).type, offsets.rest, mask, fill
            alike[key].setdefault(offsets.constant, op)
    for found in alike.values():
        first = next(iter(found.values()))
        tile = moved_tile(first).type
        aligned = math.gcd(facts[first.base].divisor, VECTOR_BYTES) // tile.dtype.itemsize
        widest = min(aligned, sums[first.offsets].divisor, _LARGEST_JOINED // tile.size)
        for width in (width for width in _WIDTHS if width <= widest):
            for start in [start for start in found if start % width == 0]:
                if all(start + n in found for n in range(width)):
                    yield [found.pop(start + n) for n in range(width)]


def _can_meet(group: Sequence[_Indexed], region: Region, aliasing: Aliasing) -> bool:
    """Whether gathers can all run at the one with the lowest address, or scatters at the last."""
    places = [region.ops.index(op) for op in group]
    is_read = isinstance(group[0], Gather)
    if is_read and places[0] != min(places):
        return False
    for op in region.ops[min(places) : max(places)]:
        if op in group or op.pure:
            continue
        if op.regions or op.is_ordered or not op.accesses():
            return False
        risky = [each for each in op.accesses() if is_global(each) and (each.writes or not is_read)]
        if any(aliasing.may_overlap(each.memory, group[0].base) for each in risky):
            return False
    return True


def _repeated(x: Value, count: int, builder: Builder) -> Value:
    """A flat tile in which each element of `x` comes `count` times."""
    column = builder.emit(Reshape(x, (x.type.size, 1)))
    repeated = builder.emit(Broadcast(column, (x.type.size, count)))
    return builder.emit(Reshape(repeated, (x.type.size * count,)))


def _member_numbers(size: int, count: int, builder: Builder) -> Value:
    """The numbers from 0 to `count` - 1, `size` times over."""
    row = builder.emit(Reshape(builder.emit(Iota(count)), (1, count)))
    return builder.emit(Reshape(builder.emit(Broadcast(row, (size, count))), (size * count,)))


def _addresses(group: Sequence[_Indexed], builder: Builder) -> tuple[Value, Value | None]:
    """The offsets and the mask of the joined access."""
    first, count = group[0], len(group)
    steps = builder.cast(_member_numbers(first.offsets.type.size, count, builder), int64)
    offsets = builder.binary("add", _repeated(first.offsets, count, builder), steps)
    return offsets, first.mask and _repeated(first.mask, count, builder)


def _split(whole: Value, count: int, builder: Builder) -> list[Value]:
    """`whole[n::count]` for each n."""
    if count == 1:
        return [whole]
    pairs, halves = builder.emit(Reshape(whole, (whole.type.size // 2, 2))), []
    for kept in range(2):
        with builder.region(*[TileType(whole.dtype)] * 2) as choice:
            builder.add(Yield((choice.arguments[kept],)))
        halves.append(_split(builder.emit(Reduce((pairs,), 1, choice)), count // 2, builder))
    return [part for pair in zip(*halves) for part in pair]


def _interleaved(parts: Sequence[Value], builder: Builder) -> Value:
    numbers = _member_numbers(parts[0].type.size, len(parts), builder)
    whole, *others = (_repeated(part, len(parts), builder) for part in parts)
    for number, other in enumerate(others, start=1):
        whole = builder.emit(Select(builder.compare("eq", numbers, number), other, whole))
    return whole
