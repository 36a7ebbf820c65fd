"""Printing and trapping on the CPU target."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.llvm import Reg
from tilekit.codegen.output_primitives import Output
from tilekit.targets.host.code import HostFunction


class HostOutput(Output):
    """Prints through the C library, as the CUDA driver does."""

    code: HostFunction

    def printf(self, format: Reg, arguments: Sequence[Reg]) -> None:
        self.code.module.define("printf", "declare i32 @printf(ptr, ...) nobuiltin")
        operands = ", ".join(map(str, [format, *arguments]))
        self.code.invoke("i32", f"call i32 (ptr, ...) @printf({operands})")

    def pause(self, nanoseconds: Reg) -> None:
        """No back-off is needed: a fiber never yields while it holds a lock."""

    def trap(self) -> None:
        self.code.abandon_launch()
