"""Builds a kernel's module for the CPU."""

from __future__ import annotations

from tilekit.arch import Arch
from tilekit.codegen.llvm import Reg, register_type
from tilekit.codegen.strings import quoted
from tilekit.codegen.target import Target
from tilekit.ir.core import Kernel
from tilekit.ir.types import global_pointer
from tilekit.targets.host.code import MEASURING, HostFunction
from tilekit.targets.host.math import HostMath
from tilekit.targets.host.output import HostOutput
from tilekit.targets.host.primitives import (
    HostCopies,
    HostMemory,
    HostRawMemory,
    HostTensorCores,
    HostThreads,
)
from tilekit.targets.host.sites import KERNEL_SYMBOL, SITES_SYMBOL, encode_sites
from tilekit.targets.host.threads import HostSimt


class HostTarget(Target):
    code: HostFunction

    def __init__(self, kernel: Kernel, arch: Arch):
        super().__init__(kernel, arch)
        self.code = HostFunction(self.module, lambda: self.location)
        self.threads = HostThreads(self.code, arch)
        self.memory = HostMemory(self.code, arch)
        self.copies = HostCopies(self.code, arch)
        self.tensor_cores = HostTensorCores(self.code, arch)
        self.math = HostMath(self.code, arch)
        self.output = HostOutput(self.code, arch)
        self.simt = HostSimt(self.code, arch)
        # Races are reported only in tile kernels, whose barriers the compiler places. In a thread
        # kernel the user places them, and many races are harmless.
        self.code.machine["finds_races"] = kernel.model == "tile"
        self._parameters = self.code.machine["parameters"]

    @property
    def raw_memory(self) -> HostRawMemory:
        return HostRawMemory(self.code, self.arch)

    def parameter(self, position: int) -> Reg:
        dtype = self.kernel.parameters[position].value.dtype
        argument = self._argument(register_type(dtype), position)
        if self.kernel.options.whole_allocations and dtype is global_pointer:
            self.code.origins[argument] = argument
        return argument

    def user_grid(self, axis: int) -> Reg:
        return self._argument("i32", len(self.kernel.parameters) + axis)

    def _argument(self, type: str, position: int) -> Reg:
        return self.code.load(type, self.code.advance(self._parameters, 8 * position))

    def finish(self) -> str:
        self.code.do("ret void")
        sites = encode_sites(self.code.sites) + "\0"
        contents = f"[{len(sites)} x i8] c{quoted(sites)}"
        self.module.define(SITES_SYMBOL, f"@{SITES_SYMBOL} = constant {contents}")
        head = f"define void @{KERNEL_SYMBOL}({MEASURING}) nounwind"
        self.module.define(KERNEL_SYMBOL, f"{head} {{\n{self.code.body()}\n}}")
        return str(self.module)
