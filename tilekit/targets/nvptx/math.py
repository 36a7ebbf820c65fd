"""Math on the GPU. The commonest functions are a few instructions, and need no libdevice."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from tilekit.arch import Arch
from tilekit.codegen.elementwise.routines import intrinsic, type_suffix
from tilekit.codegen.llvm import Function, Reg, i32, real, register_type
from tilekit.codegen.math_primitives import HALF_TYPES, ROUNDED_FUNCTIONS, Math, Operands
from tilekit.ir import types
from tilekit.ir.numerics import encode, represent
from tilekit.ir.types import DType
from tilekit.targets.libdevice import call_libdevice, libdevice_entities
from tilekit.targets.nvptx.assembly import call_assembly

_EXTREMES = {"min": "min", "max": "max", "min_nan": "min.NaN", "max_nan": "max.NaN"}
_ALWAYS_APPROXIMATE = {"exp2": "ex2", "rsqrt": "rsqrt"}  # libdevice has nothing better.
_APPROXIMATE = {"log2": "lg2", **{name: name for name in ("div", "sqrt", "sin", "cos")}}
_LOG_BASES = {"log": math.e, "log10": 10}
_FLOAT8_NAMES = {types.float8_e4m3fn: "e4m3x2", types.float8_e5m2: "e5m2x2"}

# In lines of IR. A short function of libdevice is always inlined. Once the copies of a long one
# have used up the budget, the kernel calls it instead, or ptxas would take seconds.
_SHORT, _INLINE_BUDGET = 50, 2500

_LOG2_E = represent(math.log2(math.e), types.float32)
_LOG2_E_ERROR = math.log2(math.e) - _LOG2_E
_WHOLE_NUMBERS = 1.5 * 2**23  # Adding this leaves a number's whole part in the low bits.


def _single(number: float) -> Reg:
    return real("float", represent(number, types.float32))


class NvptxMath(Math):
    has_16_bit_arithmetic = True
    routine_attributes = "alwaysinline nounwind"

    def __init__(self, code: Function, arch: Arch):
        super().__init__(code, arch)
        self._library_calls: Counter[str] = Counter()

    def _instruction(self, type: str, name: str, *operands: Reg) -> Reg:
        slots = ", ".join(f"${n}" for n in range(len(operands) + 1))
        return call_assembly(self.code, f'"{name} {slots};"', [type], [], operands, pure=True)

    def _float_instruction(self, name: str, flush: bool, *operands: Reg) -> Reg:
        type = operands[0].type
        return self._instruction(type, f"{name}{'.ftz' * flush}.{type_suffix(type)}", *operands)

    # Functions

    def directed(self, function: str, operands: Operands, rounding: str) -> Reg:
        return self._float_instruction(f"{function}.{rounding}", False, *operands)

    def reciprocal(self, x: Reg) -> Reg:
        """What ptxas makes of `rcp.rn`, without its branch for extreme operands."""
        estimate = self._float_instruction("rcp.approx", True, x)
        excess = self.exact("fma", x, estimate, _single(-1))
        return self.exact("fma", estimate, self.exact("neg", excess), estimate)

    def library(self, function: str, elements: Sequence[Operands]) -> list[Reg]:
        is_single = elements[0][0].type == "float"
        if function == "exp" and is_single:
            return [self._exp(x) for (x,) in elements]
        return [x for (x,) in self.libdevice(function + "f" * is_single, elements)]

    def libdevice(self, name: str, elements: Sequence[Operands]) -> list[list[Reg]]:
        entities = libdevice_entities(name)
        for key, text in entities.items():
            self.code.module.define(key, text)
        self._library_calls[name] += len(elements)
        length = entities[f"__nv_{name}"].count("\n")
        inline = length <= _SHORT or self._library_calls[name] * length <= _INLINE_BUDGET
        return [call_libdevice(self.code, name, operands, inline) for operands in elements]

    def compute(
        self, function: str, elements: Sequence[Operands], rounding: str | None, flush: bool
    ) -> list[Reg]:
        if elements[0][0].type == "float":
            if name := self._instruction_name(function, rounding, flush):
                return [self._float_instruction(name, flush, *operands) for operands in elements]
            if rounding == "approx" and function in ("exp", "tan", "tanh", "pow", *_LOG_BASES):
                return [self._approximate(function, flush, *operands) for operands in elements]
        return super().compute(function, elements, rounding, flush)

    @staticmethod
    def _instruction_name(function: str, rounding: str | None, flush: bool) -> str | None:
        """The float32 PTX instruction to use, or None where portable LLVM IR will do."""
        if function in _ALWAYS_APPROXIMATE:
            return f"{_ALWAYS_APPROXIMATE[function]}.approx"
        if rounding == "approx" and function in _APPROXIMATE:
            return f"{_APPROXIMATE[function]}.approx"
        if (function, rounding) == ("div", "full"):
            return "div.full"
        if flush and function in ROUNDED_FUNCTIONS:
            return f"{function}.{'rn' if rounding in (None, 'approx', 'full') else rounding}"
        return _EXTREMES.get(function) if flush else None

    def _approximate(self, function: str, flush: bool, x: Reg, *others: Reg) -> Reg:
        def estimate(name: str, *operands: Reg) -> Reg:
            return self._float_instruction(f"{name}.approx", flush, *operands)

        match function:
            case "exp":
                return estimate("ex2", self.exact("mul", x, _single(_LOG2_E)))
            case "pow":
                return estimate("ex2", self.exact("mul", estimate("lg2", x), *others))
            case "tan":
                return estimate("div", estimate("sin", x), estimate("cos", x))
            case "tanh":
                return self._float_instruction("tanh.approx", False, x)
        return self.exact("mul", estimate("lg2", x), _single(math.log(2, _LOG_BASES[function])))

    def _exp(self, x: Reg) -> Reg:
        """`2**n * ex2(x * log2(e) - n)`, rounded at the same steps as libdevice, for the same bits.

        `n` is floored and clamped to [-126, 126] by way of the saturating range [0, 1].
        """
        code = self.code
        position = self._float_instruction(
            "fma.rn.sat", False, x, _single(_LOG2_E / 252), _single(0.5)
        )
        biased = self.directed("fma", (position, _single(252), _single(_WHOLE_NUMBERS + 1)), "rm")
        minus_n = self.exact("sub", _single(_WHOLE_NUMBERS + 127), biased)
        fraction = self.exact("fma", x, _single(_LOG2_E), minus_n)
        fraction = self.exact("fma", x, _single(_LOG2_E_ERROR), fraction)
        scale = code.bitcast(code.binary("shl", code.bitcast(biased, "i32"), 23), "float")
        return self.exact("mul", self._float_instruction("ex2.approx", True, fraction), scale)

    # Conversions

    def from_integer(self, x: Reg, dtype: DType, type: str) -> Reg:
        if type == "double" or dtype.is_bool or dtype.bitwidth > 16:
            return super().from_integer(x, dtype, type)
        # Two additions have four times the throughput of a conversion from 8 or 16 bits.
        word = self.code.resize(x, "i32", signed=dtype.is_signed)
        shifted = self.code.add(word, encode(_WHOLE_NUMBERS, types.float32))
        return self.exact("sub", self.code.bitcast(shifted, type), _single(_WHOLE_NUMBERS))

    def to_integer(self, x: Reg, dtype: DType) -> Reg:
        if x.type == "double" or dtype.bitwidth == 64:  # With 64 bits, `cvt` does not map NaN to 0.
            return super().to_integer(x, dtype)
        letter, (least, greatest) = "s" if dtype.is_signed else "u", dtype.bounds
        word = self._instruction("i32", f"cvt.rzi.{letter}32.f32", x)
        word = intrinsic(self.code, f"{letter}max", word, i32(least))
        word = intrinsic(self.code, f"{letter}min", word, i32(greatest))
        return self.code.resize(word, register_type(dtype))

    def widen(self, elements: Sequence[Reg], dtype: DType) -> list[Reg]:
        code = self.code
        if dtype in _FLOAT8_NAMES and self.arch.has_float8:
            name = f"cvt.rn.f16x2.{_FLOAT8_NAMES[dtype]}"
            words = [self._instruction("i32", name, *code.pack(pair)) for pair in _pairs(elements)]
            return self.widen(code.unpack(words, "half")[: len(elements)], types.float16)
        if dtype is types.float16:
            return [code.convert("fpext", x, "float") for x in elements]
        if dtype is types.bfloat16:
            halves = []
            for pair in _pairs(elements):
                if all(map(self._stands_alone, pair)):
                    halves += [code.binary("shl", code.resize(x, "i32"), 16) for x in pair]
                    continue
                (word,) = code.pack(pair)
                halves += [code.binary("shl", word, 16), code.and_(word, 0xFFFF0000)]
            return [code.bitcast(bits, "float") for bits in halves[: len(elements)]]
        return super().widen(elements, dtype)

    def _stands_alone(self, x: Reg) -> bool:
        """Whether `x` was loaded into a register of its own."""
        return self.code.word_of([x]) == x

    def narrow(self, elements: Sequence[Reg], dtype: DType, rounding: str) -> list[Reg]:
        code, type = self.code, register_type(dtype)
        if elements[0].type == "double":
            if dtype is types.float32 and rounding != "ra":
                return [self._instruction("float", f"cvt.{rounding}.f32.f64", x) for x in elements]
        elif dtype is types.tfloat32:
            if rounding == "ra" or (rounding in ("rn", "rz") and self.arch.capability >= 90):
                name = f"cvt.{'rna' if rounding == 'ra' else rounding}.tf32.f32"
                return [code.bitcast(self._instruction("i32", name, x), type) for x in elements]
        elif dtype in HALF_TYPES and rounding in ("rn", "rz"):
            name = f"cvt.{rounding}.{type_suffix(HALF_TYPES[dtype])}x2.f32"
            return self._narrow_in_pairs(name, elements, "i32", type)
        elif dtype in _FLOAT8_NAMES and rounding == "rn" and self.arch.has_float8:
            name = f"cvt.rn.satfinite.{_FLOAT8_NAMES[dtype]}.f32"
            return self._narrow_in_pairs(name, elements, "i16", type)
        return super().narrow(elements, dtype, rounding)

    def _narrow_in_pairs(
        self, name: str, elements: Sequence[Reg], word_type: str, type: str
    ) -> list[Reg]:
        words = [self._instruction(word_type, name, high, low) for low, high in _pairs(elements)]
        return self.code.unpack(words, type)[: len(elements)]


def _pairs(elements: Sequence[Reg]) -> list[tuple[Reg, Reg]]:
    """Neighbours two by two. An odd one out is paired with itself."""
    return list(zip(elements[::2], [*elements[1::2], elements[-1]]))
