"""The arithmetic that differs between targets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from tilekit.codegen.elementwise import formats
from tilekit.codegen.elementwise.routines import call_routine, intrinsic, type_suffix
from tilekit.codegen.llvm import Reg, real, register_type
from tilekit.codegen.primitives import Primitives
from tilekit.ir.types import DType, bfloat16, float16

# The operands of one element. Primitives take many elements, so that they can pair them up.
Operands = tuple[Reg, ...]

DIRECTED_ROUNDINGS = ("rz", "rm", "rp")
ROUNDED_FUNCTIONS = ("add", "sub", "mul", "div", "sqrt", "fma")
# The LLVM types of 16-bit arithmetic. Between operations bfloat16 is held as an i16, so that
# the host's LLVM cannot alter its bits by converting it.
HALF_TYPES = {float16: "half", bfloat16: "bfloat"}

_OPCODES = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_INTRINSICS = {
    "abs": "fabs",
    "min": "minimumnum",
    "max": "maximumnum",
    "min_nan": "minimum",
    "max_nan": "maximum",
    **{name: name for name in ("sqrt", "fma", "floor", "ceil", "trunc", "rint", "copysign")},
}
_LEAST_NORMAL = {"float": 2.0**-126, "double": 2.0**-1022}


class Math(Primitives, ABC):
    """Conversions, directed rounding and transcendental functions.

    The methods that are not abstract are portable. A target overrides those that it does faster.
    """

    has_16_bit_arithmetic: ClassVar[bool]  # Whether `exact` takes `HALF_TYPES` and their pairs.
    routine_attributes: ClassVar[str]  # Whether to inline the software conversions.

    @abstractmethod
    def directed(self, function: str, operands: Operands, rounding: str) -> Reg:
        """One of `ROUNDED_FUNCTIONS` under one of `DIRECTED_ROUNDINGS`."""

    @abstractmethod
    def library(self, function: str, elements: Sequence[Operands]) -> list[Reg]:
        """A function of C's math library, under its name for doubles, or `rsqrt`."""

    @abstractmethod
    def libdevice(self, name: str, elements: Sequence[Operands]) -> list[list[Reg]]:
        """Each element's results of a function that `ir/libdevice.py` lists."""

    def exact(self, function: str, *operands: Reg) -> Reg:
        """A function that IEEE 754 defines to the last bit, rounded to nearest even."""
        if function in _INTRINSICS:
            return intrinsic(self.code, _INTRINSICS[function], *operands)
        type, names = operands[0].type, ", ".join(operand.name for operand in operands)
        return self.code.pure(type, f"{_OPCODES[function]} {type} {names}")

    def compute(
        self, function: str, elements: Sequence[Operands], rounding: str | None, flush: bool
    ) -> list[Reg]:
        """Any function of float32 or float64. An accurate result will do for an approximate one."""
        if flush:
            flushed = [tuple(map(self._flush, operands)) for operands in elements]
            return [self._flush(x) for x in self.compute(function, flushed, rounding, False)]
        if rounding in DIRECTED_ROUNDINGS and function in ROUNDED_FUNCTIONS:
            return [self.directed(function, operands, rounding) for operands in elements]
        if function in _OPCODES or function in _INTRINSICS:
            return [self.exact(function, *operands) for operands in elements]
        return self.library("tgamma" if function == "gamma" else function, elements)

    def reciprocal(self, x: Reg) -> Reg:
        """The correctly rounded `1 / x` of a float32, where both are normal numbers."""
        return self.exact("div", real("float", 1.0), x)

    def widen(self, elements: Sequence[Reg], dtype: DType) -> list[Reg]:
        """The float32 values of floats that have 16 bits or fewer."""
        name, build = f"from_{dtype}", partial(formats.widen, dtype=dtype)
        return [
            call_routine(self.code, name, self.routine_attributes, [x], build) for x in elements
        ]

    def narrow(self, elements: Sequence[Reg], dtype: DType, rounding: str) -> list[Reg]:
        """Round float32 or float64 values to a narrower float dtype."""
        name = f"{elements[0].type}_to_{dtype}_{rounding}"
        build = partial(formats.narrow, dtype=dtype, rounding=rounding)
        return [
            call_routine(self.code, name, self.routine_attributes, [x], build) for x in elements
        ]

    def from_integer(self, x: Reg, dtype: DType, type: str) -> Reg:
        """Round an integer or bool to `float` or `double`."""
        return self.code.convert("sitofp" if dtype.is_signed else "uitofp", x, type)

    def to_integer(self, x: Reg, dtype: DType) -> Reg:
        """Truncate a float32 or float64 and clamp it to an integer dtype. NaN gives 0."""
        type, opcode = register_type(dtype), "fptosi" if dtype.is_signed else "fptoui"
        return self.code.call(type, f"llvm.{opcode}.sat.{type}.{type_suffix(x.type)}", x, pure=True)

    def compare(self, predicate: str, x: Reg, y: Reg | float) -> Reg:
        """LLVM's `fcmp`."""
        y = y if isinstance(y, Reg) else real(x.type, y)
        return self.code.pure("i1", f"fcmp {predicate} {x}, {y.name}")

    def _flush(self, x: Reg) -> Reg:
        subnormal = self.compare("olt", self.exact("abs", x), _LEAST_NORMAL[x.type])
        return self.code.select(subnormal, self.exact("copysign", real(x.type, 0.0), x), x)
