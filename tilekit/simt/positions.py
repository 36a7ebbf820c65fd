"""A thread's position in its warp, its block and the grid."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tilekit.errors import TileValueError
from tilekit.frontend.staging import Stageable, current
from tilekit.ir.core import Op, Value
from tilekit.ir.ops.control import BlockCount, BlockId
from tilekit.ir.ops.threads import SpecialRegister
from tilekit.ir.types import int64
from tilekit.language.arguments import constant_int
from tilekit.language.operands import converted
from tilekit.simt.numbers.scalars import Scalar, emitted, thread_builtin


class Position(tuple[Scalar, ...]):
    """Three int32. It is not a named tuple, since it prints as a plain one."""

    x, y, z = (property(operator.itemgetter(axis)) for axis in range(3))

    @classmethod
    def _make(cls, items: Iterable[Scalar]) -> Position:
        return cls(items)


class Dim3(Stageable):
    """In a kernel, a tuple of three int32 that are also called `x`, `y` and `z`."""

    def __init__(self, name: str, register: Callable[[int], Op]):
        def read(axis: int) -> Scalar:
            return emitted(register(axis))

        read.__name__ = self.__name__ = name
        self.along = thread_builtin(read)

    def __repr__(self) -> str:
        return f"<simt.{self.__name__}>"

    def stage(self, spelling: str | None) -> Any:
        return Position(map(self.along, range(3)))

    x = property(lambda self: self.along(0))
    y = property(lambda self: self.along(1))
    z = property(lambda self: self.along(2))


threadIdx = Dim3("threadIdx", partial(SpecialRegister, "tid"))  # noqa: N816
blockDim = Dim3("blockDim", partial(SpecialRegister, "ntid"))  # noqa: N816
blockIdx = Dim3("blockIdx", BlockId)  # noqa: N816
gridDim = Dim3("gridDim", BlockCount)  # noqa: N816


@thread_builtin
def laneid() -> Scalar:
    """The thread's place in its warp."""
    return emitted(SpecialRegister("laneid"))


@thread_builtin
def grid(ndim: int) -> Any:
    """The thread's position in the whole grid: an int64, or a tuple of `ndim` of them."""

    def position(axis: int) -> Value:
        return current().binary("add", _in_threads(blockIdx, axis), _wide(threadIdx, axis))

    return _for_each_axis(ndim, position)


@thread_builtin
def gridsize(ndim: int) -> Any:
    """The number of threads in the whole grid: an int64, or a tuple of `ndim` of them."""
    return _for_each_axis(ndim, partial(_in_threads, gridDim))


def _wide(register: Dim3, axis: int) -> Value:
    return converted(register.along(axis).value, int64)


def _in_threads(blocks: Dim3, axis: int) -> Value:
    return current().binary("mul", _wide(blocks, axis), _wide(blockDim, axis))


def _for_each_axis(ndim: object, along: Callable[[int], Value]) -> Scalar | tuple[Scalar, ...]:
    count = constant_int(ndim, "`ndim`")
    if not 1 <= count <= 3:
        raise TileValueError(f"a grid has 1, 2 or 3 axes, not {count}")
    values = tuple(Scalar(along(axis)) for axis in range(count))
    return values[0] if count == 1 else values
