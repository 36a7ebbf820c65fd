"""LLVM IR to PTX."""

from __future__ import annotations

import functools
import re

import llvmlite.binding as llvm

from tilekit.arch import Arch
from tilekit.errors import TileCompilerExecutionError
from tilekit.options import Options
from tilekit.targets.llvm_context import Context
from tilekit.targets.nvptx.assembly import TRIPLE
from tilekit.targets.nvptx.long_code import hide_repeated_sums
from tilekit.targets.nvptx.target import INLINE_PTX_MARK
from tilekit.targets.nvptx.workarounds.float8_pairs import protect_shared_pairs
from tilekit.targets.nvptx.workarounds.narrow_stores import protect_narrow_stores
from tilekit.targets.nvptx.workarounds.upper_halves import protect_upper_halves

# Instructions that need a later PTX version than their architecture does, and that version.
_LATER_FEATURES = {
    re.compile(r"atom\S*\.v\d|st\.async"): 81,
    re.compile(r"mma\.sync\S*\.e\dm\d|wgmma\S*\.(s8\.u8|u8\.s8)"): 84,
    re.compile(r"tensormap\.replace"): 85,  # Before PTX 8.5, it takes strides in units of 16 bytes.
    re.compile(re.escape(INLINE_PTX_MARK)): 84,
}
_NEEDS_SM_90A = re.compile(r"wgmma\.mma_async|setmaxnreg\.|tensormap\.replace")
_WORKAROUNDS = (protect_upper_halves, protect_narrow_stores, protect_shared_pairs)


def compile_ptx(text: str, arch: Arch, options: Options, least_version: int = 0) -> tuple[str, str]:
    """Optimize a module, and give it as LLVM IR and as PTX, of `least_version` or later."""
    later = [version for feature, version in _LATER_FEATURES.items() if feature.search(text)]
    # PTX for sm_90a runs on no later GPU, so name that target only where it is needed. On other
    # architectures, the pattern could match only a user's string or path.
    is_specific = arch.has_wgmma and _NEEDS_SM_90A.search(text)
    processor = f"{arch}a" if is_specific else str(arch.nearest_known)
    machine = _machine(processor, max(arch.ptx_version, least_version, *later))
    has_tile_kernel = '"nvvm.maxntid"' in text  # Only a tile kernel fixes its block size.
    with Context() as context:
        try:
            module = context.parse(hide_repeated_sums(text) if has_tile_kernel else text)
            module.data_layout = str(machine.target_data)
            module.verify()
        except RuntimeError as error:
            message = f"compiler bug: LLVM refused the code: {error}"
            raise TileCompilerExecutionError(message) from None
        # A thread kernel is scalar code as its author wrote it. A tile kernel is already optimized.
        _optimize(module, machine, fully=options.opt_level > 0 and not has_tile_kernel)
        text, ptx = str(module), machine.emit_assembly(module)
    for protect in _WORKAROUNDS:
        ptx = protect(ptx)
    return text, ptx


@functools.cache
def _machine(processor: str, ptx_version: int) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    _avoid_quadratic_passes()
    _keep_branches_apart()
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=processor, features=f"+ptx{ptx_version}", opt=2)


@functools.cache
def _avoid_quadratic_passes() -> None:
    # LLVM 22 added this check to straight-line strength reduction.
    llvm.set_option("tilekit", "-enable-poison-reuse-guard=0")
    # Up to this many basic blocks, CodeGenPrepare starts again from the top after many changes.
    llvm.set_option("tilekit", "-cgpp-huge-func=200")


@functools.cache
def _keep_branches_apart() -> None:
    # LLVM would move the stores that end two branches to where they join. ptxas then computes the
    # address only after the warp has reconverged, and no longer while the loads are in flight.
    llvm.set_option("tilekit", "-sink-common-insts=false")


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
