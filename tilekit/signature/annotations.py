"""Type hints that change how a kernel's arguments are passed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args, get_origin

from tilekit.ir.types import DType, int32, int64
from tilekit.signature.dtypes import find_dtype

T = TypeVar("T")


@dataclass(frozen=True)
class ConstantAnnotation:
    """Metadata for `typing.Annotated`: compile the kernel for each value of this argument."""


@dataclass(frozen=True, kw_only=True)
class ArrayAnnotation:
    """Metadata for `typing.Annotated` on an array parameter.

    `index_dtype`, int32 or int64, is the dtype of the array's extents and strides. The extents
    of `static_shape_dims` and the strides of `static_stride_dims` become constants in the kernel,
    which is compiled for each value that they take.
    """

    index_dtype: DType = int32
    static_shape_dims: tuple[int, ...] = ()
    static_stride_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        _normalize_dtype(self, "index_dtype")
        for name in ("static_shape_dims", "static_stride_dims"):
            axes = getattr(self, name)
            if not isinstance(axes, tuple) or any(type(axis) is not int for axis in axes):
                raise TypeError(f"`{name}` must be a tuple of integers, not {axes!r}")


@dataclass(frozen=True, kw_only=True)
class ScalarAnnotation:
    """Metadata for `typing.Annotated`: pass an integer as `dtype`, which is int32 or int64."""

    dtype: DType

    def __post_init__(self) -> None:
        _normalize_dtype(self, "dtype")


@dataclass(frozen=True, kw_only=True)
class ListAnnotation:
    """Metadata for `typing.Annotated` on a list of arrays.

    `element` applies to each array. It is an `ArrayAnnotation`, or a hint that carries one.
    """

    element: Any

    def __post_init__(self) -> None:
        given = self.element
        candidates = get_args(given) if get_origin(given) is Annotated else (given,)
        found = [item for item in candidates if isinstance(item, ArrayAnnotation)]
        if len(found) != 1:
            raise TypeError(f"`element` must be or carry one ArrayAnnotation, unlike {given!r}")
        object.__setattr__(self, "element", found[0])


def _normalize_dtype(annotation: object, name: str) -> None:
    given = getattr(annotation, name)
    dtype = find_dtype(given)
    if dtype not in (int32, int64):
        raise ValueError(f"`{name}` must be int32 or int64, not {given!r}")
    object.__setattr__(annotation, name, dtype)


# Each works bare or with a type inside: `Constant` or `Constant[int]`.
Constant = Annotated[T, ConstantAnnotation()]
IndexedWithInt64 = Annotated[T, ArrayAnnotation(index_dtype=int64)]
ScalarInt64 = Annotated[T, ScalarAnnotation(dtype=int64)]
