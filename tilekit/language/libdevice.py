"""Calls libdevice, NVIDIA's math library, from a kernel of any language and on either target."""

from __future__ import annotations

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.libdevice import prototypes
from tilekit.ir.ops.arithmetic import LibraryCall
from tilekit.language.broadcasting import broadcast_together
from tilekit.language.operands import converted
from tilekit.language.promotion import Operand


def call_libdevice(name: str, *operands: Operand) -> tuple[Value, ...]:
    """Apply the function `name`, such as "erfinvf", to each element, and give all of its results.

    The operands are converted to the dtypes in `prototypes()`, and broadcast to one shape.
    """
    if name not in prototypes():
        raise TileValueError(f"libdevice has no function {name}()")
    parameters, results = prototypes()[name]
    if len(operands) != len(parameters):
        raise TileTypeError(f"{name}() takes {len(parameters)} arguments, but got {len(operands)}")
    arguments = tuple(broadcast_together(*map(converted, operands, parameters)))
    return tuple(current().emit(LibraryCall(arguments, name, n)) for n in range(len(results)))
