"""Numba's explicit signatures, such as "void(float32[:, ::1], int32)"."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tilekit.errors import TileTypeError
from tilekit.ir.numerics import FORMATS
from tilekit.ir.types import DType, float64
from tilekit.language.arguments import describe
from tilekit.simt.arrays.array import Array
from tilekit.simt.numbers.scalars import Scalar, cast, dtype_of, element_dtype, operand
from tilekit.usage_errors import UsageTypeError

_NUMBA_NAMES = {"boolean": "bool_", "b1": "bool_", "byte": "uint8", "float_": "float32"}
_CONSTRUCTORS = ("Array", "Tuple", "UniTuple")


class Declared(NamedTuple):
    """The type of a scalar, or of an array with `ndim` axes."""

    dtype: DType
    ndim: int | None = None

    def __str__(self) -> str:
        return str(self.dtype) + ("" if self.ndim is None else f"[{', '.join(':' * self.ndim)}]")

    def accepts(self, value: object) -> bool:
        if isinstance(value, Array):
            return self == (value.dtype, value.ndim)
        return self.ndim is None and not isinstance(value, tuple)

    def convert(self, value: object) -> object:
        return value if self.ndim is not None else Scalar(cast(value, self.dtype))


class DeclaredTuple(NamedTuple):
    """The types of a tuple's items."""

    items: tuple[Declared | DeclaredTuple, ...]

    def __str__(self) -> str:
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
    result: Declared | DeclaredTuple | None


def parse_signatures(given: Any) -> tuple[DeclaredSignature, ...]:
    """Read a string, a tuple of Numba's types, one of its signatures, or a list of those."""
    return tuple(map(_signature, given if isinstance(given, list) else [given]))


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


def _costs(declared: Declared | DeclaredTuple, value: Any) -> Iterator[tuple[int, ...]]:
    """For each number, a tuple of what converting it would lose, with the worst loss first."""
    if isinstance(declared, DeclaredTuple):
        for item, part in zip(declared.items, value):
            yield from _costs(item, part)
    elif declared.ndim is None:
        source = dtype_of(operand(value))
        target = declared.dtype
        lost_digits = max(_digits(source) - _digits(target), 0)
        loses_sign = (source.is_signed or source.is_float) and target.kind in ("uint", "bool")
        loses_range = source is not target and source.bitwidth >= target.bitwidth
        # Numba counts any integer as safe in a float64.
        is_unsafe = target is not float64 and bool(lost_digits or loses_sign or loses_range)
        yield (
            source.is_float and not target.is_float,
            is_unsafe,
            lost_digits,
            source.kind != target.kind,
            abs(source.bitwidth - target.bitwidth),
        )


def _digits(dtype: DType) -> int:
    """How many binary digits of a number `dtype` keeps."""
    if dtype.is_float:
        return FORMATS[dtype].fraction_bits + 1
    return dtype.bounds[1].bit_length()


def _signature(given: Any) -> DeclaredSignature:
    if isinstance(given, tuple):
        return DeclaredSignature(_numba_types(given), None)
    if hasattr(given, "return_type"):
        returns = str(given.return_type) not in ("none", "None")
        result = _numba_type(given.return_type) if returns else None
        return DeclaredSignature(_numba_types(given.args), result)
    try:
        tree = ast.parse(given.strip(), mode="eval").body
        if not isinstance(tree, ast.Call) or _name(tree.func) in _CONSTRUCTORS:
            items = tree.elts if isinstance(tree, ast.Tuple) else [tree]
            return DeclaredSignature(_spelled_types(items), None)
        result = None if _name(tree.func) in ("void", "none") else _spelled_type(tree.func)
        return DeclaredSignature(_spelled_types(tree.args), result)
    except (AttributeError, SyntaxError, TypeError, TileTypeError):
        hint = 'write it as in "void(float32[:, :], int32)"'
        raise UsageTypeError(f"{given!r} is not a function or a signature", hint=hint) from None


def _numba_types(given: Iterable[Any]) -> DeclaredTuple:
    return DeclaredTuple(tuple(map(_numba_type, given)))


def _numba_type(given: Any) -> Declared | DeclaredTuple:
    if hasattr(given, "types"):
        return _numba_types(given.types)
    if hasattr(given, "layout"):
        return Declared(element_dtype(given.dtype), given.ndim)
    return Declared(element_dtype(given))


def _spelled_types(trees: Iterable[ast.expr]) -> DeclaredTuple:
    return DeclaredTuple(tuple(map(_spelled_type, trees)))


def _spelled_type(tree: ast.expr) -> Declared | DeclaredTuple:
    match tree:
        case ast.Subscript(value=element, slice=axes):
            ndim = len(axes.elts) if isinstance(axes, ast.Tuple) else 1
            return Declared(_spelled_dtype(element), ndim)
        case ast.Call(func=kind, args=[element, ast.Constant(value=int(count)), *_]):
            if _name(kind) == "UniTuple":
                return _spelled_types([element] * count)
            if _name(kind) == "Array":
                return Declared(_spelled_dtype(element), count)
        case ast.Call(func=kind, args=[ast.Tuple(elts=items) | ast.List(elts=items)]):
            if _name(kind) == "Tuple":
                return _spelled_types(items)
    return Declared(_spelled_dtype(tree))


def _spelled_dtype(tree: ast.expr) -> DType:
    name = _name(tree)
    return element_dtype(_NUMBA_NAMES.get(name, name))


def _name(tree: ast.expr) -> str:
    """A type's name, without any module before it."""
    return tree.attr if isinstance(tree, ast.Attribute) else ast.unparse(tree)
