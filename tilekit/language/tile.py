"""The tile: what a kernel computes with."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import Staged, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Number, constant_of
from tilekit.ir.shapes import needs_padding, padded_size
from tilekit.ir.types import DType, Shape

# Tiles live in registers and their code is unrolled, so compile time grows with their size.
MAX_ELEMENTS = 2**20

Method = Callable[..., "Tile"]


def _operator(function: Callable[..., Any]) -> Method:
    def method(*operands: object) -> Any:
        return current().language.overrides[function](*operands)

    return method


def _operator_pair(function: Callable[..., Any]) -> tuple[Method, Method]:
    method = _operator(function)
    return method, lambda self, other: method(other, self)


class Tile(Staged):
    """An immutable block of elements whose extents are constants.

    A scalar is a tile of shape (). Operators work on each element, and broadcast as in NumPy.
    """

    def __init__(self, value: Value):
        if value.shape and padded_size(value.shape) > MAX_ELEMENTS:
            padded = ", padded to powers of two," * needs_padding(value.shape)
            raise TileValueError(
                f"a tile of shape {value.shape}{padded} has more than the {MAX_ELEMENTS:,} "
                "elements that one block can hold",
                hint="loop over smaller tiles, or launch more blocks",
            )
        self.value = value

    def flatten(self) -> Sequence[Value]:
        return (self.value,)

    def rebuild(self, values: Sequence[Value]) -> Self:
        return type(self)(*values)

    def __repr__(self) -> str:
        known = "" if self.constant is None else f" = {self.constant}"
        return f"<tile[{self.dtype}, {self.shape}]{known}>"

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        """The extent of each axis, as constants."""
        return self.value.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.value.type.size

    @property
    def constant(self) -> Number | None:
        """The number that this scalar holds, if that is known at compile time."""
        return None if self.shape else constant_of(self.value)

    def _known(self) -> Any:
        if self.constant is None:
            raise TileTypeError(f"{self!r} is not a scalar that is known at compile time")
        return self.constant

    def __bool__(self) -> bool:
        return bool(self._known())

    def __int__(self) -> int:
        return int(self._known())

    def __float__(self) -> float:
        return float(self._known())

    def __index__(self) -> int:
        return operator.index(self._known())

    def __iter__(self) -> NoReturn:
        raise TileTypeError("a tile cannot be iterated or unpacked", hint="use unstack() or x[i]")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TileTypeError(
            "a tile cannot be changed in place", hint="insert() and where() give a new tile"
        )

    __array_ufunc__ = None  # Makes a NumPy scalar defer to the reflected operators.

    __add__, __radd__ = _operator_pair(operator.add)
    __sub__, __rsub__ = _operator_pair(operator.sub)
    __mul__, __rmul__ = _operator_pair(operator.mul)
    __truediv__, __rtruediv__ = _operator_pair(operator.truediv)
    __floordiv__, __rfloordiv__ = _operator_pair(operator.floordiv)
    __mod__, __rmod__ = _operator_pair(operator.mod)
    __divmod__: Callable[..., Any]  # It gives a pair.
    __rdivmod__: Callable[..., Any]
    __divmod__, __rdivmod__ = _operator_pair(divmod)
    __pow__, __rpow__ = _operator_pair(operator.pow)
    __matmul__, __rmatmul__ = _operator_pair(operator.matmul)
    __and__, __rand__ = _operator_pair(operator.and_)
    __or__, __ror__ = _operator_pair(operator.or_)
    __xor__, __rxor__ = _operator_pair(operator.xor)
    __lshift__, __rlshift__ = _operator_pair(operator.lshift)
    __rshift__, __rrshift__ = _operator_pair(operator.rshift)
    __lt__, __gt__ = _operator_pair(operator.lt)
    __le__, __ge__ = _operator_pair(operator.le)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)  # type: ignore[assignment]
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __abs__, __invert__ = _operator(abs), _operator(operator.invert)
    __hash__ = Staged.__hash__

    # Attached by the modules that define them, with `method_of`.
    __getitem__: Method
    all: Method
    any: Method
    argmax: Method
    argmin: Method
    argsort: Method
    astype: Method
    clip: Method
    cumprod: Method
    cumsum: Method
    extract: Method
    insert: Method
    item: Method
    max: Method
    mean: Method
    min: Method
    permute: Method
    prod: Method
    ravel: Method
    reshape: Method
    round: Method
    sort: Method
    squeeze: Method
    std: Method
    sum: Method
    take: Method
    take_along_axis: Method
    transpose: Method
    var: Method
    topk: Callable[..., tuple[Tile, Tile]]
    T: Tile
    mT: Tile


Scalar = int | float | Tile
# What a function takes where a number serves as well as a tile. On numbers alone an elementwise
# function gives a number, which a kernel can use in every way that it can use a `Tile`.
TileLike = Scalar
