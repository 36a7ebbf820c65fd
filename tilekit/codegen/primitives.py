"""The base of every family of primitives that a target supplies."""

from __future__ import annotations

from tilekit.arch import Arch
from tilekit.codegen.llvm import Function


class Primitives:
    """A family of primitives, which emit into the kernel's function."""

    def __init__(self, code: Function, arch: Arch):
        self.code, self.arch = code, arch
