"""Numba's way to call CUDA C++ and PTX: `declare_device`, and the code that `link` takes."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import active_trace, current
from tilekit.ir.core import Source, Value
from tilekit.ir.ops.foreign import Call
from tilekit.ir.ops.threads import JoinGrid
from tilekit.ir.types import DType, constant_pointer, generic_pointer, int32, int64, uint8
from tilekit.language.arguments import describe
from tilekit.language.foreign import check_function_name
from tilekit.language.foreign_sources import CudaSource, Link, add_sources, checked_links
from tilekit.language.operands import literal
from tilekit.language.printing.checks import raise_unless
from tilekit.signature.elements import CompoundDType, RecordDType
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.indexing import as_array, is_host_array
from tilekit.simt.arrays.memory import local
from tilekit.simt.arrays.pointers import Pointer
from tilekit.simt.arrays.records import read
from tilekit.simt.numbers.scalars import Scalar
from tilekit.simt.signatures import (
    Declared,
    DeclaredPointer,
    DeclaredTuple,
    parse_signature,
    spelled_signature,
)
from tilekit.usage_errors import UsageTypeError, UsageValueError

Code = str | bytes | io.StringIO | io.BytesIO


class CUSource(CudaSource):
    """CUDA C++ to link, as text or in a file object."""

    def __init__(self, data: Code, name: str | None = None):
        self.data, self.name = data, name or "<unnamed-cu>"
        super().__init__(_contents(data).decode())


def PTXSource(data: Code, name: str | None = None) -> Source:  # noqa: N802
    """PTX to link, as text or in a file object."""
    return Source(f"{(name or 'source').removesuffix('.ptx')}.ptx", _contents(data))


def Cubin(data: Code, name: str | None = None) -> Source:  # noqa: N802
    """A relocatable cubin to link, as bytes or in a file object."""
    return Source(f"{(name or 'source').removesuffix('.cubin')}.cubin", _contents(data))


def _contents(data: Code) -> bytes:
    contents = data.getvalue() if isinstance(data, io.StringIO | io.BytesIO) else data
    if not isinstance(contents, str | bytes):
        raise UsageTypeError(f"code to link must be text or bytes, not {type(data).__name__}")
    return contents.encode() if isinstance(contents, str) else contents


class ExternFunction:
    """A linked function that thread kernels can call. `declare_device` makes one."""

    def __init__(self, name: str, sig: Any, links: list[Link], use_cooperative: bool, abi: str):
        self.name = self.__name__ = name
        self.sig, self.links, self.use_cooperative, self.abi = sig, links, use_cooperative, abi
        self._declared = parse_signature(sig)

    def __repr__(self) -> str:
        return f"<device function {self.name}: {self.sig}>"

    def __call__(self, *args: Any) -> Any:
        if active_trace.get() is None or current().language.model != "thread":
            message = f"{self.name}() is a device function: only thread kernels can call it"
            raise UsageTypeError(message)
        parameters, result = self._declared
        given = tuple(as_array(x) if is_host_array(x) else x for x in args)
        if not parameters.accepts(given):
            raise TileTypeError(f"{self.name}() takes {parameters}, not {describe(given)}")
        values = tuple(_words(parameters.convert(given)))
        add_sources(self.links)
        if self.use_cooperative:
            current().add(JoinGrid())
        return (self._call_as_c if self.abi == "c" else self._call_as_numba)(values, result)

    def _call_as_c(self, values: tuple[Value, ...], result: Any) -> Any:
        if isinstance(result, DeclaredPointer):
            return Pointer(self._call(values, generic_pointer), result.dtype or uint8)
        value = self._call(values, result and result.dtype)
        return result and Scalar(value)

    def _call_as_numba(self, values: tuple[Value, ...], result: Any) -> Any:
        """The function writes its result through a first parameter, and returns 0 for success."""
        items = result.items if isinstance(result, DeclaredTuple) else (result or Declared(int64),)
        slots = local.array(len(items), items[0].dtype if isinstance(items[0], Declared) else int64)
        status = self._call((slots.base, *values), int32)
        succeeded = current().compare("eq", status, 0)
        raise_unless(succeeded, RuntimeError, f"{self.name}() returned a status other than 0")
        results = tuple(read(slots, (literal(n, int64),)) for n in range(len(items)))
        return result and result.convert(
            results if isinstance(result, DeclaredTuple) else results[0]
        )

    def _call(self, values: tuple[Value, ...], dtype: DType | None) -> Value:
        written = tuple(
            position
            for position, value in enumerate(values)
            if value.dtype.kind == "pointer" and value.dtype is not constant_pointer
        )
        return current().emit(Call(values, self.name, dtype, written))


def _words(value: Any) -> Iterator[Value]:
    """Numba passes each member of a tuple, a complex number or an array as its own parameter."""
    if isinstance(value, tuple):
        for item in value:
            yield from _words(item)
    elif isinstance(value, Array) and (value.ndim or not isinstance(value.dtype, RecordDType)):
        no_owner = literal(0, int64)
        yield from (no_owner, no_owner, value.size.value, literal(value.itemsize, int64))
        yield from (value.base, *value.extents, *(stride.value for stride in value.strides))
    else:
        yield from value.flatten()


def _can_return(result: Any, abi: str) -> bool:
    if isinstance(result, DeclaredTuple):
        is_uniform = len(set(result.items)) == 1 and not isinstance(result.items[0], DeclaredTuple)
        return abi == "numba" and is_uniform and _can_return(result.items[0], abi)
    if isinstance(result, Declared):
        return result.ndim is None and (
            abi == "numba" or not isinstance(result.dtype, CompoundDType)
        )
    return True


def declare_device(
    name: str, sig: Any, link: Any = None, use_cooperative: bool = False, abi: str = "numba"
) -> ExternFunction:
    """Declare an `extern "C" __device__` function for thread kernels to call.

    Args:
        sig: A signature with a result, such as "float32(CPointer(float32), int32)".
        link: The code that defines it: paths, and `CUSource`, `PTXSource` or `Cubin` objects.
        use_cooperative: Whether it synchronizes the grid.
        abi: "c" if it returns its result. With "numba", it writes that through an extra first
            parameter, and returns the int 0.
    """
    check_function_name(name)
    if abi not in ("numba", "c"):
        raise UsageValueError(f"`abi` must be 'numba' or 'c', not {abi!r}")
    result, spelled = parse_signature(sig).result, spelled_signature(sig)
    if not hasattr(spelled, "return_type"):
        hint = 'write it as in "void(int32)"'
        raise UsageTypeError(f"the signature of {name}() lacks a result type", hint=hint)
    if not _can_return(result, abi):
        hint = "have it write through a pointer"
        raise UsageTypeError(
            f"a linked function cannot return {result} with abi={abi!r}", hint=hint
        )
    return ExternFunction(name, spelled, checked_links(link), bool(use_cooperative), abi)
