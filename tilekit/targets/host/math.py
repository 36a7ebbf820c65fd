"""Math on the host: C's math library, and the processor's own rounding modes.

Floats narrower than float32 convert in software, because LLVM would call run-time routines for them
that the process may not have.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.elementwise.routines import call_routine, type_suffix
from tilekit.codegen.llvm import Function, Reg, i32, real
from tilekit.codegen.math_primitives import Math, Operands
from tilekit.targets.host.libdevice import without_gpu_instructions
from tilekit.targets.libdevice import call_libdevice, libdevice_entities

_ROUNDING_MODES = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}  # As `llvm.set.rounding` numbers them.
_STRICT = (Reg("metadata", '!"round.dynamic"'), Reg("metadata", '!"fpexcept.strict"'))


class HostMath(Math):
    has_16_bit_arithmetic = False
    routine_attributes = "noinline nounwind willreturn memory(none)"

    def directed(self, function: str, operands: Operands, rounding: str) -> Reg:
        type, opcode = operands[0].type, function if function in ("sqrt", "fma") else f"f{function}"

        def build(code: Function, *parameters: Reg) -> Reg:
            name = f"llvm.experimental.constrained.{opcode}.{type_suffix(type)}"
            code.call("void", "llvm.set.rounding", i32(_ROUNDING_MODES[rounding]))
            result = code.call(type, name, *parameters, *_STRICT)
            code.call("void", "llvm.set.rounding", i32(_ROUNDING_MODES["rn"]))
            return result

        name = f"{function}_{rounding}_{type}"
        return call_routine(self.code, name, "noinline optnone nounwind strictfp", operands, build)

    def library(self, function: str, elements: Sequence[Operands]) -> list[Reg]:
        """Compute in float64, which leaves float32 results all but correctly rounded."""
        code, results = self.code, []
        for operands in elements:
            wide = [code.convert("fpext", x, "double") for x in operands]
            if function == "rsqrt":
                result = self.exact("div", real("double", 1.0), self.exact("sqrt", *wide))
            else:
                result = code.call("double", function, *wide, pure=True)
            results.append(code.convert("fptrunc", result, operands[0].type))
        return results

    def libdevice(self, name: str, elements: Sequence[Operands]) -> list[list[Reg]]:
        for key, text in libdevice_entities(name).items():
            self.code.module.define(key, without_gpu_instructions(self, text))
        return [call_libdevice(self.code, name, operands, inline=False) for operands in elements]
