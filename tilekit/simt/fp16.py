"""CUDA's functions on float16, such as `hfma`, `__hadd_sat` and `__float2half_rd`."""

from __future__ import annotations

import functools
import re
from typing import Any

from tilekit.ir.types import DTYPES, float16
from tilekit.simt.numbers.halves import find_conversion, find_function

_C_NAMES = {"char": "int8", "short": "int16", "int": "int32", "ll": "int64"}
_C_NAMES |= {f"u{name}": f"u{dtype}" for name, dtype in _C_NAMES.items()}
_C_NAMES |= {"half": "float16", "float": "float32", "double": "float64"}
_CONVERSION = r"__({0})(2|_as_)({0})(?:_(r.))?".format("|".join(_C_NAMES))

__half = float16


@functools.cache
def __getattr__(name: str) -> Any:
    function = find_function(name.removeprefix("__"), float16)
    if "half" in name and (match := re.fullmatch(_CONVERSION, name)):
        source, target = (DTYPES[_C_NAMES[each]] for each in match.group(1, 3))
        mode = "as" if match[2] == "_as_" else match[4] or "rn"
        function = find_conversion(name, source, target, mode)
    if function is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function
