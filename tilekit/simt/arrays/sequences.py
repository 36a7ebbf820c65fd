"""An array's elements and indices in row-major order: `flat`, `np.ndindex` and `np.ndenumerate`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tilekit.frontend.python.iteration import Counted, Zipped
from tilekit.frontend.staging import current, device_only
from tilekit.ir.core import Value
from tilekit.ir.types import int64
from tilekit.language.methods import method_of
from tilekit.language.operands import converted
from tilekit.simt.arrays.array import Array, Indexable, product
from tilekit.simt.arrays.indexing import element_of
from tilekit.simt.arrays.library import in_numpy
from tilekit.simt.arrays.views import extents_of, is_contiguous, packed_row
from tilekit.simt.numbers.scalars import Scalar, integer


def _unravel(position: Value, extents: Sequence[Value]) -> list[Value]:
    trace, indices = current(), []
    for extent in reversed(extents[1:]):
        indices.append(trace.binary("mod", position, extent))
        position = trace.binary("floordiv", position, extent)
    return [position, *reversed(indices)][: len(extents)]


@dataclass(eq=False)
class Indices(Counted):
    """Every tuple of indices within a shape."""

    shape: tuple[Scalar, ...]

    def length(self) -> Scalar:
        return Scalar(product([extent.value for extent in self.shape]))

    def item(self, position: object) -> tuple[Scalar, ...]:
        start = converted(integer(position, "a position"), int64)
        return tuple(map(Scalar, _unravel(start, [extent.value for extent in self.shape])))


class Flat(Indexable):
    """The elements of an array of any strides, along one axis."""

    iterable = True

    def __init__(self, array: Array):
        self.array = array

    def __repr__(self) -> str:
        return f"<{self.array.name}.flat>"

    def flatten(self) -> Sequence[Value]:
        return self.array.flatten()

    def rebuild(self, values: Sequence[Value]) -> Self:
        return type(self)(self.array.rebuild(values))

    def structure(self) -> Hashable:
        return self.array.structure()

    def length(self) -> Scalar:
        return self.array.size

    def element(self, index: object) -> Array:
        array, row = self.array, packed_row(self.array)
        (position,) = element_of(row, index).indices
        ways = lambda: row.at([position]), lambda: array.at(_unravel(position, array.extents))
        return current().call(_either, Scalar(is_contiguous(array)), *ways)


@device_only
def _either(is_packed: Any, packed: Any, strided: Any) -> Any:
    """A contiguous array needs no division to find an element."""
    return packed() if is_packed else strided()


def _flat(array: Array) -> Array | Flat:
    return array if array.ndim == 1 else Flat(array)


method_of(Array, "flat")(property(_flat))  # type: ignore[type-var]


@in_numpy("ndindex")
def _ndindex(*shape: Any) -> Indices:
    extents = extents_of(shape[0] if len(shape) == 1 else shape)
    return Indices(tuple(Scalar(current().binary("max", extent, 0)) for extent in extents))


in_numpy("ndenumerate")(lambda arr: Zipped((Indices(arr.shape), _flat(arr))))
