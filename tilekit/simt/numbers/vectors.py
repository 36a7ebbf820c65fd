"""CUDA's vector types, such as `float32x4` or `float4`: up to four numbers of one dtype."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.values.strings import Field, FormattedString
from tilekit.language.arguments import describe
from tilekit.signature.elements import RowDType, vector_dtype
from tilekit.simt.numbers.compounds import Compound
from tilekit.simt.numbers.scalars import Scalar, cast

_C_NAMES = {"char": "int8", "short": "int16", "int": "int32", "long": "int64", "longlong": "int64"}
_C_NAMES |= {f"u{name}": f"u{part}" for name, part in _C_NAMES.items()}
_C_NAMES |= {"float": "float32", "double": "float64"}


class Vector(Compound, kind="vector"):
    """Its numbers are `x`, `y`, `z` and `w`."""

    def __iter__(self) -> Iterator[Scalar]:
        return map(Scalar, self.parts)

    def unpack(self, count: int) -> tuple[Scalar, ...]:
        return tuple(self)

    def attribute(self, name: str) -> object:
        numbers = dict(zip(self.dtype.numpy.names or (), self))
        return numbers[name] if name in numbers else super().attribute(name)

    def text(self, spec: str) -> FormattedString:
        _, *pieces = (piece for number in self for piece in (", ", Field(number, spec)))
        return FormattedString(("(", *pieces, ")"))

    @classmethod
    def converted(cls, x: object, dtype: RowDType) -> Self | None:
        if not isinstance(x, tuple | Vector) or len(numbers := tuple(x)) != dtype.count:
            return None
        return cls(dtype, (cast(number, dtype.part, "a part of a vector") for number in numbers))


def construct(dtype: RowDType, *arguments: Any) -> Vector:
    """A call of a vector type, with numbers or shorter vectors."""
    numbers = tuple(n for each in arguments for n in (each if isinstance(each, Vector) else [each]))
    if (vector := Vector.converted(numbers, dtype)) is None:
        raise TileTypeError(f"a {dtype} has {dtype.count} numbers, unlike {describe(arguments)}")
    return vector


def find_vector(name: str) -> RowDType | None:
    """The vector type of this name, be it Numba's or C's."""
    part = _C_NAMES.get(name[:-1])
    return vector_dtype(f"{part}x{name[-1]}" if part else name)
