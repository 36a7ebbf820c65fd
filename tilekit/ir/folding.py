"""Evaluates ops whose operands are constants, and drops ops that change nothing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tilekit.ir.core import Op, Value
from tilekit.ir.evaluation import COMPARISONS, evaluate
from tilekit.ir.numerics import cast, decode, encode, represent
from tilekit.ir.ops.arithmetic import (
    Binary,
    Bitcast,
    Cast,
    Compare,
    Constant,
    Number,
    Select,
    Unary,
    constant_of,
)
from tilekit.ir.ops.tiles import Broadcast, Permute, Reshape
from tilekit.ir.types import DType, Shape

Folded = Op | Value

_COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor"))
_IDEMPOTENT = frozenset(("and", "or", "min", "max", "min_nan", "max_nan"))


def fold(op: Op) -> Folded:
    """An existing value or one new op that equals the result of `op`, or else `op` itself."""
    folder = _FOLDERS.get(type(op))
    return folder(op) if folder else op


def _filled(op: Op, number: Number) -> Constant:
    return Constant(number, op.result.type)


def _has_default_rounding(op: Unary | Binary) -> bool:
    return op.rounding in (None, "rn") and not op.flush


def _fold_unary(op: Unary) -> Folded:
    x, inner = constant_of(op.x), op.x.producer
    if x is not None and _has_default_rounding(op):
        result = evaluate(op.function, op.x.dtype, x)
        return op if result is None else _filled(op, result)
    if op.function in ("neg", "not") and isinstance(inner, Unary) and inner.function == op.function:
        return inner.x
    return op


def _fold_binary(op: Binary) -> Folded:
    if not _has_default_rounding(op):
        return op
    x, y = constant_of(op.x), constant_of(op.y)
    if x is not None and y is not None:
        if (result := evaluate(op.function, op.x.dtype, x, y)) is not None:
            return _filled(op, result)
    simplify = _simplify_float if op.x.dtype.is_float else _simplify_integer
    if y is not None:
        return simplify(op, op.x, y)
    if x is not None and op.function in _COMMUTATIVE:
        return simplify(op, op.y, x)
    return op.x if op.x is op.y and op.function in _IDEMPOTENT else op


def _simplify_integer(op: Binary, x: Value, y: Number) -> Folded:
    match op.function, y:
        case ("add" | "sub" | "or" | "xor" | "shl" | "shr", 0):
            return x
        case ("mul" | "floordiv" | "ceildiv" | "truncdiv" | "pow", 1):
            return x
        case ("mul" | "mulhi" | "and", 0) | ("mod" | "truncmod", 1):
            return _filled(op, represent(0, x.dtype))
        case ("and" | "or", _) if y == represent(-1, x.dtype):
            return x if op.function == "and" else _filled(op, y)
    return op


def _simplify_float(op: Binary, x: Value, y: Number) -> Folded:
    match op.function, y:
        case ("mul" | "div" | "pow", 1):
            return x
        case ("add" | "sub", 0) if (math.copysign(1, y) < 0) == (op.function == "add"):
            return x  # Only x + -0.0 and x - 0.0 keep the sign of an x that is -0.0.
        case ("pow", 0):
            return _filled(op, 1.0)
        case ("pow", 2):
            return fold(Binary("mul", x, x))
        case ("pow", 0.5 | -0.5):
            return fold(Unary("sqrt" if y > 0 else "rsqrt", x))
    return op


def _fold_compare(op: Compare) -> Folded:
    holds = COMPARISONS[op.predicate]
    x, y = constant_of(op.x), constant_of(op.y)
    if x is not None and y is not None:
        return _filled(op, holds(x, y))
    if op.x is op.y and not op.x.dtype.is_float:
        return _filled(op, holds(0, 0))
    return op


def _fold_select(op: Select) -> Folded:
    if (condition := constant_of(op.condition)) is not None:
        return op.x if condition else op.y
    if op.x.dtype.is_bool and (constant_of(op.x), constant_of(op.y)) == (True, False):
        return op.condition
    return op.x if op.x is op.y else op


def _fold_cast(op: Cast) -> Folded:
    if op.x.dtype is op.dtype:
        return op.x
    if (x := constant_of(op.x)) is not None:
        return _filled(op, cast(x, op.dtype, op.rounding))
    inner = op.x.producer
    if isinstance(inner, Cast) and inner.x.dtype is op.dtype and _survives(op.dtype, inner.dtype):
        return inner.x
    return op


def _survives(dtype: DType, other: DType) -> bool:
    """Whether a cast to `other` and back keeps every value of `dtype`."""
    same_kind = dtype.is_float == other.is_float
    return dtype.arithmetic and other.arithmetic and same_kind and other.bitwidth > dtype.bitwidth


def _fold_bitcast(op: Bitcast) -> Folded:
    if op.x.dtype is op.dtype:
        return op.x
    if (x := constant_of(op.x)) is not None and op.dtype.kind != "pointer":
        bits = encode(x, op.x.dtype)
        number = decode(bits, op.dtype)
        if encode(number, op.dtype) == bits:  # A constant cannot hold the payload of a NaN.
            return _filled(op, number)
    return op


def _repeated(op: Reshape | Permute | Broadcast) -> Folded | None:
    """What `op` folds to if its operand repeats one constant or scalar, or else None."""
    if (number := constant_of(op.x)) is not None:
        return _filled(op, number)
    inner = op.x.producer
    if isinstance(inner, Broadcast | Reshape) and inner.x.shape == ():
        return _broadcast(inner.x, op.result.shape)
    return None


def _broadcast(x: Value, shape: Shape) -> Folded:
    return x if x.shape == shape else Broadcast(x, shape)


def _fold_reshape(op: Reshape) -> Folded:
    if op.x.shape == op.shape:
        return op.x
    if isinstance(inner := op.x.producer, Reshape):
        return fold(Reshape(inner.x, op.shape))
    return _repeated(op) or op


def _fold_permute(op: Permute) -> Folded:
    if list(op.axes) == sorted(op.axes):
        return op.x
    if isinstance(inner := op.x.producer, Permute):
        return fold(Permute(inner.x, tuple(inner.axes[axis] for axis in op.axes)))
    return _repeated(op) or op


def _fold_broadcast(op: Broadcast) -> Folded:
    if op.x.shape == op.shape:
        return op.x
    if isinstance(inner := op.x.producer, Broadcast):
        return _broadcast(inner.x, op.shape)
    return _repeated(op) or op


_FOLDERS: dict[type[Op], Callable[[Any], Folded]] = {
    Unary: _fold_unary,
    Binary: _fold_binary,
    Compare: _fold_compare,
    Select: _fold_select,
    Cast: _fold_cast,
    Bitcast: _fold_bitcast,
    Reshape: _fold_reshape,
    Permute: _fold_permute,
    Broadcast: _fold_broadcast,
}
