"""Element types that are made of the IR's dtypes: complex numbers, records and their kin.

Only thread kernels have them. They never reach the IR, which sees a value for each part.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilekit.ir.types import DTYPES, DType, Kind, Shape, int64, uint8, uint32
from tilekit.signature.dtypes import find_dtype, is_numba_type, numpy_type

_MOST_NESTING = 32
_VECTOR = r"(u?int(?:8|16|32|64)|float(?:32|64))x([1-4])"


class CompoundDType(DType):
    """A dtype whose elements have parts. NumPy lays them out as `numpy`."""

    def __init__(self, name: str, kind: Kind, numpy: np.dtype, alignment: int):
        super().__init__(name, kind, 8 * numpy.itemsize, arithmetic=False)
        self.numpy, self.alignment = numpy, alignment

    def scalar(self, *arguments: Any) -> Any:
        """What calling this dtype gives on the host: NumPy's scalar."""
        is_record = self.numpy.names is not None
        return np.array(arguments if is_record else self.numpy.type(*arguments), self.numpy)[()]

    def __reduce__(self) -> Any:
        return from_description, (description_of(self),)


class RowDType(CompoundDType):
    """`count` parts of one dtype, side by side. A thread holds such an element as a value."""

    def __init__(self, name: str, kind: Kind, numpy: np.dtype, part: DType):
        super().__init__(name, kind, numpy, part.alignment)
        self.part, self.count = part, numpy.itemsize // part.itemsize


class Field(NamedTuple):
    """An element of a record, or with a `shape` an array in it, `offset` bytes from its start."""

    name: str
    dtype: DType
    offset: int
    shape: Shape = ()

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape) or ''} at {self.offset}"


class RecordDType(CompoundDType):
    """Named fields at any offsets. A thread holds such an element by its address."""

    def __init__(self, fields: tuple[Field, ...], itemsize: int, aligned: bool):
        """`aligned` is NumPy's mark for a layout that `align=True` made. It changes no offset."""
        layout: Any = {
            "names": [field.name for field in fields],
            "formats": [(as_numpy(field.dtype), field.shape) for field in fields],
            "offsets": [field.offset for field in fields],
            "itemsize": itemsize,
            "aligned": aligned,
        }
        # NumPy aligns packed records to one byte. Asking for more lets a kernel read whole fields.
        alignment = math.gcd(itemsize, max(field.dtype.alignment for field in fields))
        name = f"record({', '.join(map(str, fields))}; {itemsize} bytes{', aligned' * aligned})"
        super().__init__(name, "record", np.dtype(layout), alignment)
        self.fields = {field.name: field for field in fields}


def find_element(spelling: object) -> DType | None:
    """Like `find_dtype`, but for the compound dtypes too."""
    if isinstance(spelling, DType):
        return spelling
    if dtype := find_dtype(spelling):
        return dtype
    if is_numba_type(spelling):
        return _from_numba(spelling)
    if type(spelling).__module__ == "torch":
        spelling = str(spelling).removeprefix("torch.")
    is_class = spelling is complex or isinstance(spelling, type) and issubclass(spelling, np.number)
    if not is_class and not isinstance(spelling, np.dtype | str | list | dict):
        return None
    try:
        return _from_numpy(np.dtype(spelling))  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError):  # NumPy evaluates parts of a dtype string.
        return None


def are_alike(first: DType | None, second: DType) -> bool:
    """Whether the dtypes are one, or are records that differ only in NumPy's mark `aligned`."""
    if isinstance(first, RecordDType) and isinstance(second, RecordDType):
        return first.numpy == second.numpy
    return first is second


def as_numpy(dtype: DType) -> np.dtype:
    return dtype.numpy if isinstance(dtype, CompoundDType) else np.dtype(numpy_type(dtype))


def row_dtype_of(value: object) -> RowDType | None:
    """The dtype of a host value that has parts, such as `1j`."""
    if not isinstance(value, np.generic | complex) or isinstance(value, np.floating):
        return None
    dtype = find_element(value.dtype if isinstance(value, np.generic) else complex)
    return dtype if isinstance(dtype, RowDType) else None


def parts_of(number: complex | np.generic, dtype: RowDType) -> list[Any]:
    """The Python numbers in a host value, once NumPy has converted it to `dtype`."""
    return np.array([number], dtype.numpy).view(as_numpy(dtype.part)).tolist()


def description_of(dtype: DType) -> Any:
    """What `from_description` reads back. JSON can hold it."""
    if not isinstance(dtype, RecordDType):
        return dtype.name
    fields = [[f.name, description_of(f.dtype), f.offset, f.shape] for f in dtype.fields.values()]
    return {"itemsize": dtype.itemsize, "fields": fields, "aligned": dtype.numpy.isalignedstruct}


def from_description(description: Any) -> DType:
    if isinstance(description, str):
        if (
            dtype := DTYPES.get(description)
            or vector_dtype(description)
            or find_element(description)
        ):
            return dtype
        raise ValueError(f"{description!r} is not a dtype")
    fields = tuple(
        Field(name, from_description(dtype), offset, tuple(shape))
        for name, dtype, offset, shape in description["fields"]
    )
    return _record(fields, description["itemsize"], description["aligned"])


def _from_numba(type: Any) -> DType | None:
    """Numba's records know their NumPy dtype, and its strings their length."""
    kinds = {"CharSeq": "S", "UnicodeCharSeq": "U"}
    if code := kinds.get(type.__class__.__name__):
        return find_element(f"{code}{type.count}")
    numpy = getattr(type, "dtype", None)
    return find_element(numpy if isinstance(numpy, np.dtype) else type.name.replace("[]", ""))


def _from_numpy(numpy: np.dtype, depth: int = 0) -> DType | None:
    if not numpy.itemsize or depth > _MOST_NESTING:
        return None
    if numpy.names is None:
        return find_dtype(numpy) or _row(numpy.newbyteorder("=").str)
    fields = list(_fields_of(numpy, depth))
    if not fields or None in fields:
        return None
    # A selection of fields keeps NumPy's mark, but loses the alignment that the mark stands for.
    widest = max(numpy[name].alignment for name in numpy.names)
    return _record(
        tuple(fields), numpy.itemsize, numpy.isalignedstruct and numpy.alignment == widest
    )


def _fields_of(numpy: Any, depth: int) -> Iterator[Field | None]:
    for name in numpy.names:
        format, offset = numpy.fields[name][:2]
        shape: Shape = ()
        while format.subdtype:
            format, shape = format.base, shape + format.shape
        dtype = _from_numpy(format, depth + 1)
        yield Field(name, dtype, offset, shape) if dtype and dtype.bitwidth >= 8 else None


# The caches make each dtype exist once.
_record = functools.cache(RecordDType)


@functools.cache
def _row(code: str) -> RowDType | None:
    numpy = np.dtype(code)
    match numpy.kind:
        case "c" if numpy.name in ("complex64", "complex128"):
            return RowDType(numpy.name, "complex", numpy, DTYPES[f"float{4 * numpy.itemsize}"])
        case "M" | "m":
            return RowDType(numpy.name, "time", numpy, int64)
        case "S" | "U":
            return RowDType(code[1:], "string", numpy, uint8 if numpy.kind == "S" else uint32)
    return None


def vector_dtype(name: str) -> RowDType | None:
    """The vector of a name such as "float32x4". NumPy sees a record of `x`, `y`, `z` and `w`."""
    match = re.fullmatch(_VECTOR, name)
    return _vector(DTYPES[match[1]], int(match[2])) if match else None


@functools.cache
def _vector(part: DType, count: int) -> RowDType:
    numpy = np.dtype([(field, as_numpy(part)) for field in "xyzw"[:count]])
    return RowDType(f"{part}x{count}", "vector", numpy, part)


def row_dtype(spelling: object) -> RowDType:
    """The dtype for a spelling that is known to be a row's."""
    dtype = find_element(spelling)
    assert isinstance(dtype, RowDType)
    return dtype


complex64, complex128 = row_dtype("complex64"), row_dtype("complex128")
