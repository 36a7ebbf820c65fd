"""The room that a kernel's parameters take, and the limits on it."""

from __future__ import annotations

from tilekit.errors import TileValueError
from tilekit.ir.core import Kernel
from tilekit.ir.types import TENSOR_MAP_BYTES

TENSOR_MAP_ALIGNMENT = 64
_MOST_BYTES, _MOST_BYTES_BEFORE_PTX_81 = 32764, 4352


def check_parameters(kernel: Kernel) -> None:
    if (size := _parameter_bytes(kernel)) > _MOST_BYTES:
        raise TileValueError(
            f"the arguments of {kernel.name} take {size:,} bytes, and the limit is {_MOST_BYTES:,}",
            next((op.location for op in kernel.body.walk() if op.location), None),
            hint="pass many numbers in an array, and many arrays in a list",
        )


def ptx_version_for_parameters(kernel: Kernel) -> int:
    """The first PTX version that has room for the kernel's parameters, or 0 if all do."""
    return 81 if _parameter_bytes(kernel) > _MOST_BYTES_BEFORE_PTX_81 else 0


def _parameter_bytes(kernel: Kernel) -> int:
    """Parameters are laid out in order, each at a multiple of its alignment."""
    sizes = [parameter.value.dtype.itemsize for parameter in kernel.parameters]
    sizes += [TENSOR_MAP_BYTES] * len(kernel.tensor_maps)
    sizes += [4, 4, 4] if kernel.persistent else []  # The user's grid.
    end = 0
    for size in sizes:
        end += -end % min(size, TENSOR_MAP_ALIGNMENT) + size
    return end
