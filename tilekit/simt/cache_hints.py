"""Reads and writes that tell the GPU how to cache an element. They are PTX's cache operators."""

from __future__ import annotations

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.modes import ReadHint, WriteHint
from tilekit.ir.ops.thread_memory import HintedRead, HintedWrite
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.indexing import Element, as_array, element_of, writable
from tilekit.simt.numbers.scalars import Scalar, cast, emitted, thread_builtin


@thread_builtin
def ldca(array: object, i: object) -> Scalar:
    """`array[i]`, cached at all levels."""
    return _read("ca", as_array(array), i)


@thread_builtin
def ldcg(array: object, i: object) -> Scalar:
    """`array[i]`, cached in L2 but not in L1."""
    return _read("cg", as_array(array), i)


@thread_builtin
def ldcs(array: object, i: object) -> Scalar:
    """`array[i]`, which is likely to be read only once."""
    return _read("cs", as_array(array), i)


@thread_builtin
def ldlu(array: object, i: object) -> Scalar:
    """`array[i]`, for the last time."""
    return _read("lu", as_array(array), i)


@thread_builtin
def ldcv(array: object, i: object) -> Scalar:
    """`array[i]`, fetched again even if it is cached."""
    return _read("cv", as_array(array), i)


@thread_builtin
def stcg(array: object, i: object, value: object) -> None:
    """`array[i] = value`, cached in L2 but not in L1."""
    _write("cg", writable(array), i, value)


@thread_builtin
def stcs(array: object, i: object, value: object) -> None:
    """`array[i] = value`, which is not likely to be read soon."""
    _write("cs", writable(array), i, value)


@thread_builtin
def stwb(array: object, i: object, value: object) -> None:
    """`array[i] = value`, which caches write back later."""
    _write("wb", writable(array), i, value)


@thread_builtin
def stwt(array: object, i: object, value: object) -> None:
    """`array[i] = value`, written through L2 to system memory."""
    _write("wt", writable(array), i, value)


def _read(hint: ReadHint, array: Array, index: object) -> Scalar:
    return emitted(HintedRead(*_element(array, index), array.dtype, hint))


def _write(hint: WriteHint, array: Array, index: object, value: object) -> None:
    current().add(HintedWrite(*_element(array, index), cast(value, array.dtype), hint))


def _element(array: Array, index: object) -> Element:
    if not (array.dtype.is_integer or array.dtype.is_float) or array.unit != array.itemsize:
        raise TileTypeError(f"a cache hint needs an aligned array of integers or floats: {array!r}")
    return element_of(array, index)
