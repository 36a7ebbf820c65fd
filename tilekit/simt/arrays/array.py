"""Arrays as a thread sees them, in global, shared, local or constant memory."""

from __future__ import annotations

import functools
import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import Staged, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.memory import Advance
from tilekit.ir.types import DType, int64
from tilekit.language.arguments import constant_ints
from tilekit.language.operands import converted, literal
from tilekit.language.printing.checks import assert_
from tilekit.simt.numbers.scalars import Scalar


class Array(Staged):
    """A strided array. Extents and strides are int64, and strides count steps of `unit` bytes.

    That is the size of an element, except in a field of records that is misaligned, or whose
    neighbours are not a whole number of elements apart.
    """

    iterable = True

    # The language's overrides implement these.
    __getitem__: Callable[..., Any]
    __setitem__: Callable[..., None]

    def __init__(
        self,
        base: Value,
        extents: Sequence[Value],
        strides: Sequence[Value],
        dtype: DType,
        name: str,
        unit: int | None = None,
    ):
        self.base, self.dtype, self.name, self.unit = base, dtype, name, unit or dtype.itemsize
        self.alignment = math.gcd(self.unit, dtype.alignment)  # Of every element's address.
        self.extents = tuple(converted(extent, int64) for extent in extents)
        self.element_strides = tuple(converted(stride, int64) for stride in strides)

    @classmethod
    def row_major(cls, base: Value, extents: Sequence[Value], dtype: DType, name: str) -> Self:
        strides = [product(extents[axis + 1 :]) for axis in range(len(extents))]
        return cls(base, extents, strides, dtype, name)

    def with_axes(
        self, extents: Sequence[Value], strides: Sequence[Value], base: Value | None = None
    ) -> Self:
        """Another view of these elements."""
        return type(self)(base or self.base, extents, strides, self.dtype, self.name, self.unit)

    def in_steps_of(self, unit: int) -> Self:
        """The same view, with strides that count a `unit` which divides the present one."""
        strides = [current().binary("mul", n, self.unit // unit) for n in self.element_strides]
        return type(self)(self.base, self.extents, strides, self.dtype, self.name, unit)

    def at(self, indices: Sequence[Value]) -> Self:
        """The part at these positions along the first axes, which must be in bounds."""
        trace, base, count = current(), self.base, len(indices)
        for index, stride in zip(indices, self.strides):
            base = trace.emit(Advance(base, trace.binary("mul", index, stride.value)))
        return self.with_axes(self.extents[count:], self.element_strides[count:], base)

    def flatten(self) -> Sequence[Value]:
        return (self.base, *self.extents, *self.element_strides)

    def rebuild(self, values: Sequence[Value]) -> Self:
        base, *axes = values
        return self.with_axes(axes[: self.ndim], axes[self.ndim :], base)

    def structure(self) -> Hashable:
        return self.dtype, self.unit

    def assigned_to(self, name: str) -> None:
        """An array that the kernel declares takes the name of its first variable."""
        if self.name.startswith("("):
            self.name = name

    def __repr__(self) -> str:
        return f"<array[{self.dtype}, {self.ndim}-d] {self.name}>"

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple(map(Scalar, self.extents))

    @property
    def size(self) -> Scalar:
        return Scalar(product(self.extents))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Scalar:
        return Scalar(current().binary("mul", product(self.extents), self.itemsize))

    @property
    def strides(self) -> tuple[Scalar, ...]:
        """How many bytes apart the neighbours along each axis are, as in NumPy."""
        return tuple(Scalar(current().binary("mul", n, self.unit)) for n in self.element_strides)

    @property
    def T(self) -> Array:  # noqa: N802
        return self.with_axes(self.extents[::-1], self.element_strides[::-1])

    def transpose(self, *axes: Any) -> Array:
        """The same memory with its axes in the order `axes`, by default reversed."""
        if not axes:
            return self.T
        given = constant_ints(axes[0] if len(axes) == 1 else axes, "`axes`")
        order = [axis + self.ndim if axis < 0 else axis for axis in given]
        if sorted(order) != list(range(self.ndim)):
            raise TileValueError(f"{given} does not reorder the {self.ndim} axes of `{self.name}`")
        extents = [self.extents[axis] for axis in order]
        strides = [self.element_strides[axis] for axis in order]
        return self.with_axes(extents, strides)

    def length(self) -> Scalar:
        if not self.extents:
            raise TileTypeError(f"`{self.name}` has no axes, so it has no len()")
        return Scalar(self.extents[0])

    def unpack(self, count: int) -> tuple[object, ...]:
        fits = current().compare("eq", self.length().value, count)
        problem = f"`{self.name}` and the {count} variables that it is assigned to differ in length"
        if constant_of(fits) is False:
            raise TileValueError(problem)
        assert_(Scalar(fits), problem)
        return tuple(current().call(operator.getitem, self, index) for index in range(count))

    # Attached by the module that defines them, with `method_of`.
    ravel: Callable[..., Any]
    reshape: Callable[..., Any]
    view: Callable[..., Any]
    flat_copy: Callable[..., Any]


class Indexable(Staged):
    """Something other than an array whose elements a single index finds."""

    # The language's overrides implement these.
    __getitem__: Callable[..., Any]
    __setitem__: Callable[..., None]

    @abstractmethod
    def element(self, index: object) -> Array:
        """The element at `index`, as an array with no axes."""


def product(factors: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(current().binary, "mul"), factors, literal(1, int64))
