"""The thread language's primitives, as intrinsics whose effects LLVM knows."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tilekit.codegen.llvm import Reg, bit_width, i32
from tilekit.codegen.thread_primitives import Simt
from tilekit.ir.modes import ReadHint, Scope, WriteHint
from tilekit.targets.nvptx.assembly import Assembly, scope_name
from tilekit.targets.nvptx.primitives import SHARED_SYMBOL, Memory, Threads

_CACHED_SPACES = {"ptr addrspace(1)": ".global", "ptr": ""}
_COUNTER_OFFSET = 4  # In the workspace of a cooperative launch.


class NvptxSimt(Assembly, Simt):
    def sync_block(self) -> None:
        self.code.call("void", "llvm.nvvm.barrier.cta.sync.aligned.all", i32(0))

    def count_in_block(self, predicate: Reg) -> Reg:
        text = "bar.red.popc.u32 {result}, 0, {0};"
        return self.run(text, predicate, results=["i32"])[0]

    def await_grid(self) -> None:
        """Use the counter that the driver gives a cooperative launch, as CUDA's own headers do.

        The blocks add 2**31 in all, so the last one flips the top bit and restores the others.
        """
        code, threads = self.code, Threads(self.code, self.arch)
        halves = [self.run(f"mov.u32 {{result}}, %envreg{n};", results=["i32"])[0] for n in (2, 1)]
        counter = code.add(code.bitcast(code.vector(halves), "i64"), _COUNTER_OFFSET)
        blocks = functools.reduce(code.mul, (threads.special("nctaid", n) for n in range(3)))
        position = functools.reduce(code.or_, (threads.special("ctaid", n) for n in range(3)))
        remainder = code.binary("sub", i32(2**31 + 1), blocks)
        share = code.select(code.icmp("eq", position, 0), remainder, i32(1))
        arrive = "atom.add.release.gpu.u32 {result}, [{0}], {1};"
        (before,) = self.run(arrive, counter, share, results=["i32"])
        with code.forever() as stay_while:
            (now,) = self.run("ld.acquire.gpu.u32 {result}, [{0}];", counter, results=["i32"])
            stay_while(code.icmp("sge", code.binary("xor", before, now), 0))

    def exit_thread(self) -> None:
        self.code.call("void", "llvm.nvvm.exit")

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

    def hinted_load(self, type: str, pointer: Reg, hint: ReadHint) -> Reg:
        if pointer.type not in _CACHED_SPACES:
            return super().hinted_load(type, pointer, hint)
        bits = bit_width(type)
        text = f"ld{_CACHED_SPACES[pointer.type]}.{hint}.b{bits} {{result}}, [{{0}}];"
        (word,) = self.run(text, pointer, results=[_register_for(bits)])
        return self.code.bitcast(self.code.resize(word, f"i{bits}"), type)

    def hinted_store(self, value: Reg, pointer: Reg, hint: WriteHint) -> None:
        if pointer.type not in _CACHED_SPACES:
            return super().hinted_store(value, pointer, hint)
        bits = bit_width(value.type)
        word = self.code.resize(self.code.bitcast(value, f"i{bits}"), _register_for(bits))
        self.run(f"st{_CACHED_SPACES[pointer.type]}.{hint}.b{bits} [{{0}}], {{1}};", pointer, word)


def _register_for(bits: int) -> str:
    return f"i{max(bits, 16)}"  # PTX has no 8-bit registers.
