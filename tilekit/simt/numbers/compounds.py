"""Values that are a row of scalars: complex numbers, times, fixed strings and vectors."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged
from tilekit.ir.core import Value
from tilekit.ir.types import DType
from tilekit.language.arguments import describe
from tilekit.language.operands import literal
from tilekit.signature import elements
from tilekit.signature.elements import CompoundDType, RowDType, parts_of
from tilekit.simt.numbers.scalars import Scalar, cast

_CLASSES: dict[str, type[Compound]] = {}

# The ufunc that stands for each operator.
UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    abs: np.absolute,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}


class Compound(Staged):
    """An element of a `RowDType`. Each kind of such dtypes has a subclass."""

    shape = ()

    # What operators and functions mean when one of their operands is of this kind.
    meanings: ClassVar[dict[Any, Callable[..., Any]]]

    def __init_subclass__(cls, kind: str):
        _CLASSES[kind], cls.meanings = cls, {operator.not_: lambda x: ~Scalar(x.truth())}

    def __init__(self, dtype: RowDType, parts: Iterable[Value]):
        self.dtype, self.parts = dtype, tuple(parts)

    def __repr__(self) -> str:
        return f"<{self.dtype}>"

    def flatten(self) -> Sequence[Value]:
        return self.parts

    def rebuild(self, values: Sequence[Value]) -> Self:
        return type(self)(self.dtype, values)

    def structure(self) -> Hashable:
        return self.dtype

    @classmethod
    @abstractmethod
    def converted(cls, x: object, dtype: RowDType) -> Self | None:
        """`x` as a `dtype`, or None if it cannot be one."""

    @classmethod
    def common_dtype(cls, values: Sequence[object]) -> RowDType | None:
        """A dtype that holds each of `values`, if there is one. This adds no ops."""
        dtypes = set(map(row_dtype_of, values))
        return dtypes.pop() if len(dtypes) == 1 else None

    def truth(self) -> Value:
        raise TileTypeError(f"a {self.dtype} cannot be a condition")


def row_dtype_of(x: object) -> RowDType | None:
    """The dtype of a compound value, be it a thread's, NumPy's or Python's."""
    return x.dtype if isinstance(x, Compound) else elements.row_dtype_of(x)


def class_among(values: Iterable[object]) -> type[Compound] | None:
    """The class of the first of `values` that is compound."""
    return next((_CLASSES[dtype.kind] for x in values if (dtype := row_dtype_of(x))), None)


def from_parts(dtype: RowDType, parts: Iterable[Value]) -> Compound:
    return _CLASSES[dtype.kind](dtype, parts)


def staged(x: Any) -> Any:
    """A compound constant as a `Compound`. Anything else stays as it is."""
    if isinstance(x, Compound) or (dtype := row_dtype_of(x)) is None:
        return x
    return from_parts(dtype, (literal(part, dtype.part) for part in parts_of(x, dtype)))


def convert(x: object, dtype: DType, name: str = "the argument") -> Scalar | Compound:
    """Like `cast`, but for compound dtypes too."""
    if not isinstance(dtype, CompoundDType):
        return Scalar(cast(x, dtype, name))
    if isinstance(dtype, RowDType):
        if (result := _CLASSES[dtype.kind].converted(staged(x), dtype)) is not None:
            return result
    raise TileTypeError(f"{name} must be a {dtype}, not {describe(x)}")


def dispatching(function: Any, on_scalars: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """The meaning of `function` for operands of any kind."""

    def dispatch(*operands: object, **options: object) -> Any:
        kind = class_among(operands)
        if kind is None and on_scalars:
            return on_scalars(*operands, **options)
        meaning = kind.meanings.get(function) if kind else None
        result = meaning(*map(staged, operands), **options) if meaning else NotImplemented
        if result is NotImplemented:
            given = " and ".join(map(describe, operands))
            raise TileTypeError(f"{function.__name__}() does not take {given}")
        return result

    return dispatch
