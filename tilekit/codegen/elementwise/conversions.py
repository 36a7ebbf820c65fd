"""Literals, casts and bitcasts."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen.llvm import Function, Reg, i64, integer, real, register_type
from tilekit.codegen.math_primitives import Math
from tilekit.ir.numerics import encode
from tilekit.ir.ops.arithmetic import Number
from tilekit.ir.types import DType, float32, float64, generic_pointer


def literal(number: Number, dtype: DType) -> Reg:
    """The operand for `number`, which `dtype` represents exactly."""
    type = register_type(dtype)
    if dtype.kind == "pointer":
        return Reg(type, f"inttoptr ({i64(int(number))} to {type})")
    return integer(type, encode(number, dtype)) if type.startswith("i") else real(type, number)


def cast(
    math: Math, elements: Sequence[Reg], source: DType, target: DType, rounding: str | None = None
) -> list[Reg]:
    """Convert values as the `Cast` op does."""
    code, type = math.code, register_type(target)
    if source is target:
        return list(elements)
    if "pointer" in (source.kind, target.kind):
        return [bitcast(code, x, source, target) for x in elements]
    if not source.is_float:
        return _cast_integers(math, elements, source, target, rounding)
    if source.bitwidth < 32:
        return cast(math, math.widen(elements, source), float32, target, rounding)
    if target.is_bool:
        return [math.compare("une", x, 0.0) for x in elements]
    if target.is_integer:
        return [math.to_integer(x, target) for x in elements]
    if target is float64 or (target is float32 and source is not float64):
        return [code.convert("fpext", x, type) for x in elements]
    if target is float32 and rounding in (None, "rn"):
        return [code.convert("fptrunc", x, type) for x in elements]
    return math.narrow(elements, target, rounding or "rn")


def _cast_integers(
    math: Math, elements: Sequence[Reg], source: DType, target: DType, rounding: str | None
) -> list[Reg]:
    code = math.code
    if target.is_bool:
        return [code.icmp("ne", x, 0) for x in elements]
    if target.is_integer:
        return [code.resize(x, register_type(target), signed=source.is_signed) for x in elements]
    wide = float64 if target is float64 else float32
    floats = [math.from_integer(x, source, register_type(wide)) for x in elements]
    return cast(math, floats, wide, target, rounding)


def bitcast(code: Function, x: Reg, source: DType, target: DType) -> Reg:
    """Reinterpret a value as the `Bitcast` op does."""
    if source.is_bool:
        x = code.resize(x, "i8")
    if target.is_bool:
        return code.icmp("ne", x, 0)
    if target.bitwidth < 8:
        return code.and_(x, (1 << target.bitwidth) - 1)
    if source.kind == target.kind == "pointer":  # `cvta` converts only through generic addresses.
        x = code.bitcast(x, register_type(generic_pointer))
    elif "pointer" in (source.kind, target.kind):
        x = code.bitcast(x, "i64")
    return code.bitcast(x, register_type(target))
