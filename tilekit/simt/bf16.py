"""CUDA's functions on bfloat16, such as `hfma`, `hadd_sat` and `float32_to_bfloat16_rd`."""

from __future__ import annotations

import functools
import re
from typing import Any

from tilekit.ir.types import DTYPES, bfloat16
from tilekit.simt.numbers.halves import find_conversion, find_function

_CONVERSION = r"({0})_(to|as)_({0})(?:_(r.))?".format(
    "bfloat16|float32|float64|u?int(?:8|16|32|64)"
)


@functools.cache
def __getattr__(name: str) -> Any:
    function = find_function(name, bfloat16)
    if "bfloat16" in name and (match := re.fullmatch(_CONVERSION, name)):
        mode = "as" if match[2] == "as" else match[4] or "rn"
        function = find_conversion(name, DTYPES[match[1]], DTYPES[match[3]], mode)
    if function is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function
