"""Lowers casts and bitcasts."""

from __future__ import annotations

from tilekit.codegen.elementwise.conversions import bitcast, cast, literal
from tilekit.codegen.emitter import Emitter, Fragment, lowers, lowers_elementwise
from tilekit.codegen.llvm import Reg
from tilekit.ir.ops.arithmetic import Bitcast, Cast
from tilekit.ir.types import DType

__all__ = ["convert", "literal"]


def convert(
    emit: Emitter, x: Reg, source: DType, target: DType, rounding: str | None = None
) -> Reg:
    """Cast one register."""
    return cast(emit.target.math, [x], source, target, rounding)[0]


@lowers(Cast)
def lower_cast(op: Cast, emit: Emitter) -> Fragment:
    """Cast neighbours side by side, since the GPU converts two narrow floats at once."""
    fragment = emit.fragments[op.x]
    distinct = list(dict.fromkeys(fragment[key] for key in sorted(fragment)))
    results = dict(
        zip(distinct, cast(emit.target.math, distinct, op.x.dtype, op.dtype, op.rounding))
    )
    return {key: results[x] for key, x in fragment.items()}


@lowers_elementwise(Bitcast)
def lower_bitcast(op: Bitcast, emit: Emitter, x: Reg) -> Reg:
    return bitcast(emit.code, x, op.x.dtype, op.dtype)
