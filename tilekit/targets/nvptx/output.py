"""Printing and trapping on the GPU."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.llvm import Reg
from tilekit.codegen.output_primitives import MOST_ARGUMENTS, Output

_ARGUMENT_BYTES = 8


class NvptxOutput(Output):
    calls_slow_wgmma = True
    _arguments: Reg | None = None  # One buffer in local memory serves every call.

    def printf(self, format: Reg, arguments: Sequence[Reg]) -> None:
        code = self.code
        if self._arguments is None:
            self._arguments = code.alloca(f"[{MOST_ARGUMENTS} x i64]", _ARGUMENT_BYTES)
        end = 0
        for argument in arguments:  # The driver reads them as the fields of a C structure.
            size = 4 if argument.type == "i32" else _ARGUMENT_BYTES
            offset = end + -end % size
            code.store(argument, code.advance(self._arguments, offset))
            end = offset + size
        code.call("i32", "vprintf", format, self._arguments)

    def pause(self, nanoseconds: Reg) -> None:
        self.code.call("void", "llvm.nvvm.nanosleep", nanoseconds)

    def trap(self) -> None:
        self.code.call("void", "llvm.trap")
