"""Arrays in global memory, as a kernel sees them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import Staged, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Select, Unary, constant_of
from tilekit.ir.ops.memory import Advance
from tilekit.ir.types import DType, int32, int64
from tilekit.language.arguments import checked_axis, describe
from tilekit.language.operands import converted, signed_scalar
from tilekit.language.printing.checks import assert_, check_access
from tilekit.language.tile import Scalar, Tile


class Array(Staged):
    """A strided array in global memory. Kernels reach its elements with loads and stores."""

    def __init__(
        self,
        base: Value,
        shape: Sequence[Value],
        strides: Sequence[Value],
        dtype: DType,
        name: str,
    ):
        self.base, self.extents, self.element_strides = base, tuple(shape), tuple(strides)
        self.dtype, self.name = dtype, name
        self.stated_extents = self.extents  # A slice's may exceed those that accesses keep to.

    def flatten(self) -> Sequence[Value]:
        return (self.base, *self.extents, *self.element_strides)

    def rebuild(self, values: Sequence[Value]) -> Self:
        base, *rest = values
        return type(self)(base, rest[: self.ndim], rest[self.ndim :], self.dtype, self.name)

    def structure(self) -> Hashable:
        return self.dtype

    def __repr__(self) -> str:
        return f"<array[{self.dtype}, ({', '.join('?' * self.ndim)})]>"

    @property
    def shape(self) -> tuple[Tile, ...]:
        """The extent of each axis, as scalars of the index dtype."""
        return tuple(map(Tile, self.stated_extents))

    @property
    def strides(self) -> tuple[Tile, ...]:
        """How many elements apart the neighbours along each axis are."""
        return tuple(map(Tile, self.element_strides))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.extents)

    @property
    def index_dtype(self) -> DType:
        """int32, or int64 for a parameter annotated with `IndexedWithInt64`."""
        return self.extents[0].dtype if self.extents else int32

    def slice(self, axis: int, start: Scalar, stop: Scalar) -> Array:
        """The part from `start` up to `stop` along `axis`, in the same memory.

        The bounds may be known only at run time. The slice ends where the array does, and is empty
        if `start` is negative or past `stop`. A debug build reports such bounds. Between
        constant bounds `shape` is the constant `stop - start`, even if the array ends sooner.
        """
        trace, along = current(), checked_axis(axis, self.ndim)
        first, last = signed_scalar(start, "`start`"), signed_scalar(stop, "`stop`")
        bounds = [0, *(bound for bound in (start, stop) if isinstance(bound, int))]
        if bounds != sorted(bounds):
            raise TileTypeError(
                f"a slice needs 0 <= start <= stop, unlike {describe(start)} and {describe(stop)}"
            )
        if trace.kernel.options.debug:
            self._watch_slice(along, first, last)
        stride = converted(self.element_strides[along], int64)
        offset = trace.binary("mul", converted(first, int64), stride)
        base = trace.emit(Advance(self.base, trace.binary("mul", offset, self.dtype.itemsize)))
        extents = list(self.extents)
        extents[along] = _length_inside(first, last, extents[along])
        part = Array(base, extents, self.element_strides, self.dtype, self.name)
        stated = list(self.stated_extents)
        stated[along] = _stated_length(first, last, extents[along])
        part.stated_extents = tuple(stated)
        return part

    def _watch_slice(self, axis: int, start: Value, stop: Value) -> None:
        trace = current()
        first, last, extent = (converted(x, int64) for x in (start, stop, self.extents[axis]))
        allowed = trace.compare("ge", first, 0)
        for low, high in ((first, last), (last, extent)):
            allowed = trace.binary("and", allowed, trace.compare("le", low, high))
        subject = f" of axis {axis} is out of bounds for array {self.name} of shape "
        check_access(allowed, "slice ", start, ":", stop, subject, self.extents)

    def __getitem__(self, index: object) -> NoReturn:
        raise TileTypeError("an array cannot be indexed", hint="read it with load() or gather()")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TileTypeError("an array cannot be indexed", hint="write it with store() or scatter()")

    # Attached by the modules that define them, with `method_of`.
    get_raw_memory: Callable[..., Any]
    tiled_view: Callable[..., Any]
    view: Callable[..., Array]


def _stated_length(start: Value, stop: Value, length: Value) -> Value:
    """`length`, or `stop - start` if that alone is a constant, so that it can be a tile's shape."""
    first, last = constant_of(start), constant_of(stop)
    if first is None or last is None or constant_of(length) is not None:
        return length
    is_valid = 0 <= first <= last <= length.dtype.bounds[1]
    return current().constant(last - first, length.dtype) if is_valid else length


def _length_inside(start: Value, stop: Value, extent: Value) -> Value:
    """How many indices of `range(start, stop)` are below `extent`, or 0 if `start` is negative."""
    trace, dtype = current(), int64 if int64 in (start.dtype, stop.dtype) else extent.dtype
    first, last, limit = (converted(x, dtype) for x in (start, stop, extent))
    end = trace.binary("max", trace.binary("min", last, limit), first)
    length = trace.binary("sub", end, first)
    kept = trace.emit(Select(trace.compare("ge", first, 0), length, trace.constant(0, dtype)))
    return converted(kept, extent.dtype)


def limit_magnitude(size: Value, limit: int, problem: str) -> None:
    """Refuse an extent or a stride beyond `limit`: at the launch if possible, which is free."""
    trace = current()
    parameter = next((p for p in trace.kernel.parameters if p.value is size), None)
    if parameter and not trace.kernel.options.plain_launch:
        parameter.magnitude_limit = min(limit, parameter.magnitude_limit or limit)
    else:
        assert_(Tile(trace.compare("le", trace.emit(Unary("abs", size)), limit)), problem)


def checked_array(array: object) -> Array:
    if not isinstance(array, Array):
        raise TileTypeError(f"the first argument must be an array, not {describe(array)}")
    return array
