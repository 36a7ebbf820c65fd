"""The op that reaches a device variable: an array that belongs to no launch."""

from __future__ import annotations

import re

from tilekit.ir.core import Op, op
from tilekit.ir.modes import VariableSpace
from tilekit.ir.types import TileType, constant_pointer, global_pointer

VARIABLE_ALIGNMENT = 16


@op("variable_address", pure=True)
class VariableAddress(Op):
    """The address of the `size` bytes of `Kernel.variables[variable]`, in `space`.

    A "constant" variable is stored in the module. For a "global" one, which modules share, the
    module holds only a pointer. The runtime fills in both when it loads the module.

    A "borrowed" one is a user's array. It is like a global one, but may have any alignment, and
    overlap any other array.
    """

    variable: str
    space: VariableSpace
    size: int

    def result_types(self) -> list[TileType]:
        return [TileType(constant_pointer if self.space == "constant" else global_pointer)]

    @property
    def symbol(self) -> str:
        """A PTX identifier that is different for each name, and never a keyword."""
        name = self.variable.encode(errors="surrogatepass")
        escaped = re.sub(rb"\W", lambda byte: b"$%02x" % ord(byte[0]), name)
        return f"tilekit_variable_{escaped.decode()}"
