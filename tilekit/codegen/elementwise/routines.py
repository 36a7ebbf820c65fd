"""Calls to LLVM intrinsics, and to small functions that a module defines once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.codegen.llvm import Function, Module, Reg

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
    name = define_routine(code.module, name, attributes, [x.type for x in operands], build)
    result_type = code.module.entities[name].removeprefix("define internal ").partition(" @")[0]
    return code.call(result_type, name, *operands, pure=pure)


def define_routine(
    module: Module, name: str, attributes: str, types: Sequence[str], build: Callable[..., Reg]
) -> str:
    """Define a function as `build(code, *parameters)` unless it exists, and give its symbol."""
    name = f"tilekit_{name}"
    if name not in module.entities:
        body = Function(module)
        parameters = [Reg(type, f"%p{n}") for n, type in enumerate(types)]
        result = build(body, *parameters)
        body.do(f"ret {result}")
        signature = f"{result.type} @{name}({', '.join(map(str, parameters))}) {attributes}"
        module.define(name, f"define internal {signature} {{\n{body.body()}\n}}")
    return name
