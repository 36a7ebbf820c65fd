"""A list of arrays that is passed to a kernel as one argument."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NoReturn, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Assume, Bitcast, Select, constant_of
from tilekit.ir.ops.memory import Gather
from tilekit.ir.types import global_pointer, int64
from tilekit.language.arguments import describe
from tilekit.language.operands import converted, literal, typed
from tilekit.language.printing.checks import check_access
from tilekit.signature.types import ArrayType, AxisFacts
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.elements import is_index_of


class ArrayList(Staged):
    """Arrays of one dtype and rank. `len` counts them, and a run-time integer picks one.

    `table` points to a row of int64 for each array: its address, extents and strides.
    """

    iterable = True

    def __init__(self, table: Value, length: Value, item: ArrayType, name: str):
        self.table, self.length, self.item, self.name = table, length, item, name

    def flatten(self) -> Sequence[Value]:
        return self.table, self.length

    def rebuild(self, values: Sequence[Value]) -> Self:
        table, length = values
        return type(self)(table, length, self.item, self.name)

    def structure(self) -> Hashable:
        return self.item._replace(alias_group=0)

    def __repr__(self) -> str:
        return f"<list of array[{self.item.dtype}, {len(self.item.extents)}-d] {self.name}>"

    def __iter__(self) -> NoReturn:
        raise TileTypeError(
            "the length of a list of arrays is known only at run time",
            hint=f"loop over range(len({self.name}))",
        )

    def __getitem__(self, index: object) -> Array:
        trace, item = current(), self.item
        given = typed(index, "a list index")
        if given.shape or not given.dtype.is_integer:
            raise TileTypeError(f"a list index must be an integer scalar, not {describe(index)}")
        position = converted(given, int64)
        if (constant_of(given) or 0) < 0:
            position = trace.binary("add", position, converted(self.length, int64))
        subject = f" is out of bounds for list {self.name} of length "
        is_listed = is_index_of(position, self.length)
        check_access(is_listed, "index ", given, subject, self.length)
        # A pipeline may load from the array before the check has run.
        position = trace.emit(Select(is_listed, position, literal(0, int64)))
        facts = item.extents + item.strides
        row = trace.binary("mul", position, 1 + len(facts))

        def read(column: int) -> Value:
            offset = trace.binary("add", row, column)
            return trace.emit(Gather(self.table, offset, None, literal(0, int64)))

        def field(column: int, known: AxisFacts) -> Value:
            if known.constant is not None:
                return literal(known.constant, item.index_dtype)
            value = converted(read(column), item.index_dtype)
            return trace.emit(Assume(value, known.divisor, known.minimum))

        base = trace.emit(Assume(trace.emit(Bitcast(read(0), global_pointer)), item.alignment))
        fields = [field(column, known) for column, known in enumerate(facts, start=1)]
        rank = len(item.extents)
        return Array(base, fields[:rank], fields[rank:], item.dtype, f"{self.name}[...]")
