"""Makes a dtype callable, as in `float32(1)`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import active_trace
from tilekit.ir.numerics import represent
from tilekit.ir.types import DType
from tilekit.language.methods import method_of
from tilekit.language.operands import converted, scalar
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import numpy_type


@method_of(DType, "__call__")
def construct(dtype: DType, x: Any = 0, /) -> Any:
    """A scalar of this dtype, as in `float32(1)`. On the host it is a NumPy scalar."""
    if dtype.bitwidth < 8:
        raise TileTypeError(f"there are no {dtype} scalars", hint="make a tile, with full()")
    if isinstance(x, str):
        try:
            x = float(x) if dtype.is_float else int(x)
        except ValueError:
            raise TileTypeError(f"{x!r} does not spell a {dtype}") from None
    if active_trace.get() is not None:
        return Tile(converted(scalar(x, f"the argument of {dtype}()"), dtype))
    scalar_type = numpy_type(dtype)
    if scalar_type is None:
        raise TileTypeError(f"{dtype} scalars exist only inside a kernel")
    return scalar_type(represent(x.item() if isinstance(x, np.generic) else x, dtype))
