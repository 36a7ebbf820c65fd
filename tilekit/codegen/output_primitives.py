"""The primitives of printing and failing that differ between targets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tilekit.codegen.llvm import Reg
from tilekit.codegen.primitives import Primitives

MOST_ARGUMENTS = 32  # Of one `vprintf`. The driver prints garbage for any more.


class Output(Primitives, ABC):
    """Writes text to C's standard output, and ends a launch."""

    calls_slow_wgmma = False

    @abstractmethod
    def printf(self, format: Reg, arguments: Sequence[Reg]) -> None:
        """One `vprintf`, of at most 32 arguments. Each is an i32, i64, double or generic ptr."""

    @abstractmethod
    def pause(self, nanoseconds: Reg) -> None:
        """`nanosleep` for about this i32 time, so that a thread that holds a lock can run."""

    @abstractmethod
    def trap(self) -> None:
        """End the whole launch."""
