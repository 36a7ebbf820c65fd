"""What a Triton kernel computes with: tensors of numbers, and tensors of pointers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin, current
from tilekit.ir import types
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Bitcast, Number
from tilekit.ir.ops.memory import Advance, FromAddress
from tilekit.ir.types import DType, Shape
from tilekit.language.arguments import describe
from tilekit.language.broadcasting import broadcast, broadcast_together
from tilekit.language.operands import converted, literal
from tilekit.language.promotion import fits
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import as_dtype
from tilekit.triton.language import dtypes
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.dtypes import block_type, pointer_type

_LEAST_FLOAT32, _GREATEST_FLOAT32 = 2.0**-126, (2 - 2.0**-23) * 2.0**127


class tensor(Tile):
    """A scalar, or a block of elements whose extents are constant powers of two.

    Most functions of the language are also its methods, which their modules attach.
    """

    @property
    def dtype(self) -> dtypes.dtype:  # type: ignore[override]
        """The type of the elements."""
        return dtypes.FROM_IR[self.value.dtype]

    @property
    def type(self) -> dtypes.dtype:
        """The type of the whole tensor."""
        return block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape) or ''}"

    def rearranged(self, move: Callable[[Value], Value]) -> Self:
        """This tensor after `move`, which reshapes, permutes or broadcasts an IR value."""
        return self.rebuild([move(*self.flatten())])


class Bounds(NamedTuple):
    """The int64 addresses of an allocation's first byte, and of the byte after its last."""

    low: Value
    high: Value


class Pointer(tensor):
    """Pointers to `base[offsets]`, where `offsets` are int64 and count elements.

    A single pointer has no offsets. Only a debug build knows `bounds`. Pointers that come from a
    cast need not be aligned, and then their offsets are `in_bytes`.
    """

    row_alignment = 1  # In bytes, as `multiple_of` has promised.

    def __init__(
        self,
        base: Value,
        offsets: Value | None,
        dtype: pointer_type,
        name: str,
        bounds: Bounds | None = None,
        in_bytes: bool = False,
    ):
        if offsets is not None and not offsets.shape:
            unit = 1 if in_bytes else dtype.element_ty.ir.itemsize
            distance = current().binary("mul", offsets, unit)
            base, offsets = current().emit(Advance(base, distance)), None
        self.base, self.offsets, self._dtype = base, offsets, dtype
        self.name, self.bounds, self.in_bytes = name, bounds, in_bytes and offsets is not None

    @staticmethod
    def at(addresses: Value, dtype: pointer_type) -> Pointer:
        """Pointers to integer addresses, which may lie in any allocation."""
        trace, addresses = current(), converted(addresses, types.int64)
        bounds = None
        if trace.kernel.options.debug:  # Only a null pointer is known to be wrong.
            bounds = Bounds(literal(1, types.int64), literal(2**63 - 1, types.int64))
        if addresses.shape:
            null = trace.emit(FromAddress(literal(0, types.int64)))
            return Pointer(null, addresses, dtype, "?", bounds, in_bytes=True)
        base = trace.emit(FromAddress(addresses))
        return Pointer(base, None, dtype, "?", bounds)

    def flatten(self) -> Sequence[Value]:
        return (self.base, *([self.offsets] if self.offsets else []), *(self.bounds or ()))

    def rebuild(self, values: Sequence[Value]) -> Self:
        offsets, bounds = self.offsets and values[1], self.bounds and Bounds(*values[-2:])
        return type(self)(values[0], offsets, self.dtype, self.name, bounds, self.in_bytes)

    def structure(self) -> Hashable:
        return self.dtype, self.in_bytes

    @property
    def dtype(self) -> pointer_type:  # type: ignore[override]
        return self._dtype

    @property
    def element(self) -> DType:
        """The IR's dtype for what these point to."""
        return self.dtype.element_ty.ir

    @property
    def shape(self) -> Shape:
        return self.offsets.shape if self.offsets else ()

    @property
    def constant(self) -> None:
        return None

    @property
    def value(self) -> Value:  # type: ignore[override]
        """The addresses, as int64."""
        trace = current()
        start = trace.emit(Bitcast(self.base, types.int64))
        if self.offsets is None:
            return start
        return trace.binary("add", broadcast(start, self.shape), self.distances())

    def distances(self) -> Value:
        """The offsets, in bytes."""
        unit = 1 if self.in_bytes else self.element.itemsize
        return current().binary("mul", self.offsets_or_zero(), unit)

    def counting_bytes(self) -> Self:
        return type(self)(self.base, self.distances(), self.dtype, self.name, self.bounds, True)

    def counting_elements(self) -> Self:
        """These pointers as an access needs them. It may take them to be aligned."""
        if not self.in_bytes:
            return self
        trace, size = current(), self.element.itemsize
        excess = trace.binary("and", trace.emit(Bitcast(self.base, types.int64)), size - 1)
        base = trace.emit(Advance(self.base, trace.binary("mul", excess, -1)))
        distances = trace.binary("add", self.distances(), broadcast(excess, self.shape))
        offsets = trace.binary("floordiv", distances, size)
        return type(self)(base, offsets, self.dtype, self.name, self.bounds)

    def offsets_or_zero(self) -> Value:
        return self.offsets or literal(0, types.int64)

    def with_offsets(self, offsets: Value) -> Self:
        return type(self)(self.base, offsets, self.dtype, self.name, self.bounds, self.in_bytes)

    def rearranged(self, move: Callable[[Value], Value]) -> Self:
        return self.with_offsets(move(self.offsets_or_zero()))

    def advanced(self, steps: Value) -> Self:
        """These pointers, moved on by integer numbers of elements."""
        steps = converted(steps, types.int64)
        if self.in_bytes:
            steps = current().binary("mul", steps, self.element.itemsize)
        if self.offsets is not None:
            steps = current().binary("add", *broadcast_together(self.offsets, steps))
        return self.with_offsets(steps)


def default_dtype(number: Number) -> DType:
    """The dtype that a Python number takes as it becomes a tensor."""
    if isinstance(number, bool):
        return types.bool_
    if isinstance(number, float):
        is_special = number == 0 or not math.isfinite(number)
        is_single = is_special or _LEAST_FLOAT32 <= abs(number) <= _GREATEST_FLOAT32
        return types.float32 if is_single else types.float64
    for dtype in (types.int32, types.uint32, types.int64, types.uint64):
        if fits(number, dtype):
            return dtype
    raise TileValueError(f"an integer of {number.bit_length()} bits does not fit in any dtype")


@builtin
def to_tensor(x: Any) -> tensor:
    """`x` if it is a tensor, and for a number a scalar of its default dtype."""
    x = unwrapped(x)
    if isinstance(x, tensor):
        return x
    if isinstance(x, np.generic):
        return tensor(literal(x.item(), as_dtype(x.dtype)))  # type: ignore[arg-type]
    if isinstance(x, int | float):
        return tensor(literal(x, default_dtype(x)))
    raise TileTypeError(f"expected a tensor or a number, not {describe(x)}")


def numbers_of(x: object, name: str = "the argument") -> Value:
    """The IR value of a tensor that holds no pointers, or of a number."""
    if isinstance(x, Pointer) or not isinstance(unwrapped(x), tensor | int | float | np.generic):
        shown = f"a {x.dtype}" if isinstance(x, Pointer) else describe(x)
        raise TileTypeError(f"{name} must be a number or a tensor of numbers, not {shown}")
    return to_tensor(x).value


def integer_scalar(x: object, name: str) -> Value:
    value = numbers_of(x, name)
    if value.shape or value.dtype.is_float:
        raise TileTypeError(f"{name} must be an integer scalar, not {describe(x)}")
    return value
