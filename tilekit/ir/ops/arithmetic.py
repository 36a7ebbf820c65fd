"""Constants and elementwise ops. No op broadcasts or promotes its operands."""

from __future__ import annotations

from tilekit.ir.core import Op, Region, Value, op
from tilekit.ir.libdevice import prototypes
from tilekit.ir.modes import BinaryFunction, Predicate, Rounding, UnaryFunction
from tilekit.ir.types import DType, TileType, bool_, int32

Number = bool | int | float


@op("constant", pure=True)
class Constant(Op):
    """A tile with `value`, which its dtype represents exactly, in every element."""

    value: Number
    type: TileType

    def result_types(self) -> list[TileType]:
        return [self.type]


def constant_of(value: Value | None) -> Number | None:
    """The number in every element of `value`, if that is known."""
    producer = value.producer if value else None
    return producer.value if isinstance(producer, Constant) else None


@op("iota", pure=True)
class Iota(Op):
    """The int32 tile 0, 1, ..., `size` - 1."""

    size: int

    def result_types(self) -> list[TileType]:
        return [TileType(int32, (self.size,))]


@op("unary", pure=True, elementwise=True)
class Unary(Op):
    """A function of one element, such as `neg`, `not`, `abs` or `exp2`.

    `rounding` is None for the function's default. `flush` treats subnormal inputs and results as
    zero, as PTX's `.ftz` does.
    """

    function: UnaryFunction
    x: Value
    rounding: Rounding | None = None
    flush: bool = False

    def result_types(self) -> list[TileType]:
        return [self.x.type]


@op("binary", pure=True, elementwise=True)
class Binary(Op):
    """A function of two elements. The dtype says whether it is signed, unsigned or floating.

    `add`, `sub` and `mul` wrap on integers, and `mulhi` is the half of the product that `mul`
    drops. `div` is for floats; `floordiv`, `ceildiv` and `mod` round as Python does, and `truncdiv`
    and `truncmod`, for signed integers, as C does. `min` and `max` skip a NaN, and `min_nan` and
    `max_nan` return it. No function traps.
    """

    function: BinaryFunction
    x: Value
    y: Value
    rounding: Rounding | None = None
    flush: bool = False

    def result_types(self) -> list[TileType]:
        self.require(self.x.type == self.y.type, "operands of one type")
        return [self.x.type]


@op("fma", pure=True, elementwise=True)
class Fma(Op):
    """`x * y + z` on floats, rounded once."""

    x: Value
    y: Value
    z: Value
    rounding: Rounding | None = None
    flush: bool = False

    def result_types(self) -> list[TileType]:
        self.require(self.x.type == self.y.type == self.z.type, "operands of one type")
        return [self.x.type]


@op("library_call", pure=True, elementwise=True)
class LibraryCall(Op):
    """Result number `position` of one of libdevice's functions, which `ir/libdevice.py` lists."""

    arguments: tuple[Value, ...]
    function: str
    position: int = 0

    def result_types(self) -> list[TileType]:
        parameters, results = prototypes()[self.function]
        shape = self.arguments[0].shape
        expected = [TileType(dtype, shape) for dtype in parameters]
        self.require([x.type for x in self.arguments] == expected, "the types of its prototype")
        return [TileType(results[self.position], shape)]


@op("compare", pure=True, elementwise=True)
class Compare(Op):
    """Compare two elements. Of the predicates, only `ne` holds for a NaN."""

    predicate: Predicate
    x: Value
    y: Value

    def result_types(self) -> list[TileType]:
        self.require(self.x.type == self.y.type, "operands of one type")
        return [self.x.type.with_dtype(bool_)]


@op("select", pure=True, elementwise=True)
class Select(Op):
    """`x` where `condition` holds, and `y` elsewhere."""

    condition: Value
    x: Value
    y: Value

    def result_types(self) -> list[TileType]:
        self.require(self.x.type == self.y.type, "choices of one type")
        self.require(self.condition.type == self.x.type.with_dtype(bool_), "a bool condition")
        return [self.x.type]


@op("cast", pure=True, elementwise=True)
class Cast(Op):
    """Convert each element's value. Without `rounding`, floats round to nearest even."""

    x: Value
    dtype: DType
    rounding: Rounding | None = None

    def result_types(self) -> list[TileType]:
        return [self.x.type.with_dtype(self.dtype)]


@op("bitcast", pure=True, elementwise=True)
class Bitcast(Op):
    """Reinterpret each element's bits as `dtype`. A 4-bit float is the low half of a byte."""

    x: Value
    dtype: DType

    def result_types(self) -> list[TileType]:
        self.require(self.x.dtype.itemsize == self.dtype.itemsize, "dtypes of one width")
        return [self.x.type.with_dtype(self.dtype)]


@op("assume", pure=True, elementwise=True)
class Assume(Op):
    """`x` itself, promised to hold only multiples of `divisor` that are `minimum` or more."""

    x: Value
    divisor: int = 1
    minimum: int | None = None

    def result_types(self) -> list[TileType]:
        return [self.x.type]


def sole_binary(combine: Region) -> Binary | None:
    """The op of a reduction's `combine`, if all that it does is apply one to its two arguments."""
    match combine.ops:
        case [Binary() as only, last] if last.operands == [only.result]:
            return only if {only.x, only.y} == set(combine.arguments) else None
    return None
