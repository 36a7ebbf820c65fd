"""Triton's types: of elements, of pointers and of blocks."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

from tilekit.errors import TileTypeError, TileUnsupportedFeatureError
from tilekit.ir import types
from tilekit.ir.types import DType, Shape
from tilekit.language.arguments import describe

# The bits of the mantissa and the bias of the exponent.
_FLOAT_FORMATS = {
    "fp8e4b15": (3, 15),
    "fp8e4nv": (3, 7),
    "fp8e4b8": (3, 8),
    "fp8e5": (2, 15),
    "fp8e5b16": (2, 16),
    "fp16": (10, 15),
    "bf16": (7, 127),
    "fp32": (23, 127),
    "fp64": (52, 1023),
}
_IR_NAMES = {
    "int1": "bool_",
    "fp8e4b15": "uint8",  # See `small_floats`.
    "fp8e4nv": "float8_e4m3fn",
    "fp8e5": "float8_e5m2",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}


def _is_one_of(*names: str) -> Callable[[dtype], bool]:
    return lambda self: self.name in names


class dtype:
    """A type, by its name, such as "fp16" or "uint8"."""

    SINT_TYPES = ("int8", "int16", "int32", "int64")
    UINT_TYPES = ("int1", "uint8", "uint16", "uint32", "uint64")
    FP_TYPES = tuple(_FLOAT_FORMATS)
    STANDARD_FP_TYPES = ("fp16", "bf16", "fp32", "fp64")
    OTHER_TYPES = ("void",)

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    def __init__(self, name: str):
        if not self.is_dtype(name):
            raise TileTypeError(f"there is no dtype named {name!r}")
        self.name = name
        digits = "8" if self.is_fp8() else "".join(filter(str.isdigit, name))
        self.primitive_bitwidth = int(digits or 0)
        self.itemsize = self.primitive_bitwidth // 8
        if self.is_int():
            self.int_bitwidth = self.primitive_bitwidth
            self.int_signedness = self.SIGNEDNESS(int(self.is_int_unsigned()))
        elif self.is_floating():
            self.fp_mantissa_width, self.exponent_bias = _FLOAT_FORMATS[name]

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}"

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, dtype) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def ir(self) -> DType:
        """The IR's dtype for this one."""
        found = types.DTYPES.get(_IR_NAMES.get(self.name, self.name))
        if found is None:
            raise TileUnsupportedFeatureError(f"tensors of {self} are not supported")
        return found

    @property
    def scalar(self) -> dtype:
        return self

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    def codegen_name(self) -> str:
        """The name under which `triton.language` has this dtype."""
        return self.name.replace("fp", "float").replace("bf16", "bfloat16")

    def kind(self) -> KIND:
        return self.KIND(0 if self.is_bool() else 1 if self.is_int() else 2)

    def get_int_min_value(self) -> int:
        return self.ir.bounds[0]

    def get_int_max_value(self) -> int:
        return self.ir.bounds[1]

    @staticmethod
    def is_dtype(name: str) -> bool:
        return name in (*dtype.SINT_TYPES, *dtype.UINT_TYPES, *dtype.FP_TYPES, *dtype.OTHER_TYPES)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    is_void = _is_one_of("void")
    is_bool = is_int1 = _is_one_of("int1")
    is_int = _is_one_of(*SINT_TYPES, *UINT_TYPES)
    is_int_signed, is_int_unsigned = _is_one_of(*SINT_TYPES), _is_one_of(*UINT_TYPES)
    is_int8, is_int16, is_int32, is_int64 = map(_is_one_of, SINT_TYPES)
    is_uint8, is_uint16, is_uint32, is_uint64 = map(_is_one_of, UINT_TYPES[1:])
    is_floating, is_standard_floating = _is_one_of(*FP_TYPES), _is_one_of(*STANDARD_FP_TYPES)
    is_fp16, is_bf16, is_fp32, is_fp64 = map(_is_one_of, STANDARD_FP_TYPES)
    is_fp8 = _is_one_of(*FP_TYPES[:5])
    is_fp8e4b15, is_fp8e4nv, is_fp8e4b8, is_fp8e5, is_fp8e5b16 = map(_is_one_of, FP_TYPES[:5])


class pointer_type(dtype):
    """The type of a pointer into global memory. A kernel cannot store through a `const` one."""

    primitive_bitwidth, itemsize = 64, 8

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False):
        self.element_ty = checked_dtype(element_ty, "the element type of a pointer")
        self.address_space, self.const = address_space, const
        self.name = f"{'const_' * const}pointer<{element_ty}>"

    def __repr__(self) -> str:
        return self.name

    @property
    def ir(self) -> DType:
        return types.uint64  # A pointer that is data, as in a table of pointers, is its address.


class block_type(dtype):
    """The type of a tensor that has one axis or more."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]):
        self.element_ty, self.shape = element_ty, tuple(shape)
        self.numel = math.prod(self.shape)
        self.nbytes = self.numel * element_ty.itemsize
        self.name = f"<{self.shape}, {element_ty}>"

    def __repr__(self) -> str:
        return self.name

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)

    def get_block_shapes(self) -> Shape:
        return self.shape


def checked_dtype(given: Any, name: str = "`dtype`") -> dtype:
    if not isinstance(given, dtype):
        raise TileTypeError(f"{name} must be a dtype such as tl.float32, not {describe(given)}")
    return given


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer dtype of this many bits."""
    return dtype(f"{'' if signed or bitwidth == 1 else 'u'}int{bitwidth}")


void = dtype("void")
int8, int16, int32, int64 = map(dtype, dtype.SINT_TYPES)
int1, uint8, uint16, uint32, uint64 = map(dtype, dtype.UINT_TYPES)
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16 = map(dtype, dtype.FP_TYPES[:5])
float16, bfloat16, float32, float64 = map(dtype, dtype.STANDARD_FP_TYPES)
pi32_t = pointer_type(int32)

FROM_IR: dict[DType, dtype] = {
    each.ir: each
    for each in (
        *(int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
        *(float8e4nv, float8e5, float16, bfloat16, float32, float64),
    )
}
