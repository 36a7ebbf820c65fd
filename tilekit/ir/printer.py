"""The text form of the IR. It is complete and stable, so the disk cache hashes it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from tilekit.ir.core import Kernel, Op, Parameter, Region, Value
from tilekit.ir.types import TileType


def format_kernel(kernel: Kernel) -> str:
    return "\n".join(_Printer().kernel(kernel)) + "\n"


def _attribute(value: object) -> str:
    if type(value) is tuple:
        return f"({','.join(map(_attribute, value))})"
    plain = isinstance(value, TileType) or isinstance(value, str) and value.isidentifier()
    return str(value) if plain else repr(value)


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.count = 0

    def define(self, values: Iterable[Value]) -> str:
        texts = []
        for value in values:
            self.names[value] = f"%{self.count}"
            self.count += 1
            layout = f" {value.layout}" if value.layout.size > 1 else ""
            texts.append(f"{self.names[value]}: {value.type}{layout}")
        return ", ".join(texts)

    def use(self, held: Value | tuple[Value, ...] | None) -> str:
        if isinstance(held, tuple):
            return f"[{', '.join(map(self.use, held))}]"
        return "_" if held is None else self.names.get(held, "%undefined")

    def parameter(self, parameter: Parameter) -> str:
        self.names[parameter.value] = f"%{parameter.name}"
        facts = [
            f" {field.name}={getattr(parameter, field.name)}"
            for field in dataclasses.fields(parameter)[2:]
            if getattr(parameter, field.name) != field.default
        ]
        return f"  %{parameter.name}: {parameter.value.type}{''.join(facts)}"

    def kernel(self, kernel: Kernel) -> Iterator[str]:
        yield f"{kernel.model} kernel {kernel.name}("
        yield from map(self.parameter, kernel.parameters)
        yield "):"
        yield from self.region(kernel.body, "  ")

    def region(self, region: Region, indent: str) -> Iterator[str]:
        for op in region.ops:
            yield from self.op(op, indent)

    def op(self, op: Op, indent: str) -> Iterator[str]:
        operands = ", ".join(self.use(getattr(op, name)) for name in op.operand_fields)
        attributes = [
            f"{name}={_attribute(value)}"
            for name, value in op.attributes.items()
            if name not in ("type", "types") and value is not getattr(type(op), name, ...)
        ]
        results = f"{self.define(op.results)} =" if op.results else ""
        yield indent + " ".join(filter(None, [results, op.name, operands, *attributes]))
        for name, region in zip(op.region_fields, op.regions):
            arguments = f"({self.define(region.arguments)})" if region.arguments else ""
            yield f"{indent}  {name}{arguments}:"
            yield from self.region(region, indent + "    ")
