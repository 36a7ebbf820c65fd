"""Arrays that a kernel declares: `shared.array`, `local.array` and `const.array_like`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import current
from tilekit.frontend.values.context import context
from tilekit.ir.core import Op
from tilekit.ir.ops.thread_memory import (
    ARRAY_ALIGNMENT,
    ConstantArray,
    DynamicSharedBytes,
    LocalArray,
    SharedArray,
)
from tilekit.ir.types import DType, Shape, constant_pointer, int64
from tilekit.language.arguments import constant_int, constant_ints, describe
from tilekit.language.operands import literal
from tilekit.runtime.arguments.masks import refuse_masked
from tilekit.simt.arrays.array import Array
from tilekit.simt.numbers.scalars import element_dtype, thread_builtin
from tilekit.usage_errors import UsageValueError

_MOST_ALIGNMENT = 1024  # That of a block's shared memory.


class shared:  # noqa: N801
    """Memory that the threads of a block share."""

    @staticmethod
    @thread_builtin
    def array(shape: Any, dtype: Any, alignment: int | None = None) -> Array:
        """An uninitialized array of a constant shape.

        The shape 0 stands for all of the dynamic shared memory that the launch asks for.
        """
        extents, element = _checked_shape(shape), element_dtype(dtype)
        aligned = _checked_alignment(alignment)
        if extents != (0,):
            size = max(math.prod(extents), 1) * element.itemsize
            return _declared(SharedArray(size, alignment=aligned), extents, element, "shared")
        trace = current()
        length = trace.binary("floordiv", trace.emit(DynamicSharedBytes()), element.itemsize)
        base = trace.emit(SharedArray(0, alignment=aligned))
        return Array.row_major(base, [length], element, "(shared)")


class local:  # noqa: N801
    """Memory of a thread's own. It stays in registers if its indices are constants."""

    @staticmethod
    @thread_builtin
    def array(shape: Any, dtype: Any, alignment: int | None = None) -> Array:
        """An uninitialized array of a constant shape."""
        extents, element = _checked_shape(shape), element_dtype(dtype)
        size = math.prod(extents) * element.itemsize
        return _declared(LocalArray(size, _checked_alignment(alignment)), extents, element, "local")


class const:  # noqa: N801
    """Read-only memory that is part of the kernel's code."""

    @staticmethod
    @thread_builtin
    def array_like(ary: Any) -> Array:
        """A copy of a NumPy array, made when the kernel compiles."""
        if isinstance(ary, Array) and ary.base.dtype is constant_pointer:
            return ary
        if not isinstance(ary, np.ndarray | np.void):
            message = f"array_like() takes a global NumPy array, not {describe(ary)}"
            raise TileTypeError(message, hint="an argument can be indexed as it is")
        return frozen(ary)


class _Contents:
    """An array's bytes as an attribute, which a launch can then watch for changes."""

    def __init__(self, array: np.ndarray | np.void):
        self.array = array

    @property
    def data(self) -> bytes:
        refuse_masked(self.array)
        native = np.asarray(self.array).astype(self.array.dtype.newbyteorder("="), copy=False)
        return native.tobytes() or bytes(native.itemsize)


def frozen(array: np.ndarray | np.void) -> Array:
    dtype = element_dtype(array.dtype)
    data = context().dependencies.read_attribute(_Contents(array), "data")
    assert isinstance(data, bytes)
    return _declared(ConstantArray(data), array.shape, dtype, "constant")


def _checked_alignment(alignment: object) -> int:
    wanted = ARRAY_ALIGNMENT if alignment is None else constant_int(alignment, "`alignment`")
    if wanted < 1 or _MOST_ALIGNMENT % wanted:
        message = f"`alignment` must be a power of two up to {_MOST_ALIGNMENT}, not {wanted}"
        raise UsageValueError(message)
    return max(wanted, ARRAY_ALIGNMENT)


def _checked_shape(shape: object) -> Shape:
    extents = constant_ints(shape, "`shape`")
    if any(extent < 0 for extent in extents):
        raise TileValueError(f"an array cannot have the shape {extents}")
    return extents


def _declared(op: Op, shape: Shape, dtype: DType, space: str) -> Array:
    extents = [literal(extent, int64) for extent in shape]
    return Array.row_major(current().emit(op), extents, dtype, f"({space})")
