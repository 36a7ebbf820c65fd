"""Numba's spellings of types, as in `void(float32[:, ::1], int32)`.

The type of a number is a plain dtype. Subscripting one gives an `Array`, and calling one on types
gives a `Signature`. Numba's own type objects have the same attributes, and serve as well.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.ir.types import DType
from tilekit.language.constructors import construct
from tilekit.language.methods import method_of
from tilekit.signature.dtypes import is_numba_type
from tilekit.signature.elements import CompoundDType
from tilekit.simt.numbers.scalars import element_dtype, numpy_dtype

# Numba's names that NumPy lacks, or gives another meaning.
_ALIASES = {
    **dict.fromkeys(("boolean", "b1"), "bool_"),
    **dict.fromkeys(("byte", "uchar"), "uint8"),
    **dict.fromkeys(("long_", "ssize_t"), "int64"),
    **dict.fromkeys(("ulong", "size_t"), "uint64"),
    "char": "int8",
    "float_": "float32",
}


class Type:
    """Any type but a number's. Calling it on types gives a signature that returns it."""

    def __call__(self, *args: Any) -> Signature:
        return Signature(self, args)


@dataclass(frozen=True)
class Signature:
    """The types of a function's result and arguments."""

    return_type: Any
    args: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"{self.return_type}({', '.join(map(str, self.args))})"


@dataclass(frozen=True)
class NoneType(Type):
    """The result of a function that has none. `void` and `none` are its instance."""

    def __repr__(self) -> str:
        return "none"


@dataclass(frozen=True)
class Array(Type):
    """An array. Its `layout` is "C" for row-major, "F" for column-major and "A" for any."""

    dtype: Any
    ndim: int
    layout: str = "A"
    readonly: bool = False
    aligned: bool = True


@dataclass(frozen=True)
class CPointer(Type):
    """An address of elements."""

    dtype: Any

    def __new__(cls, dtype: Any) -> CPointer:
        """Numba builds signatures only from its own `Type`, so a pointer to one is such a type."""
        roots = (base for base in type(dtype).__mro__ if base.__name__ == "Type")
        root = next(roots, Type)
        return object.__new__(cls if root is Type else _pointer_among(root))

    def __reduce__(self) -> Any:
        return CPointer, (self.dtype,)

    def __str__(self) -> str:
        return f"{self.dtype}*"


@functools.cache
def _pointer_among(root: type) -> type[CPointer]:
    return type("CPointer", (CPointer, root), {"__module__": __name__})


@dataclass(frozen=True)
class RawPointer(Type):
    """An address of anything. `voidptr` is its instance."""


@dataclass(frozen=True, init=False)
class Tuple(Type):
    """A tuple with items of these types."""

    types: tuple[Any, ...]

    def __init__(self, types: Iterable[Any]):
        object.__setattr__(self, "types", tuple(types))


void = none = NoneType()
voidptr = RawPointer()


def UniTuple(dtype: Any, count: int) -> Tuple:  # noqa: N802
    """A tuple with `count` items of one type."""
    return Tuple([dtype] * count)


def signature(return_type: Any, *args: Any) -> Signature:
    """The same as `return_type(*args)`."""
    return Signature(return_type, args)


def from_dtype(dtype: Any) -> DType:
    """The type for a NumPy dtype."""
    return element_dtype(dtype)


def as_dtype(type: Any) -> np.dtype:
    """The NumPy dtype for a type."""
    return numpy_dtype(type)


def typeof(value: Any) -> Any:
    """The type that `value` has as an argument."""
    if isinstance(value, tuple):
        return Tuple(map(typeof, value))
    if isinstance(value, np.generic) or not hasattr(value, "shape"):
        return none if value is None else from_dtype(np.asarray(value).dtype)
    flags = getattr(value, "flags", None)
    orders = [order for order in "CF" if flags and flags[f"{order}_CONTIGUOUS"]]
    return Array(from_dtype(value.dtype), len(value.shape), [*orders, "A"][0])


def is_type(x: object) -> bool:
    """Whether `x` is a type, of this module or of Numba."""
    return isinstance(x, Type | DType) or is_numba_type(x) or type(x).__module__ == "numba.types"


@method_of(DType, "__getitem__")
def _array_of(dtype: DType, axes: Any) -> Array:
    slices = axes if isinstance(axes, tuple) else (axes,)
    if not all(isinstance(axis, slice) for axis in slices):
        raise TileTypeError(f"an array type is written as in {dtype}[:, :], not with {axes!r}")
    steps = [axis.step for axis in slices] or [1]
    return Array(dtype, len(slices), "C" if steps[-1] == 1 else "F" if steps[0] == 1 else "A")


@method_of(DType, "__call__")
def _signature_or_scalar(dtype: DType, *args: Any) -> Any:
    if args and all(map(is_type, args)):
        return Signature(dtype, args)
    return dtype.scalar(*args) if isinstance(dtype, CompoundDType) else construct(dtype, *args)


DType.__iter__ = None  # type: ignore[attr-defined]  # Python would iterate through `__getitem__`.


def __getattr__(name: str) -> DType:
    """The types of numbers, under any of their names."""
    try:
        # NumPy reads a single letter as a dtype, which would hide a misspelling.
        return element_dtype(_ALIASES.get(name, name) if len(name) > 1 else None)
    except TileTypeError:
        raise AttributeError(f"there is no type called {name!r}") from None
