"""Calls to LLVM intrinsics, and to small functions that a module defines once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.codegen.llvm import Function, Reg

_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


def type_suffix(type: str) -> str:
    """How the name of an overloaded intrinsic spells a type."""
    if type.startswith("<"):
        count, element = type[1:-1].split(" x ")
        return f"v{count}{type_suffix(element)}"
    return _SUFFIXES.get(type, type)


def intrinsic(code: Function, name: str, *operands: Reg) -> Reg:
    """Call a pure intrinsic whose result has the type of its first operand."""
    type = operands[0].type
    return code.call(type, f"llvm.{name}.{type_suffix(type)}", *operands, pure=True)


def call_routine(
    code: Function,
    name: str,
    attributes: str,
    operands: Sequence[Reg],
    build: Callable[..., Reg],
    *,
    pure: bool = True,
) -> Reg:
    """Call a function, which the first call defines as `build(code, *parameters)`."""
    name = f"tilekit_{name}"
    if name not in code.module.entities:
        body = Function(code.module)
        parameters = [Reg(operand.type, f"%p{n}") for n, operand in enumerate(operands)]
        result = build(body, *parameters)
        body.do(f"ret {result}")
        signature = f"{result.type} @{name}({', '.join(map(str, parameters))}) {attributes}"
        code.module.define(name, f"define internal {signature} {{\n{body.body()}\n}}")
    result_type = code.module.entities[name].removeprefix("define internal ").partition(" @")[0]
    return code.call(result_type, name, *operands, pure=pure)
