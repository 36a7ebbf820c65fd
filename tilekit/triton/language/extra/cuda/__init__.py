"""CUDA's special registers, and dependent launches."""

from __future__ import annotations

from tilekit.arch import WARP
from tilekit.frontend.staging import builtin, current
from tilekit.tiles.grid import grid_dependency_control_launch_dependents as gdc_launch_dependents
from tilekit.tiles.grid import grid_dependency_control_wait as gdc_wait
from tilekit.triton.language import dtypes
from tilekit.triton.language.assembly import inline_asm_elementwise
from tilekit.triton.language.casts import cast as convert_custom_float8_sm70
from tilekit.triton.language.casts import cast as convert_custom_float8_sm80
from tilekit.triton.language.library import libdevice
from tilekit.triton.language.tensors import tensor

__all__ = [
    "convert_custom_float8_sm70",
    "convert_custom_float8_sm80",
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]


@builtin
def globaltimer() -> tensor:
    """The GPU's clock, in nanoseconds."""
    return inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", [], dtypes.int64, False, 1)


@builtin
def smid() -> tensor:
    """The number of the multiprocessor that runs this program."""
    return inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], dtypes.int32, True, 1)


@builtin
def num_warps() -> int:
    """The `num_warps` that the launch asked for."""
    return current().language.num_warps  # type: ignore[attr-defined]


@builtin
def num_threads() -> int:
    """The threads of `num_warps()` warps."""
    return num_warps() * WARP
