"""Joins several compiled kernels into one module."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.options import Options
from tilekit.programs.directives import ptx_version
from tilekit.programs.program import Program
from tilekit.targets.llvm_context import Context
from tilekit.targets.nvptx.toolchain import compile_ptx


def merge_programs(programs: Sequence[Program]) -> tuple[str, str]:
    """The LLVM IR and the PTX of a module that has each program's entry."""
    with Context() as context:
        merged, *others = (context.parse(program.llvm_ir) for program in programs)
        for module in others:
            # Each kernel keeps its own variables: the linker renames those that are internal.
            for variable in module.global_variables:
                if not variable.is_declaration:
                    variable.linkage = "internal"
            merged.link_in(module)
        text = str(merged)
    version = max(ptx_version(program.code.decode()) for program in programs)
    return compile_ptx(text, programs[0].target.arch, Options(), version)
