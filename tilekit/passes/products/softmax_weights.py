"""Computes attention's weights with the GPU's quick exponential.

    weights = exp(scores - row_max)

An accurate `exp` takes eight instructions, which is more than all the rest of a step. The quick one
takes two. Its extra error is like that of rounding the difference, and so far below the error of
scores that come from 16-bit operands. It is used only where no weight is seen in full precision.
"""

from __future__ import annotations

from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import Binary, Cast, Fma, Select, Unary, constant_of, sole_binary
from tilekit.ir.ops.tiles import Broadcast, Mma, Permute, Reduce, Reshape
from tilekit.ir.types import float32
from tilekit.passes.analysis.operands import follows_product, origins
from tilekit.passes.analysis.rewriting import Structure
from tilekit.passes.contracts import Stage, kernel_pass

_GREATEST_FACTOR = 1024


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.UNITS})
def approximate_weights(kernel: Kernel) -> None:
    """Let each such `exp` be approximate, and let it and `exp2` flush subnormal results."""
    shifted = {op: shift for op in kernel.body.find(Unary) if (shift := _shift_of_scores(op))}
    if not shifted:
        return
    users = Structure(kernel.body).users
    for op, shift in shifted.items():
        if _hides_errors(op.result, users, may_sum=_is_row_maximum(shift)):
            op.flush, op.rounding = True, "approx" if op.function == "exp" else None


def _shift_of_scores(op: Unary) -> Value | None:
    """For `exp(scores - shift)`, the values that `shift` repeats along the scores."""
    if op.function not in ("exp", "exp2") or op.x.dtype is not float32 or op.rounding == "full":
        return None
    match op.x.producer:
        case Binary(function="sub", x=scores, y=shift):
            pass
        case Fma(x=scores, z=Value(producer=Unary(function="neg", x=shift))):
            pass
        case _:
            return None
    products = [x.producer for x, _ in origins(scores) if isinstance(x.producer, Mma)]
    is_rough = any(product.a.dtype.itemsize <= 2 for product in products)
    return shift.producer.x if is_rough and isinstance(shift.producer, Broadcast) else None


def _reduces(op: Op | None, *functions: str) -> bool:
    step = sole_binary(op.combine) if isinstance(op, Reduce) else None
    return step is not None and step.function in functions


def _is_row_maximum(shift: Value) -> bool:
    """Then each row has a weight of 1, beside which a subnormal one is lost in any sum."""
    ops = [x.producer for x, _ in origins(shift)]
    is_moved = any(
        isinstance(op, Fma) or (isinstance(op, Binary) and op.function in ("add", "sub"))
        for op in ops
    )
    is_maximum = any(_reduces(op, "max", "max_nan") for op in ops)
    return shift.type.size > 1 and is_maximum and not is_moved


def _hides_errors(weights: Value, users: dict[Value, list[Op]], may_sum: bool) -> bool:
    """Whether all that becomes of `weights` is an operand of 16 bits or fewer, or a sum."""

    def hides(op: Op) -> bool:
        if isinstance(op, Cast):
            return op.dtype.is_float and op.dtype.itemsize <= 2 and _is_only_multiplied(op, users)
        if isinstance(op, Reduce):
            return may_sum and _reduces(op, "add")
        if isinstance(op, Binary) and op.function == "mul":
            factor = op.y if op.x is weights else op.x
            return _is_modest(factor) and _hides_errors(op.result, users, may_sum=False)
        is_moved = isinstance(op, Select | Reshape | Permute)
        return is_moved and _hides_errors(op.result, users, may_sum)

    return all(map(hides, users[weights]))


def _is_modest(factor: Value) -> bool:
    """A gradient of the weights, or a small constant. Others could make a flushed weight count."""
    number = constant_of(factor)
    return follows_product(factor) if number is None else abs(number) <= _GREATEST_FACTOR


def _is_only_multiplied(op: Op, users: dict[Value, list[Op]]) -> bool:
    return all(
        isinstance(user, Mma)
        or (isinstance(user, Reshape | Permute) and _is_only_multiplied(user, users))
        for user in users[op.result]
    )
