"""Builds a kernel's LLVM module for NVPTX."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilekit.arch import Arch
from tilekit.codegen.line_info import LineTable
from tilekit.codegen.llvm import Reg, register_type
from tilekit.codegen.strings import quoted
from tilekit.codegen.target import Target
from tilekit.errors import Location
from tilekit.ir.core import Kernel
from tilekit.ir.ops.rings import Roles
from tilekit.ir.types import TENSOR_MAP_BYTES
from tilekit.targets.nvptx.assembly import TRIPLE, call_assembly
from tilekit.targets.nvptx.math import NvptxMath
from tilekit.targets.nvptx.output import NvptxOutput
from tilekit.targets.nvptx.parameters import TENSOR_MAP_ALIGNMENT
from tilekit.targets.nvptx.primitives import Copies, Memory, Threads, tensor_map_parameter
from tilekit.targets.nvptx.tensor_cores import TensorCores
from tilekit.targets.nvptx.threads import NvptxSimt
from tilekit.targets.nvptx.workarounds.float64_mma import with_room_for_float64_mma

INLINE_PTX_MARK = "// inline_ptx"
_DATA_LAYOUT = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
_TENSOR_MAP = (
    f'ptr byval([{TENSOR_MAP_BYTES} x i8]) align {TENSOR_MAP_ALIGNMENT} "nvvm.grid_constant"'
)

# Names that a kernel cannot have, because ptxas reserves them or the module defines them.
_RESERVED = re.compile(r"\d.*|_|__nv.*|tilekit_.*|vprintf|WARP_SZ|function_name|inlined_at|A7")
# What a multiprocessor holds on every supported GPU. ptxas ignores a demand for more.
_MOST_RESIDENT_THREADS, _MOST_RESIDENT_BLOCKS = 1536, 16


def entry_symbol(name: str) -> str:
    """A kernel's name as a PTX identifier."""
    symbol = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f"kernel_{symbol}" if not symbol or _RESERVED.fullmatch(symbol) else symbol


class NvptxTarget(Target):
    def __init__(self, kernel: Kernel, arch: Arch):
        super().__init__(kernel, arch)
        self.symbol = entry_symbol(kernel.name)
        if kernel.sources and not kernel.options.plain_launch:  # Linked code may define it too.
            self.symbol = f"tilekit_kernel_{self.symbol}"
        self.threads = Threads(self.code, arch)
        self.memory = Memory(self.code, arch)
        self.copies = Copies(self.code, arch)
        self.tensor_cores = TensorCores(self.code, arch)
        self.math = NvptxMath(self.code, arch)
        self.output = NvptxOutput(self.code, arch)
        self.simt = NvptxSimt(self.code, arch)
        self.lines = LineTable(self.module, kernel, enabled=kernel.options.lineinfo)
        self.module.define("target triple", f'target triple = "{TRIPLE}"')
        self.module.define("target datalayout", f'target datalayout = "{_DATA_LAYOUT}"')

    def locate(self, location: Location | None) -> None:
        super().locate(location)
        self.code.suffix = self.lines.suffix(location)

    @contextmanager
    def other_function(self, head: str, symbol: str) -> Iterator[None]:
        """Its instructions go without lines, since the table's scopes all belong to the kernel."""
        lines, self.lines = self.lines, LineTable(self.module, self.kernel, enabled=False)
        with super().other_function(head, symbol):
            yield
        self.lines = lines

    def inline_ptx(self, template: str, type: str, operands: Sequence[Reg], *, pure: bool) -> Reg:
        # In a scope of its own, so that each copy has its own labels and registers.
        text = f"{{ {INLINE_PTX_MARK}\n\t{template}\n\t}}"
        return call_assembly(self.code, quoted(text), [type], [], operands, pure=pure)

    def _declared(self, position: int) -> Reg:
        parameter = self.kernel.parameters[position]
        type = register_type(parameter.value.dtype)
        name = re.sub(r"[^\w.]", "_", parameter.name, flags=re.ASCII)
        return Reg("i8" if type == "i1" else type, f"%p{position}.{name}")

    def parameter(self, position: int) -> Reg:
        declared = self._declared(position)
        is_bool = self.kernel.parameters[position].value.dtype.is_bool
        return self.code.icmp("ne", declared, 0) if is_bool else declared

    def user_grid(self, axis: int) -> Reg:
        return Reg("i32", f"%grid.{'xyz'[axis]}")

    def finish(self) -> str:
        kernel = self.kernel
        self.code.do("ret void")
        parameters = [str(self._declared(n)) for n in range(len(kernel.parameters))]
        parameters += [
            f"{_TENSOR_MAP} {tensor_map_parameter(n).name}" for n in range(len(kernel.tensor_maps))
        ]
        parameters += [str(self.user_grid(axis)) for axis in range(3) if kernel.persistent]
        attributes = " ".join(f'"nvvm.{name}"="{value}"' for name, value in self._limits().items())
        header = f"define ptx_kernel void @{self.symbol}({', '.join(parameters)})"
        header += f" convergent nounwind {attributes} {self.lines.attachment}"
        self.module.define("the kernel", f"{header} {{\n{self.code.body()}\n}}")
        return str(self.module)

    def _limits(self) -> dict[str, int]:
        """What ptxas needs to know in order to budget registers."""
        kernel, limits = self.kernel, {}
        if kernel.threads:
            limits["maxntid"] = kernel.threads
        if kernel.cluster > 1:
            limits["cluster_dim"] = kernel.cluster
        if kernel.resident_blocks:
            limits["minctasm"] = kernel.resident_blocks
        elif kernel.options.max_registers:
            limits["maxnreg"] = kernel.options.max_registers
        elif kernel.options.occupancy and kernel.threads and not kernel.body.find(Roles):
            most = _MOST_RESIDENT_THREADS // kernel.threads
            limits["minctasm"] = min(kernel.options.occupancy, most, _MOST_RESIDENT_BLOCKS)
        return with_room_for_float64_mma(limits, kernel)
