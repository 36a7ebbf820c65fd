"""The thread language's primitives, as intrinsics whose effects LLVM knows."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.llvm import Reg, i32
from tilekit.codegen.thread_primitives import Simt
from tilekit.ir.modes import Scope
from tilekit.targets.nvptx.assembly import Assembly, scope_name
from tilekit.targets.nvptx.primitives import SHARED_SYMBOL, Memory


class NvptxSimt(Assembly, Simt):
    def sync_block(self) -> None:
        self.code.call("void", "llvm.nvvm.barrier.cta.sync.aligned.all", i32(0))

    def count_in_block(self, predicate: Reg) -> Reg:
        text = "bar.red.popc.u32 {result}, 0, {0};"
        return self.run(text, predicate, results=["i32"])[0]

    def ballot(self, members: Reg, predicate: Reg) -> Reg:
        return self.code.call("i32", "llvm.nvvm.vote.ballot.sync", members, predicate)

    def match(self, members: Reg, word: Reg) -> Reg:
        return self.code.call("i32", "llvm.nvvm.match.any.sync.i32", members, word)

    def active_lanes(self) -> Reg:
        return self.code.call("i32", "llvm.nvvm.activemask")

    def fence(self, scope: Scope) -> None:
        self.run(f"fence.sc.{scope_name(scope, self.arch)};")

    def shared_origin(self) -> Reg:
        Memory(self.code, self.arch).shared_base()  # Declares the symbol.
        return Reg("ptr addrspace(3)", f"@{SHARED_SYMBOL}")

    def shared_bytes(self) -> Reg:
        text = "mov.u32 {result}, %dynamic_smem_size;"
        return self.run(text, results=["i32"], pure=True)[0]

    def check_index(
        self, in_bounds: Reg, array: str, indices: Sequence[Reg], extents: Sequence[Reg]
    ) -> None:
        """A GPU checks indices only under the option `debug`, through ordinary ops."""
