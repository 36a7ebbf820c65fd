"""Element types and the types of IR values."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

IrKind = Literal["bool", "int", "uint", "float", "pointer"]
Kind = IrKind | Literal["complex", "time", "string", "vector", "record"]  # These are compound.
Shape = tuple[int, ...]

DTYPES: dict[str, DType] = {}


class DType:
    """An element type. Each exists once, so dtypes compare by identity."""

    __call__: Callable[..., Any]  # Makes a scalar, as in `float32(1)`. The language attaches it.

    def __init__(self, name: str, kind: Kind, bitwidth: int, *, arithmetic: bool = True):
        self.name = self.__name__ = name
        self.kind, self.bitwidth = kind, bitwidth
        self.arithmetic = arithmetic  # If False, it is only moved, cast and given to `mma`.
        self.itemsize = self.alignment = max(1, bitwidth // 8)
        self.is_bool, self.is_float = kind == "bool", kind == "float"
        self.is_integer, self.is_signed = kind in ("int", "uint"), kind == "int"
        if kind in get_args(IrKind):
            DTYPES[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool dtype."""
        if self.is_bool:
            return 0, 1
        least = -(1 << self.bitwidth - 1) if self.is_signed else 0
        return least, least + (1 << self.bitwidth) - 1


bool_ = DType("bool_", "bool", 8)
int8, int16, int32, int64 = (DType(f"int{n}", "int", n) for n in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DType(f"uint{n}", "uint", n) for n in (8, 16, 32, 64))
float16, float32, float64 = (DType(f"float{n}", "float", n) for n in (16, 32, 64))
bfloat16 = DType("bfloat16", "float", 16)
tfloat32 = DType("tfloat32", "float", 32, arithmetic=False)
float8_e4m3fn = DType("float8_e4m3fn", "float", 8, arithmetic=False)
float8_e5m2 = DType("float8_e5m2", "float", 8, arithmetic=False)
float8_e8m0fnu = DType("float8_e8m0fnu", "float", 8, arithmetic=False)
float8_e5m3fnu = DType("float8_e5m3fnu", "float", 8, arithmetic=False)
float4_e2m1fn = DType("float4_e2m1fn", "float", 4, arithmetic=False)

FLOAT8_OPERANDS = (float8_e4m3fn, float8_e5m2)  # The float8 dtypes that tensor cores multiply.

# Pointers are untyped scalars, one dtype for each address space.
global_pointer = DType("global_pointer", "pointer", 64, arithmetic=False)
shared_pointer = DType("shared_pointer", "pointer", 64, arithmetic=False)
constant_pointer = DType("constant_pointer", "pointer", 64, arithmetic=False)
generic_pointer = DType("generic_pointer", "pointer", 64, arithmetic=False)


class TileType(NamedTuple):
    """A block of elements. A scalar has the shape (). `pad_tiles` makes extents powers of two."""

    dtype: DType
    shape: Shape = ()

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]" if self.shape else str(self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Shape) -> TileType:
        return TileType(self.dtype, shape)

    def with_dtype(self, dtype: DType) -> TileType:
        return TileType(dtype, self.shape)


TENSOR_MAP_BYTES = 128
TENSOR_MAP_AXES = 5  # The most axes that a tensor map can have.


class BoxFormat(NamedTuple):
    """The part of a TMA descriptor that does not depend on the array."""

    dtype: DType  # tfloat32 makes the copy round float32 data.
    box: Shape  # The extents of what one instruction copies, innermost first.
    swizzle_bytes: int  # 32, 64 or 128


@dataclass(frozen=True)
class TensorMap:
    """A TMA descriptor that the launcher builds and passes by value.

    Axes run from the innermost outwards. Each extent and stride is a constant, or the name of the
    kernel parameter that holds it. Strides count elements, and leave out the innermost, which is 1.
    """

    base: str
    extents: tuple[int | str, ...]
    strides: tuple[int | str, ...]
    format: BoxFormat

    def bind(self, values: Mapping[str, int]) -> BoundMap:
        """This map, given the value of each parameter by name."""
        extents, strides = (
            tuple(values[entry] if isinstance(entry, str) else entry for entry in entries)
            for entries in (self.extents, self.strides)
        )
        dtype, box, swizzle_bytes = self.format
        return BoundMap(values[self.base], dtype, extents, strides, box, swizzle_bytes)


class BoundMap(NamedTuple):
    """A `TensorMap` with one launch's numbers filled in."""

    address: int
    dtype: DType
    extents: tuple[int, ...]
    strides: tuple[int, ...]
    box: Shape
    swizzle_bytes: int
