"""A list of arrays that is passed to a kernel as one argument."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, NoReturn, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Assume, Bitcast, constant_of
from tilekit.ir.ops.memory import Gather
from tilekit.ir.types import DType, global_pointer, int64
from tilekit.language.arguments import describe
from tilekit.language.operands import converted, literal, typed
from tilekit.language.printing.checks import check_access
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.elements import is_index_of


class Known(NamedTuple):
    """What holds for one extent or stride in every array of a list."""

    constant: int | None = None
    divisor: int = 1
    minimum: int | None = None


class ListItem(NamedTuple):
    """What the arrays of a list have in common."""

    name: str
    dtype: DType
    index_dtype: DType
    alignment: int
    extents: tuple[Known, ...]
    strides: tuple[Known, ...]


class ArrayList(Staged):
    """Arrays of one dtype and rank. `len` counts them, and a run-time integer picks one.

    `table` points to a row of int64 for each array: its address, extents and strides.
    """

    iterable = True

    def __init__(self, table: Value, length: Value, item: ListItem):
        self.table, self.length, self.item = table, length, item

    def flatten(self) -> Sequence[Value]:
        return self.table, self.length

    def rebuild(self, values: Sequence[Value]) -> Self:
        table, length = values
        return type(self)(table, length, self.item)

    def structure(self) -> Hashable:
        return self.item._replace(name="")

    def __repr__(self) -> str:
        return f"<list of array[{self.item.dtype}, {len(self.item.extents)}-d] {self.item.name}>"

    def __iter__(self) -> NoReturn:
        raise TileTypeError(
            "the length of a list of arrays is known only at run time",
            hint=f"loop over range(len({self.item.name}))",
        )

    def __getitem__(self, index: object) -> Array:
        trace, item = current(), self.item
        given = typed(index, "a list index")
        if given.shape or not given.dtype.is_integer:
            raise TileTypeError(f"a list index must be an integer scalar, not {describe(index)}")
        position = converted(given, int64)
        if (constant_of(given) or 0) < 0:
            position = trace.binary("add", position, converted(self.length, int64))
        if trace.kernel.options.debug:
            subject = f" is out of bounds for list {item.name} of length "
            check_access(is_index_of(position, self.length), "index ", given, subject, self.length)
        facts = item.extents + item.strides
        row = trace.binary("mul", position, 1 + len(facts))

        def read(column: int) -> Value:
            offset = trace.binary("add", row, column)
            return trace.emit(Gather(self.table, offset, None, literal(0, int64)))

        def field(column: int, known: Known) -> Value:
            if known.constant is not None:
                return literal(known.constant, item.index_dtype)
            value = converted(read(column), item.index_dtype)
            return trace.emit(Assume(value, known.divisor, known.minimum))

        base = trace.emit(Assume(trace.emit(Bitcast(read(0), global_pointer)), item.alignment))
        fields = [field(column, known) for column, known in enumerate(facts, start=1)]
        rank = len(item.extents)
        return Array(base, fields[:rank], fields[rank:], item.dtype, f"{item.name}[...]")
