"""What only some GPUs have. Here that is always CUDA's."""

import sys

from tilekit.triton.language.extra import cuda
from tilekit.triton.language.library import libdevice

# Programs import it under both names.
sys.modules[f"{__name__}.libdevice"] = sys.modules[f"{__name__}.cuda.libdevice"] = libdevice

__all__ = ["cuda", "libdevice"]
