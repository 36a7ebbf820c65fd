"""Drives the compiler from tile IR to a `Program`. A hit in the disk cache never imports this."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.arch import Arch
from tilekit.codegen.kernel import emit_kernel
from tilekit.ir.core import Kernel, Remark
from tilekit.ir.ops.foreign import Call, absorbs_sources
from tilekit.ir.ops.memory import FromAddress
from tilekit.ir.ops.threads import JoinGrid
from tilekit.ir.ops.variables import VariableAddress
from tilekit.ir.printer import format_kernel
from tilekit.passes import contracts
from tilekit.passes.analysis.aliasing import written_parameters
from tilekit.passes.running import run_passes
from tilekit.programs import dump
from tilekit.programs.absorbing import absorbed
from tilekit.programs.description import describe_output
from tilekit.programs.linking import link_for_gpu, link_for_host
from tilekit.programs.program import Linked, Program
from tilekit.programs.target import CUDA, Backend, Target
from tilekit.targets.nvptx.parameters import check_parameters, ptx_version_for_parameters

_Code = tuple[str, str, bytes, tuple[Linked, ...]]  # The symbol, the LLVM IR, and what is loaded.


def _dump_after_pass(name: str, kernel: Kernel) -> None:
    if dump.wants(name):
        dump.show("tile", f"{kernel.name}, after {name}", format_kernel(kernel))


contracts.observers.append(_dump_after_pass)


class Lowered:
    """A kernel on which the passes have run. Both back ends start from it."""

    def __init__(self, kernel: Kernel, arch: Arch):
        self.kernel, self.arch = kernel.copy(), arch  # A copy, so that Ctrl-C spoils nothing.
        self.written = frozenset(written_parameters(kernel))
        run_passes(self.kernel, arch)
        check_parameters(self.kernel)

    def compile(self, backend: Backend) -> Program:
        kernel = self.kernel
        symbol, llvm_ir, code, linked = self._for_gpu() if backend == CUDA else self._for_host()
        return Program(
            target=Target(backend, self.arch),
            symbol=symbol,
            parameters=tuple(parameter.name for parameter in kernel.parameters),
            tensor_maps=tuple(kernel.tensor_maps),
            threads=kernel.threads,
            shared_bytes=kernel.shared_bytes,
            persistent=kernel.persistent,
            cluster=kernel.cluster,
            written=self.written,
            remarks=_texts(kernel.remarks),
            output=describe_output(kernel),
            llvm_ir=llvm_ir,
            code=code,
            variables={op.variable: op.symbol for op in kernel.body.find(VariableAddress)},
            linked=linked,
            limits={p.name: p.magnitude_limit for p in kernel.parameters if p.magnitude_limit},
            follows_addresses=bool(kernel.body.find(FromAddress)),
            cooperative=bool(kernel.body.find(JoinGrid)),
        )

    def _for_gpu(self) -> _Code:
        from tilekit.targets.nvptx.target import NvptxTarget
        from tilekit.targets.nvptx.toolchain import compile_ptx

        target = NvptxTarget(self.kernel, self.arch)
        text, linked = link_for_gpu(self.kernel, emit_kernel(target), self.arch.nearest_known)
        version = ptx_version_for_parameters(self.kernel)
        llvm_ir, ptx = compile_ptx(text, self.arch, self.kernel.options, version)
        if absorbs_sources(self.kernel):
            if whole := absorbed(ptx, linked):
                ptx, linked = whole, ()
            else:
                because = "the code that it calls cannot join the kernel's PTX, and must be linked"
                self.kernel.remark(self.kernel.body.find(Call)[0], "wgmma is serialized", because)
        return target.symbol, llvm_ir, ptx.encode(), linked

    def _for_host(self) -> _Code:
        from tilekit.targets.host.jit import compile_object
        from tilekit.targets.host.target import HostTarget

        llvm_ir = link_for_host(self.kernel, emit_kernel(HostTarget(self.kernel, self.arch)))
        return self.kernel.name, llvm_ir, compile_object(llvm_ir), ()


def _texts(remarks: Sequence[Remark]) -> tuple[str, ...]:
    """Each loss is named once for its line, however many ops of that line suffer it."""
    texts: list[str] = []
    for remark in remarks:
        if not (remark.is_loss and str(remark) in texts):
            texts.append(str(remark))
    return tuple(texts)
