"""Rough cycle counts for one iteration of a loop on a Hopper multiprocessor."""

from __future__ import annotations

from tilekit.ir.core import Op, Region
from tilekit.ir.ops.arithmetic import LibraryCall, Unary
from tilekit.ir.ops.hardware import Product, WarpReduce
from tilekit.ir.ops.tiles import Reduce

_ELEMENTS_PER_CYCLE = 128
_SPECIAL_ELEMENTS_PER_CYCLE = 16


def tensor_cycles(body: Region) -> int:
    """The time of the body's matrix products."""
    products = [op for op in body.ops if isinstance(op, Product)]
    return int(sum(map(_tensor_cycles, products)))


def _tensor_cycles(op: Product) -> float:
    _, columns, depth = op.extents  # Padded rows cost as much as others, since warps share them.
    return op.a_type.nbytes // op.a_type.shape[-1] * depth * columns / op.unit.rate


def vector_cycles(body: Region) -> int:
    """The time of the body's elementwise ops and reductions."""
    return sum(map(_vector_cycles, body.ops))


def is_special(op: Op) -> bool:
    """Whether `op` needs the slow unit for special functions, as `exp2` does."""
    is_function = isinstance(op, Unary) and op.function not in ("neg", "not", "abs")
    return is_function or isinstance(op, LibraryCall)


def _vector_cycles(op: Op) -> int:
    if not (op.pure and (op.elementwise or isinstance(op, Reduce | WarpReduce))):
        return 0
    rate = _SPECIAL_ELEMENTS_PER_CYCLE if is_special(op) else _ELEMENTS_PER_CYCLE
    return op.operands[0].type.size // rate
