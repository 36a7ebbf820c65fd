"""The keywords of a launch that are not the kernel's own arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tilekit.arch import MOST_THREADS, WARP, Arch
from tilekit.triton.errors import OutOfResources
from tilekit.usage_errors import UsageAssertionError, UsageTypeError, UsageValueError

# Accepted, and of no effect.
_IGNORED = (
    *("enable_fp_fusion", "enable_reflect_ftz", "extern_libs", "instrumentation_mode"),
    *("ptx_options", "ptx_version", "sanitize_overflow", "warp_size"),
)


class LaunchOptions(NamedTuple):
    """The compiler chooses warps, stages and clusters itself, so those three are only checked."""

    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    debug: bool = False
    launch_pdl: bool = False
    launch_cooperative_grid: bool = False
    arch: str | None = None  # What `warmup` compiles for, such as "sm90".

    @staticmethod
    def of(given: Mapping[str, Any], debug: bool) -> LaunchOptions:
        """The options for some keywords. None stands for the default."""
        kept = {name: x for name, x in given.items() if name not in _IGNORED and x is not None}
        for name in given.keys() - {*LaunchOptions._fields, *_IGNORED}:
            raise UsageTypeError(f"the launch got an unexpected keyword argument {name!r}")
        options = LaunchOptions(**kept)
        if options.num_warps < 1 or int(options.num_warps).bit_count() != 1:
            raise UsageAssertionError(f"num_warps must be a power of two, not {options.num_warps}")
        arch = options.arch and re.sub(r"^sm(?=\d)", "sm_", options.arch)
        if arch and options.num_ctas > 1 and Arch.parse(arch).capability < 90:
            raise UsageValueError(f"num_ctas above 1 needs sm_90 or later, not {arch}")
        if options.num_warps * WARP > MOST_THREADS:
            raise OutOfResources(options.num_warps * WARP, MOST_THREADS, "threads")
        debug = debug or options.debug or os.environ.get("TRITON_DEBUG") == "1"
        return options._replace(debug=bool(debug), arch=arch)

    def of_compiler(self) -> dict[str, Any]:
        """The options of tilekit's that these set."""
        return {"debug": True} if self.debug else {}


DEFAULT_OPTIONS = LaunchOptions()
