"""LLVM IR to PTX."""

from __future__ import annotations

import functools
import re

import llvmlite.binding as llvm

from tilekit.arch import Arch
from tilekit.errors import TileCompilerExecutionError, TileUnsupportedFeatureError
from tilekit.options import Options
from tilekit.targets.nvptx.target import INLINE_PTX_MARK, TRIPLE

# The first PTX version in which each architecture has all that tilekit uses on it.
_PTX_VERSIONS = {
    80: 75,
    86: 75,
    87: 75,
    89: 81,
    90: 80,
    100: 86,
    103: 88,
    110: 90,
    120: 87,
    121: 88,
}
_NEEDS_PTX_81 = re.compile(r"atom\S*\.v\d")
_NEEDS_PTX_84 = re.compile(r"mma\.sync\S*\.e\dm\d|wgmma\S*\.(s8\.u8|u8\.s8)|tensormap\.")


def compile_ptx(text: str, arch: Arch, options: Options) -> tuple[str, str]:
    """Optimize a module, and give it as LLVM IR and as PTX."""
    if arch.capability not in _PTX_VERSIONS:
        known = ", ".join(f"sm_{capability}" for capability in _PTX_VERSIONS)
        raise TileUnsupportedFeatureError(f"tilekit cannot compile for {arch}, only for {known}")
    needs_84 = _NEEDS_PTX_84.search(text) or INLINE_PTX_MARK in text
    needed = 84 if needs_84 else 81 if _NEEDS_PTX_81.search(text) else 0
    version = max(_PTX_VERSIONS[arch.capability], needed)
    # Only PTX that uses wgmma is tied to its own architecture.
    machine = _machine(f"{arch}a" if "wgmma.mma_async" in text else str(arch), version)
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.data_layout = str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        raise TileCompilerExecutionError(f"compiler bug: LLVM refused the code: {error}") from None
    # A thread kernel is scalar code as its author wrote it. A tile kernel is already optimized.
    _optimize(module, machine, fully=options.opt_level > 0 and '"nvvm.maxntid"' not in text)
    return str(module), machine.emit_assembly(module)


@functools.cache
def _machine(processor: str, ptx_version: int) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    _avoid_quadratic_passes()
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=processor, features=f"+ptx{ptx_version}", opt=2)


@functools.cache
def _avoid_quadratic_passes() -> None:
    # LLVM 22 added this check to straight-line strength reduction.
    llvm.set_option("tilekit", "-enable-poison-reuse-guard=0")
    # Up to this many basic blocks, CodeGenPrepare starts again from the top after many changes.
    llvm.set_option("tilekit", "-cgpp-huge-func=200")


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine, *, fully: bool) -> None:
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    if fully:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
    passes.run(module, builder)
