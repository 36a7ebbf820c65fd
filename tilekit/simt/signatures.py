"""Numba's explicit signatures, such as "void(float32[:, ::1], int32)"."""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.ir.numerics import FORMATS
from tilekit.ir.types import DType, float64
from tilekit.language.arguments import describe
from tilekit.signature.elements import RecordDType, are_alike
from tilekit.signature.types import ArrayType, GroupType, ScalarType
from tilekit.simt import types
from tilekit.simt.arrays.array import Array
from tilekit.simt.arrays.pointers import Pointer, as_pointer
from tilekit.simt.arrays.records import is_record
from tilekit.simt.numbers.compounds import convert, row_dtype_of
from tilekit.simt.numbers.scalars import (
    dtype_of,
    element_dtype,
    is_real,
    numpy_dtype,
    operand,
    without_ops,
)
from tilekit.usage_errors import UsageTypeError


class Declared(NamedTuple):
    """The type of a scalar, or of an array with `ndim` axes."""

    dtype: DType
    ndim: int | None = None

    def __repr__(self) -> str:
        return str(self.dtype) + ("" if self.ndim is None else f"[{', '.join(':' * self.ndim)}]")

    def accepts(self, value: object) -> bool:
        if isinstance(value, Array):
            has_rank = self.ndim == value.ndim or self.ndim is None and is_record(value)
            return has_rank and are_alike(self.dtype, value.dtype)
        if self.ndim is not None or isinstance(value, tuple | Pointer):
            return False
        given = row_dtype_of(value)
        return given.kind == self.dtype.kind if given else not isinstance(self.dtype, RecordDType)

    def convert(self, value: object) -> object:
        return value if isinstance(value, Array) else convert(value, self.dtype)


@dataclass(frozen=True)
class DeclaredPointer:
    """The type of a pointer to `dtype`, or with None to anything. An address may stand for one."""

    dtype: DType | None

    def __repr__(self) -> str:
        return f"{self.dtype or 'void'}*"

    def accepts(self, value: object) -> bool:
        if isinstance(value, Array | Pointer):
            return self.dtype is None or are_alike(self.dtype, value.dtype)
        return is_real(value) and dtype_of(without_ops(value)).is_integer

    def convert(self, value: object) -> Pointer:
        return as_pointer(value, self.dtype, f"a {self}")


class DeclaredTuple(NamedTuple):
    """The types of a tuple's items."""

    items: tuple[Declared | DeclaredPointer | DeclaredTuple, ...]

    def __repr__(self) -> str:
        return f"({', '.join(map(str, self.items))})"

    def accepts(self, value: object) -> bool:
        if not isinstance(value, tuple) or len(value) != len(self.items):
            return False
        return all(item.accepts(part) for item, part in zip(self.items, value))

    def convert(self, value: Any) -> tuple[object, ...]:
        if not self.accepts(value):
            raise TileTypeError(f"{describe(value)} is not the {self} that the signature declares")
        return tuple(item.convert(part) for item, part in zip(self.items, value))


class DeclaredSignature(NamedTuple):
    parameters: DeclaredTuple
    result: Declared | DeclaredPointer | DeclaredTuple | None


def parse_signatures(given: Any) -> tuple[DeclaredSignature, ...]:
    """Read a signature, or a list of them."""
    return tuple(map(parse_signature, given if isinstance(given, list) else [given]))


def is_spelled_type(x: object) -> bool:
    """Whether `x` is a type, or has what a signature reads of an array's or a tuple's type."""
    has_parts = hasattr(x, "layout") or hasattr(x, "types")
    return types.is_type(x) or has_parts and not hasattr(x, "shape")


def is_signature(x: object) -> bool:
    """Whether `x` can only be meant as a signature, and not as a kernel's one argument."""
    if isinstance(x, tuple):
        return bool(x) and all(map(is_spelled_type, x))
    return "(" in x if isinstance(x, str) else hasattr(x, "return_type")


def choose(
    signatures: tuple[DeclaredSignature, ...], name: str, arguments: tuple[object, ...]
) -> DeclaredSignature:
    """Of the signatures that accept the arguments, the one whose conversions lose the least."""

    def cost(signature: DeclaredSignature) -> list[int]:
        return [sum(column) for column in zip(*_costs(signature.parameters, arguments))]

    candidates = [each for each in signatures if each.parameters.accepts(arguments)]
    if not candidates:
        declared = " or ".join(str(each.parameters) for each in signatures)
        raise UsageTypeError(f"{name} is declared to take {declared}, not {describe(arguments)}")
    return min(candidates, key=cost)


def declared_for(type: Any) -> Any:
    """What a signature would declare for an `ArgumentType`. A constant stands for itself."""
    match type:
        case ArrayType():
            return Declared(type.dtype, len(type.extents))
        case ScalarType():
            return Declared(type.dtype)
        case GroupType():
            return DeclaredTuple(tuple(declared_for(field) for _, field in type.fields))
    return type


def sample_of(declared: Declared | DeclaredPointer | DeclaredTuple) -> Any:
    """A host value of this type, to compile for. An array is row-major, and of no round size."""
    if isinstance(declared, DeclaredTuple):
        return tuple(map(sample_of, declared.items))
    if isinstance(declared, DeclaredPointer):
        return 0
    sample = np.zeros((3,) * (declared.ndim or 0), numpy_dtype(declared.dtype))
    return sample[()] if declared.ndim is None else sample


def _costs(
    declared: Declared | DeclaredPointer | DeclaredTuple, value: Any
) -> Iterator[tuple[int, ...]]:
    """For each number, a tuple of what converting it would lose, with the worst loss first."""
    if isinstance(declared, DeclaredTuple):
        for item, part in zip(declared.items, value):
            yield from _costs(item, part)
    elif isinstance(declared, Declared) and not isinstance(value, Array):
        given = row_dtype_of(value) or dtype_of(operand(value))
        source, target = (getattr(dtype, "part", dtype) for dtype in (given, declared.dtype))
        lost_digits = max(_digits(source) - _digits(target), 0)
        loses_sign = (source.is_signed or source.is_float) and target.kind in ("uint", "bool")
        loses_range = source is not target and source.bitwidth >= target.bitwidth
        # Numba counts any integer as safe in a float64.
        is_unsafe = target is not float64 and bool(lost_digits or loses_sign or loses_range)
        yield (
            source.is_float and not target.is_float,
            is_unsafe,
            lost_digits,
            given.kind != declared.dtype.kind == "complex",
            source.kind != target.kind,
            abs(source.bitwidth - target.bitwidth),
        )


def _digits(dtype: DType) -> int:
    """How many binary digits of a number `dtype` keeps."""
    if dtype.is_float:
        return FORMATS[dtype].fraction_bits + 1
    return dtype.bounds[1].bit_length()


def parse_signature(given: Any) -> DeclaredSignature:
    """Read a string, a tuple of types, or what calling a type on others gives."""
    try:
        is_text, spelled = isinstance(given, str), spelled_signature(given)
        if hasattr(spelled, "return_type"):
            returns = str(spelled.return_type) not in ("none", "None")
            result = _declared_type(spelled.return_type) if returns else None
            return DeclaredSignature(_declared_types(spelled.args), result)
        is_lone_type = is_text and not isinstance(spelled, tuple)
        return DeclaredSignature(_declared_types([spelled] if is_lone_type else spelled), None)
    except (AttributeError, SyntaxError, TypeError, TileTypeError):
        hint = 'write it as in "void(float32[:, :], int32)"'
        raise UsageTypeError(f"{given!r} is not a function or a signature", hint=hint) from None


def spelled_signature(given: Any) -> Any:
    """The type objects that a string spells. Anything else stays as it is."""
    return (
        _evaluate(ast.parse(given.strip(), mode="eval").body) if isinstance(given, str) else given
    )


def _declared_types(given: Iterable[Any]) -> DeclaredTuple:
    return DeclaredTuple(tuple(map(_declared_type, given)))


def _declared_type(given: Any) -> Declared | DeclaredPointer | DeclaredTuple:
    if isinstance(given, Declared | DeclaredPointer | DeclaredTuple):
        return given
    if type(given).__name__ in ("CPointer", "RawPointer"):
        return DeclaredPointer(element_dtype(given.dtype) if hasattr(given, "dtype") else None)
    if hasattr(given, "types"):
        return _declared_types(given.types)
    if hasattr(given, "layout"):
        return Declared(element_dtype(given.dtype), operator.index(given.ndim))
    return Declared(element_dtype(given))


def _evaluate(tree: ast.expr) -> Any:
    """The value of an expression in the names of `types`. Any module before a name is ignored."""
    match tree:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return getattr(types, name)
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(_evaluate, items))
        case ast.Subscript(value=element, slice=axes):
            return _evaluate(element)[_evaluate(axes)]
        case ast.Slice(step=step):
            return slice(None, None, step and _evaluate(step))
        case ast.Call(func=function, args=args, keywords=keywords):
            callee, values = _evaluate(function), tuple(map(_evaluate, args))
            if types.is_type(callee):
                return types.Signature(callee, values)
            return callee(*values, **{str(each.arg): _evaluate(each.value) for each in keywords})
        case ast.Constant(value=value):
            return value
    raise SyntaxError(ast.unparse(tree))
