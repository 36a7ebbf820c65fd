"""Reads and writes that tell the GPU how to cache an element. They are PTX's cache operators."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.modes import ReadHint, WriteHint
from tilekit.ir.ops.thread_memory import HintedRead, HintedWrite
from tilekit.ir.types import DType
from tilekit.simt.arrays.array import Array, Indexable
from tilekit.simt.arrays.indexing import Element, as_array, element_of, writable
from tilekit.simt.numbers.scalars import Scalar, cast, emitted, thread_builtin


@thread_builtin
def ldca(array: object, i: object) -> Scalar:
    """`array[i]`, cached at all levels."""
    return _read("ca", array, i)


@thread_builtin
def ldcg(array: object, i: object) -> Scalar:
    """`array[i]`, cached in L2 but not in L1."""
    return _read("cg", array, i)


@thread_builtin
def ldcs(array: object, i: object) -> Scalar:
    """`array[i]`, which is likely to be read only once."""
    return _read("cs", array, i)


@thread_builtin
def ldlu(array: object, i: object) -> Scalar:
    """`array[i]`, for the last time."""
    return _read("lu", array, i)


@thread_builtin
def ldcv(array: object, i: object) -> Scalar:
    """`array[i]`, fetched again even if it is cached."""
    return _read("cv", array, i)


@thread_builtin
def stcg(array: object, i: object, value: object) -> None:
    """`array[i] = value`, cached in L2 but not in L1."""
    _write("cg", array, i, value)


@thread_builtin
def stcs(array: object, i: object, value: object) -> None:
    """`array[i] = value`, which is not likely to be read soon."""
    _write("cs", array, i, value)


@thread_builtin
def stwb(array: object, i: object, value: object) -> None:
    """`array[i] = value`, which caches write back later."""
    _write("wb", array, i, value)


@thread_builtin
def stwt(array: object, i: object, value: object) -> None:
    """`array[i] = value`, written through L2 to system memory."""
    _write("wt", array, i, value)


def _read(hint: ReadHint, container: object, index: object) -> Scalar:
    element, dtype = _element(container, index, as_array)
    return emitted(HintedRead(*element, dtype, hint))


def _write(hint: WriteHint, container: object, index: object, value: object) -> None:
    element, dtype = _element(container, index, writable)
    current().add(HintedWrite(*element, cast(value, dtype), hint))


def _element(
    container: object, index: object, checked: Callable[[object], Array]
) -> tuple[Element, DType]:
    if isinstance(container, Indexable):
        container, index = container.element(index), ()
    array = checked(container)
    if not (array.dtype.is_integer or array.dtype.is_float) or array.unit != array.itemsize:
        raise TileTypeError(f"a cache hint needs an aligned array of integers or floats: {array!r}")
    return element_of(array, index), array.dtype
